// A page of runs, or of a sweep's members, with the status and the cursor in the URL.
import { post } from "../lib/api.js";
import { dollars } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Ago, Loaded, Prose, User } from "../lib/parts.js";
import { useQuery, withQuery } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Duration, kindOf, linkTo, nameOf, resourcesOf, State } from "./facts.js";
import { Tally } from "./tally.js";

const PAGE_SIZE = 50;
const STATUSES = new Map([
  ["waiting", { only_active: true, statuses: ["pending", "submitted"] }],
  ["running", { only_active: true, statuses: ["provisioning", "running", "terminating"] }],
  ["done", { statuses: ["done"] }],
  ["failed", { statuses: ["failed"] }],
  ["stopped", { statuses: ["terminated"] }],
]);

export function StatusFilter() {
  const [{ status: chosen = "" }] = useQuery();
  const link = (status) => html`
    <a href=${withQuery({ status, after: null })} aria-current=${status === chosen}>${status || "all"}</a>
  `;
  return html`<nav class="run-statuses" aria-label="Status">${["", ...STATUSES.keys()].map(link)}</nav>`;
}

/** `filters` are fields of the request. `children` are shown when there is no run. */
export function RunTable({ project, filters, children }) {
  const [{ status, after }] = useQuery();
  const [time, id] = after?.split("_") ?? [];
  const query = {
    ...filters,
    ...STATUSES.get(status),
    project_name: project,
    prev_submitted_at: time,
    prev_run_id: id,
    limit: PAGE_SIZE + 1,
    include_jobs: false,
  };
  const result = useLive((signal) => post("/api/runs/list", query, { signal }), [query], { keep: true });
  const last = result.data?.length > PAGE_SIZE && result.data[PAGE_SIZE - 1];
  const [first, next] = filters.ascending ? ["First", "Next"] : ["Newest", "Older"];
  const turn = (cursor, words) => html`
    <a class="button" href=${withQuery({ after: cursor })} onClick=${() => scrollTo(0, 0)}>${words}</a>
  `;
  return html`
    <${Loaded} result=${result}>
      ${(runs) => (runs.length ? html`<${Rows} project=${project} runs=${runs.slice(0, PAGE_SIZE)} />` : children)}
    <//>
    ${(after || last) &&
    html`<nav class="run-pages" aria-label="More runs">
      ${after && turn(null, first)} ${last && turn(`${last.submitted_at}_${last.id}`, next)}
    </nav>`}
  `;
}

function Rows({ project, runs }) {
  const hasCosts = runs.some((run) => run.cost > 0);
  return html`
    <table class="run-table">
      <thead>
        <tr>
          <th>Name</th><th>Status</th><th>User</th><th class="minor">Resources</th><th class="minor">Fleet</th>
          <th class="numeric minor">Duration</th>
          ${hasCosts && html`<th class="numeric minor">Cost</th>`}
          <th class="numeric">Submitted</th>
        </tr>
      </thead>
      <tbody>${runs.map((run) => html`<${Row} key=${run.id} ...${{ project, run, hasCosts }} />`)}</tbody>
    </table>
  `;
}

function Row({ project, run, hasCosts }) {
  const { service, sweep, member, error, waits_for: awaited } = run;
  const isServing = service && run.status === "running";
  return html`
    <tr>
      <td>
        <a href=${linkTo(project, nameOf(run), run.id)}>${nameOf(run)}</a>
        ${kindOf(run) !== "task" && html`<span class="tag">${kindOf(run)}</span>`}
        ${member && html`<${Variables} member=${member} />`}
      </td>
      <td class="run-state">
        <div>
          <${State} of=${run} />
          ${sweep && html`<${Tally} sweep=${sweep} />`}
          ${isServing && html`<small>${service.replicas_ready} of ${service.replicas_wanted} ready</small>`}
          ${awaited.length > 0 && html`<small>after ${awaited.join(", ")}</small>`}
          ${error && !sweep && html`<small title=${error}><${Prose} text=${error} /></small>`}
        </div>
      </td>
      <td><${User} name=${run.user} /></td>
      <td class="minor">${resourcesOf(run)}</td>
      <td class="minor">${run.fleet?.name ?? "–"}</td>
      <td class="numeric minor"><${Duration} run=${run} /></td>
      ${hasCosts && html`<td class="numeric minor">${run.cost ? dollars(run.cost) : "–"}</td>`}
      <td class="numeric muted"><${Ago} time=${run.submitted_at} /></td>
    </tr>
  `;
}

export function Variables({ member }) {
  return Object.entries(member.variables).map(([name, value]) => html`<code>${name}=${value}</code>`);
}
