// GPU hours and cost, by user and over time.
import { inProject, post } from "../lib/api.js";
import { among, Segments } from "../lib/choices.js";
import { dollars, number } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Empty, Loaded, Page, Stat } from "../lib/parts.js";
import { useQuery } from "../lib/router.js";
import { html, useEffect, useState } from "../lib/ui.js";
import { Bars, Key } from "./bars.js";
import { divide, PERIODS } from "./periods.js";
import { hours, MEASURES, seriesOf, sum } from "./series.js";
import { ByStep, ByUser } from "./tables.js";

/** Usage grows with time, not with the project's changes, and a year of it is slow to add up. */
const REFRESH_MS = 30_000;
const TITLES = Object.fromEntries(Object.entries(MEASURES).map(([measure, { title }]) => [measure, title]));

export default function Usage({ project }) {
  const [query] = useQuery();
  const period = among(PERIODS, query.period, "7d");
  const measure = among(MEASURES, query.show, "gpu_hours");
  const round = useRounds();
  const load = (signal) => loadUsage(project, period, signal);
  const result = useLive(load, [period, round], { keep: true, once: true });
  const periods = html`<${Segments} label="Period" name="period" options=${PERIODS} chosen=${period} />`;
  return html`
    <${Page} title="Usage" actions=${periods}>
      <${Loaded} result=${result}>
        ${(usage) => html`<${Totals} ...${usage} /><${Details} ...${{ usage, measure }} />`}
      <//>
    <//>
  `;
}

function useRounds() {
  const [round, setRound] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setRound((last) => last + 1), REFRESH_MS);
    return () => clearInterval(timer);
  }, []);
  return round;
}

async function loadUsage(project, period, signal) {
  const now = new Date();
  const { times, ...division } = divide(period, now);
  const usage = await post(inProject(project, "usage/get"), { times }, { signal });
  return { ...usage, ...division, elapsedHours: (now - times[0]) / 3600_000 };
}

function Totals({ users, idle_cost: idle, elapsedHours }) {
  const held = sum(users.flatMap((each) => each.gpu_hours));
  const cost = sum(users.flatMap((each) => each.cost)) + sum(idle);
  const idleShare = cost > 0 && `${number((100 * sum(idle)) / cost)}%`;
  return html`
    <dl class="card stats totals">
      <${Stat} label="GPU hours" value=${hours(held)} />
      <${Stat} label="GPUs in use" value=${number(held / elapsedHours, 1)} note="on average" />
      <${Stat} label="Cloud cost" value=${dollars(cost)} />
      <${Stat} label="Of that, idle time" value=${dollars(sum(idle))} note=${idleShare} />
    </dl>
  `;
}

function Details({ usage, measure }) {
  const { steps, unit } = usage;
  const { title, format, currency, none } = MEASURES[measure];
  const series = seriesOf(usage, measure);
  return html`
    <section class="card over-time" aria-label="Over time">
      <header>
        <h2>${title} each ${unit}</h2>
        <p class="keys">${series.map((each) => html`<${Key} ...${each} />`)}</p>
        <${Segments} label="Measure" name="show" options=${TITLES} chosen=${measure} />
      </header>
      ${series.length > 0
        ? html`<${Bars} ...${{ series, steps, format, currency }} />`
        : html`<${Empty} title=${none}>Choose a longer period, or the other measure.<//>`}
    </section>
    ${series.length > 0 &&
    html`<div class="breakdown">
      <${Table} title="By user"><${ByUser} ...${{ usage, measure }} /><//>
      <${Table} title="${title} by ${unit}"><${ByStep} ...${{ series, steps, unit, format }} /><//>
    </div>`}
  `;
}

function Table({ title, children }) {
  return html`
    <section class="card" aria-label=${title}>
      <header><h2>${title}</h2></header>
      <div class="scrolls" tabindex="0">${children}</div>
    </section>
  `;
}
