import { useEffect, useState } from "./ui.js";

/** A value outside any component. One that calls `use()` is drawn again when it changes. */
export function store(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      listeners.forEach((listener) => listener(value));
    },
    use() {
      const [, show] = useState(value);
      useEffect(() => {
        listeners.add(show);
        show(value);
        return () => listeners.delete(show);
      }, []);
      return value;
    },
  };
}
