import { html, useState } from "./lib/ui.js";

const THEME = "moorage.theme";
const NEXT = { system: "light", light: "dark", dark: "system" };

const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "system";

export function ThemeSwitch() {
  const [theme, setTheme] = useState(root.dataset.theme);

  function advance() {
    localStorage.setItem(THEME, (root.dataset.theme = NEXT[theme]));
    setTheme(NEXT[theme]);
  }

  return html`<button class="quiet" onClick=${advance}>Theme: ${theme}</button>`;
}
