// What has happened to a run and its jobs, the latest first.
import { post } from "../lib/api.js";
import { moment } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Loaded, Prose } from "../lib/parts.js";
import { html } from "../lib/ui.js";

const MOST_EVENTS = 100;

export function Timeline({ run }) {
  const query = { project_name: run.project_name, within_runs: [run.id], limit: MOST_EVENTS };
  const result = useLive((signal) => post("/api/events/list", query, { signal }), [run.id]);
  const note = result.data?.length === MOST_EVENTS ? `The latest ${MOST_EVENTS}` : "The latest first";
  const entry = (event) => html`<${Entry} key=${event.id} event=${event} namesJob=${run.jobs.length > 1} />`;
  return html`
    <section class="card" aria-label="Timeline">
      <header><h2>Timeline</h2><span class="muted">${note}</span></header>
      <${Loaded} result=${result}>
        ${(events) =>
          events.length
            ? html`<ol class="body run-timeline" tabindex="0">${events.map(entry)}</ol>`
            : html`<p class="body muted">No event of this run is on record.</p>`}
      <//>
    </section>
  `;
}

function Entry({ event: { recorded_at: time, message, actor_user: actor, targets: [target] }, namesJob }) {
  const notes = [moment(time), actor && `by ${actor}`, namesJob && target.type === "job" && target.name];
  return html`<li><${Prose} text=${message} /><small>${notes.filter(Boolean).join(" · ")}</small></li>`;
}
