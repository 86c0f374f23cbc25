// Stacked bars. As in the cells of the first page, each part has its user's initial besides a colour.
import { number } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { sumAt } from "./series.js";

const MOST_GRID_LINES = 5;
const MOST_LABELS = 7;

export function Bars({ series, steps, format, currency }) {
  const totals = steps.map((_, step) => sumAt(series, step));
  const levels = levelsUpTo(Math.max(...totals));
  const share = (amount) => `${(100 * amount) / levels.at(-1)}%`;
  const labelEvery = Math.ceil(steps.length / MOST_LABELS);
  const part = ({ look, sign, amounts }, step) =>
    amounts[step] > 0 && html`<i class=${look} style=${{ height: share(amounts[step]) }}><b>${sign}</b></i>`;

  return html`
    <div class="bars" role="img" aria-label="A chart of the amounts that the table below lists">
      <div class="levels">${levels.map((level) => html`<span>${currency + number(level, 2)}</span>`)}</div>
      ${steps.map(
        ({ short, long }, step) => html`
          <div class="step ${step < steps.length / 2 ? "early" : "late"}">
            ${series.map((each) => part(each, step))}
            ${(steps.length - 1 - step) % labelEvery === 0 && html`<time>${short}</time>`}
            <${Readout} ...${{ series, step, format }} title=${long} total=${totals[step]} />
          </div>
        `,
      )}
    </div>
  `;
}

/** Round amounts, from zero to the first that is not below `most`. */
function levelsUpTo(most) {
  const least = Math.max(most / MOST_GRID_LINES, 0.01);
  const power = 10 ** Math.floor(Math.log10(least));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= least);
  return Array.from({ length: Math.ceil(most / gap) + 1 }, (_, index) => index * gap);
}

function Readout({ series, step, format, title, total }) {
  const present = series.filter(({ amounts }) => amounts[step] > 0).toReversed();
  return html`
    <dl class="readout card">
      <dt>${title}</dt>
      <dd>${format(total)}</dd>
      ${present.map((each) => html`<dt><${Key} ...${each} /></dt><dd>${format(each.amounts[step])}</dd>`)}
    </dl>
  `;
}

export function Key({ name, look, sign }) {
  return html`<span class="key"><i class=${look} aria-hidden="true">${sign}</i>${name}</span>`;
}
