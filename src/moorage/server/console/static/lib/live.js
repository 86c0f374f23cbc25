// One long poll says when the project has changed, and every view then asks again.
import { inProject, post } from "./api.js";
import { store } from "./store.js";
import { useEffect, useRef, useState } from "./ui.js";

const PAUSE_MS = 400;
const RETRY_MS = 1000;

const changes = store(0);
/** Why the server can't be followed, while it can't. */
export const outage = store(null);

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A browser allows six connections to a server, so a hidden tab holds none. */
export async function whenVisible() {
  while (document.hidden) {
    await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
  }
}

export function useWatch(project) {
  useEffect(() => {
    const left = new AbortController();
    if (project) watch(project, left.signal);
    return () => left.abort();
  }, [project]);
}

async function watch(project, signal) {
  let version = null;
  while (!signal.aborted) {
    await whenVisible();
    try {
      ({ version } = await post(inProject(project, "watch"), { version, timeout: 15 }, { signal }));
      outage.set(null);
      changes.set(changes.get() + 1);
      await sleep(PAUSE_MS);
    } catch (error) {
      if (!signal.aborted) outage.set(error.message);
      version = null;
      await sleep(RETRY_MS);
    }
  }
}

/**
 * `{ data, error }` of `load(signal)`, which is called again when the project changes, one call at
 * a time. When `keys` change, the old data stays on show only with `keep`. With `once`, it is
 * called again only until it has succeeded.
 */
export function useLive(load, keys, { keep = false, once = false } = {}) {
  const key = JSON.stringify(keys);
  const [result, setResult] = useState({});
  const loader = useRef();
  const change = changes.use();

  useEffect(() => {
    const left = new AbortController();
    let [isLoading, isStale] = [false, false];
    loader.current = async () => {
      isStale = true;
      if (isLoading) return;
      for (isLoading = true; isStale && !left.signal.aborted; ) {
        isStale = false;
        try {
          const data = await load(left.signal);
          if (!left.signal.aborted) setResult({ key, data });
        } catch (error) {
          // What was shown before an outage is better than nothing, under the banner that says so.
          const kept = (last) => (error.isOutage && last.key === key ? last.data : undefined);
          if (!left.signal.aborted) setResult((last) => ({ key, data: kept(last), error }));
        }
      }
      isLoading = false;
    };
    return () => left.abort();
  }, [key]);
  const isFinal = once && result.key === key && !result.error;
  useEffect(() => void (isFinal || loader.current()), [key, change]);

  return result.key === key || keep ? result : {};
}

/** Draws the component again and again, for what counts time. */
export function useTick(ms = 1000) {
  const [, setNow] = useState();
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), ms);
    return () => clearInterval(timer);
  }, [ms]);
}
