// A run's configuration as YAML, without what was left unset.
import { html, useState } from "../lib/ui.js";

const DEFAULTS = new Map(Object.entries({ privileged: false, dstack: false, home_dir: "/root", strip_prefix: true }));
const SIZES = ["memory", "total_memory", "size", "shm_size"];
const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
const NEEDS_QUOTES = /^[^a-z/$]|: | #|[\s:]$|[\0-\x1f]|^(true|false|null|yes|no|on|off|)$/i;
const HIDDEN = Symbol("hidden");

export function Configuration({ run }) {
  const [showsValues, setShowsValues] = useState(false);
  const { configuration } = run.run_spec;
  const { env, registry_auth: login } = configuration;
  // Tokens are often passed this way, and screens are often shared.
  const masks = {
    env: Object.fromEntries(Object.keys(env).map((name) => [name, HIDDEN])),
    registry_auth: login && { ...login, password: HIDDEN },
  };
  return html`
    <section class="card run-configuration" aria-label="Configuration">
      <header>
        <h2>Configuration</h2>
        ${(login || Object.keys(env).length > 0) &&
        html`<label>
          <input type="checkbox" onChange=${({ target }) => setShowsValues(target.checked)} /> Show values
        </label>`}
      </header>
      <pre class="body" tabindex="0">${linesOf({ ...configuration, ...(!showsValues && masks) }).join("\n")}</pre>
    </section>
  `;
}

/** None for what is unset or empty. */
function linesOf(value, key = "") {
  if (value === null || DEFAULTS.get(key) === value) return [];
  if (isScalar(value)) return scalarOf(value, key).split("\n");
  if (Array.isArray(value)) {
    return value.flatMap((item) => after("- ", linesOf(item)));
  }
  return Object.entries(value).flatMap(([name, item]) => {
    const lines = linesOf(item, name);
    if (!lines.length) return [];
    return isScalar(item) ? after(`${name}: `, lines) : after(`${name}:`, ["", ...lines]);
  });
}

const after = (head, lines) => lines.map((line, num) => (num ? "  " : head) + line);
const isRange = (value) => Object.keys(value).join() === "min,max" && [value.min, value.max].some(Number.isFinite);
const isScalar = (value) => typeof value !== "object" || isRange(value);

function scalarOf(value, key) {
  if (value === HIDDEN) return "••••••";
  if (typeof value === "object") {
    const [min, max] = [value.min, value.max].map((end) => (end === null ? "" : scalarOf(end, key)));
    return min === max ? min : `${min}..${max}`;
  }
  if (typeof value === "string") return textOf(value);
  if (typeof value === "number" && SIZES.includes(key)) return `${value}GB`;
  const [unit, length] = UNITS.find(([, seconds]) => value % seconds === 0) ?? [];
  return typeof value === "number" && value && key.endsWith("duration") ? value / length + unit : `${value}`;
}

function textOf(text) {
  if (text.includes("\n")) return `|\n${text.trimEnd()}`;
  return NEEDS_QUOTES.test(text) ? JSON.stringify(text) : text;
}
