import { counted, hueOf, moment, number, secondsSince, span } from "../lib/format.js";
import { useTick } from "../lib/live.js";
import { Empty, Prose, User } from "../lib/parts.js";
import { withQuery } from "../lib/router.js";
import { html } from "../lib/ui.js";

export function Queue({ queue: { runs, total }, chosen }) {
  useTick(10000);
  return html`
    <section class="card" aria-label="Queue">
      <header>
        <h2>Queue</h2>
        ${total > 0 && html`<span class="muted">Choose a run to see what blocks it</span>`}
      </header>
      ${total === 0 && html`<${Empty} title="No run is waiting.">One that finds no room shows here, with the reason.<//>`}
      <ol class="queue">
        ${runs.map((run) => html`<${Waiting} run=${run} isChosen=${run.run_name === chosen} />`)}
      </ol>
      ${total > runs.length &&
      html`<p class="body muted">And ${number(total - runs.length)} more: <code>moorage queue --first ${total}</code></p>`}
    </section>
  `;
}

function Waiting({ run, isChosen }) {
  const start = run.estimated_start;
  return html`
    <li>
      <a href=${withQuery({ run: isChosen ? null : run.run_name })} aria-current=${isChosen}>
        <span class="position">${run.position ?? "–"}</span>
        <span class="title">
          <b>${run.run_name}</b>
          ${run.is_reserved && html`<span class="tag">reserved</span>`}
          ${run.priority > 0 && html`<span class="tag">priority ${run.priority}</span>`}
          <span class="estimate" title=${start && moment(start)}>
            ${start ? `within ${span(-secondsSince(start))}` : "no estimate"}
          </span>
        </span>
        <span class="facts">
          <${User} name=${run.user} />
          <span>${run.gpus > 0 && `${counted(run.gpus, "GPU")} · `}${run.fleet ?? "no fleet"} · waited ${span(secondsSince(run.submitted_at))}</span>
        </span>
        <span class="reason"><${Prose} text=${run.reason[0].toUpperCase() + run.reason.slice(1)} />.</span>
      </a>
    </li>
  `;
}

export function Shares({ shares }) {
  const byFleet = Map.groupBy(shares, (share) => share.fleet);
  const contested = [...byFleet].filter(([, users]) => users.length > 1 && users.some((each) => each.waiting));
  return contested.map(
    ([fleet, users]) => html`
      <section class="card" aria-label="Shares of ${fleet}">
        <header><h2>Recent use of ${fleet}</h2><span class="muted">The least goes first</span></header>
        <ul class="body shares">
          ${users.map(
            (each) => html`
              <li class=${hueOf(each.user)}>
                <${User} name=${each.user} />
                <span class="meter"><i style=${{ width: `${each.share * 100}%` }}></i></span>
                <span class="numeric">${number(each.share * 100)}%</span>
                <small class="numeric">holds ${each.gpus}${each.max_gpus !== null && ` of ${each.max_gpus}`}</small>
              </li>
            `,
          )}
        </ul>
      </section>
    `,
  );
}
