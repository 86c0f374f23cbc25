import { Empty } from "../lib/parts.js";
import { html } from "../lib/ui.js";
import { RunTable, StatusFilter } from "./table.js";
import { Tally } from "./tally.js";

export function Members({ project, run }) {
  return html`
    <section class="card run-members" aria-label="Members">
      <header><h2>Members</h2><${Tally} sweep=${run.sweep} /><${StatusFilter} /></header>
      <div class="scrolls">
        <${RunTable} project=${project} filters=${{ sweep_id: run.id, ascending: true }}>
          <${Empty} title="No member has this status.">Choose another above.<//>
        <//>
      </div>
    </section>
  `;
}
