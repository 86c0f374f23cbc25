// Choosing one of a few values, each of which is a view. `options` has the words for each value.
import { withQuery } from "./router.js";
import { html } from "./ui.js";

/** Links that set the query's `name`. */
export function Segments({ label, name, options, chosen }) {
  return html`
    <nav class="segments" aria-label=${label}>
      ${Object.entries(options).map(
        ([value, words]) => html`
          <a href=${withQuery({ [name]: value })} aria-current=${value === chosen}>${words}</a>
        `,
      )}
    </nav>
  `;
}

/** `any` is the words for no choice. One from an old link is listed even if it is no option. */
export function Select({ label, any, options, chosen = "", onChoose }) {
  const listed = [["", any], ...Object.entries(options)];
  if (chosen && !Object.hasOwn(options, chosen)) listed.push([chosen, chosen]);
  return html`
    <label class="field">
      <span>${label}</span>
      <select value=${chosen} onChange=${(event) => onChoose(event.target.value)}>
        ${listed.map(([value, words]) => html`<option value=${value}>${words}</option>`)}
      </select>
    </label>
  `;
}

export const asOptions = (names) => Object.fromEntries(names.toSorted().map((name) => [name, name]));

/** The query's value if it is one of `options`, or else `usual`. */
export const among = (options, value, usual) => (Object.hasOwn(options, value) ? value : usual);
