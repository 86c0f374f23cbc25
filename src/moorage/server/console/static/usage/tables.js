import { dollars, hueOf, number } from "../lib/format.js";
import { User } from "../lib/parts.js";
import { html } from "../lib/ui.js";
import { hours, sum, sumAt } from "./series.js";

export function ByUser({ usage: { users, idle_cost: idle }, measure }) {
  const rows = users.map(({ user, gpu_hours, cost }) => ({ user, gpu_hours: sum(gpu_hours), cost: sum(cost) }));
  if (sum(idle) > 0) rows.push({ gpu_hours: 0, cost: sum(idle) });
  const total = sum(rows.map((row) => row[measure]));
  rows.sort((one, other) => !one.user - !other.user || other[measure] - one[measure]);
  return html`
    <table>
      <thead>
        <tr><th>User</th><th>Share</th><th class="numeric">GPU hours</th><th class="numeric">Cost</th></tr>
      </thead>
      <tbody>${rows.map((row) => html`<${Row} ...${row} share=${row[measure] / (total || 1)} />`)}</tbody>
    </table>
  `;
}

function Row({ user, gpu_hours, cost, share }) {
  return html`
    <tr>
      <td>${user ? html`<${User} name=${user} />` : html`<span class="muted">idle time</span>`}</td>
      <td class="share ${user ? hueOf(user) : "of-nobody"}">
        <div>
          <span class="meter"><i style=${{ width: `${share * 100}%` }}></i></span>
          <span class="numeric">${number(share * 100)}%</span>
        </div>
      </td>
      <td class="numeric">${user ? hours(gpu_hours) : "–"}</td>
      <td class="numeric">${dollars(cost)}</td>
    </tr>
  `;
}

/** The newest first. */
export function ByStep({ series, steps, unit, format }) {
  const cell = (amount) =>
    html`<td class="numeric ${amount ? "" : "muted"}">${amount ? format(amount) : "–"}</td>`;
  const rows = steps.map(
    ({ long }, step) => html`
      <tr><td>${long}</td>${series.map(({ amounts }) => cell(amounts[step]))}${cell(sumAt(series, step))}</tr>
    `,
  );
  return html`
    <table class="steps">
      <thead>
        <tr>
          <th>${unit[0].toUpperCase() + unit.slice(1)}</th>
          ${series.map(({ name }) => html`<th class="numeric">${name}</th>`)}
          <th class="numeric">All</th>
        </tr>
      </thead>
      <tbody>${rows.toReversed()}</tbody>
    </table>
  `;
}
