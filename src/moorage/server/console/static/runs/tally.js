import { number } from "../lib/format.js";
import { html } from "../lib/ui.js";

const TONES = { done: "done", failed: "bad", stopped: "plain", running: "good", waiting: "waiting" };

/** A sweep's members by state, as a bar and in words. */
export function Tally({ sweep }) {
  const states = Object.keys(TONES).filter((state) => sweep[state]);
  const others = states.filter((state) => state !== "done").map((state) => `${number(sweep[state])} ${state}`);
  return html`
    <span class="sweep-tally">
      <span aria-hidden="true">
        ${states.map((state) => html`<i class=${TONES[state]} style=${{ flexGrow: sweep[state] }}></i>`)}
      </span>
      <small>${[`${number(sweep.done)} of ${number(sweep.total)} done`, ...others].join(", ")}</small>
    </span>
  `;
}
