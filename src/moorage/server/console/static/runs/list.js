// The project's runs, the newest first.
import { inProject, post } from "../lib/api.js";
import { useLive } from "../lib/live.js";
import { Empty, Page } from "../lib/parts.js";
import { pathTo, useQuery } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { RunTable, StatusFilter } from "./table.js";

const TYPES = ["task", "service", "dev-environment"];

export default function Runs({ project }) {
  const [query, setQuery] = useQuery();
  const { q, user, type, fleet } = query;
  const choices = useLive((signal) => loadChoices(project, signal), [], { once: true }).data;
  const filterBy = (name) => (event) => setQuery({ [name]: event.target.value, after: null });
  const select = (name, label, values = []) => html`
    <select aria-label=${label} value=${query[name] ?? ""} onChange=${filterBy(name)}>
      <option value="">Any ${name}</option>
      ${[...new Set([...values, query[name]])].map((each) => each && html`<option value=${each}>${each}</option>`)}
    </select>
  `;
  const filters = { name_pattern: q?.trim(), username: user, run_type: type, fleet_name: fleet };

  return html`
    <${Page} title="Runs">
      <div class="filters run-filters" role="search">
        <input type="search" aria-label="Name" placeholder="Search by name" maxlength="100" value=${q ?? ""}
          onInput=${filterBy("q")} />
        <${StatusFilter} />
        ${select("user", "User", choices?.users)} ${select("type", "Type", TYPES)}
        ${select("fleet", "Fleet", choices?.fleets)}
      </div>
      <section class="card scrolls" aria-label="Runs">
        <${RunTable} ...${{ project, filters }}>
          ${Object.keys(query).length
            ? html`<${Empty} title="No run matches."><a href=${pathTo(project, "runs")}>Show all runs</a><//>`
            : html`<${Empty} title="This project has no runs yet.">
                <a href=${pathTo(project, "new")}>Write one here</a>, or run <code>moorage apply -f task.yml</code>.
              <//>`}
        <//>
      </section>
    <//>
  `;
}

async function loadChoices(project, signal) {
  const [{ members }, fleets] = await Promise.all([
    post(`/api/projects/${encodeURIComponent(project)}/get`, {}, { signal }),
    post(inProject(project, "fleets/list"), {}, { signal }),
  ]);
  return { users: members.map((each) => each.user.username), fleets: fleets.map((each) => each.name).sort() };
}
