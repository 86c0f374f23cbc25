// What has happened in the project, newest first.
import { inProject, post } from "../lib/api.js";
import { asOptions, Select } from "../lib/choices.js";
import { useLive } from "../lib/live.js";
import { Empty, Loaded, Page } from "../lib/parts.js";
import { pathTo, useQuery, withQuery } from "../lib/router.js";
import { useSettled } from "../lib/settled.js";
import { html } from "../lib/ui.js";
import { loadEvents, loadMembers, THE_SERVER } from "./requests.js";
import { EventTable } from "./table.js";

const KINDS = {
  run: "Runs",
  job: "Jobs",
  fleet: "Fleets",
  instance: "Instances",
  volume: "Volumes",
  secret: "Secrets",
  user: "Members",
  project: "The project",
};
const LATEST = { before: null, after: null };

export default function Events({ project }) {
  const [query, change] = useQuery();
  const asked = { ...query, run: useSettled(query.run?.trim()) };
  const result = useLive((signal) => loadEvents(project, asked, signal), [asked], { keep: true });
  return html`
    <${Page} title="Events">
      <${Filters} ...${{ project, query }} change=${(changes) => change({ ...changes, ...LATEST })} />
      <section class="card listing" aria-label="Events">
        <${Loaded} result=${result}>
          ${({ events, missing, newer, older }) => html`
            ${events.length > 0
              ? html`<${EventTable} ...${{ project, events }} />`
              : html`<${Empty} title=${missing ?? "No event matches."}>
                  Change the filters, or <a href=${pathTo(project, "events")}>see all the latest</a>.
                <//>`}
            ${events.length > 0 && html`<${Pager} ...${{ newer, older }} />`}
          `}
        <//>
      </section>
    <//>
  `;
}

function Filters({ project, query, change }) {
  const names = useLive((signal) => loadNames(project, signal), [], { once: true });
  const { fleets = [], users = [] } = names.data ?? {};
  const choice = (name) => ({ chosen: query[name], onChoose: (value) => change({ [name]: value }) });
  const actors = { ...asOptions(users), [THE_SERVER]: "The server" };
  return html`
    <search class="card fields">
      <${Select} label="About" any="Anything" options=${KINDS} ...${choice("type")} />
      <label class="field">
        <span>Run</span>
        <input
          value=${query.run ?? ""}
          placeholder="Its whole name"
          spellcheck=${false}
          autocapitalize="off"
          onInput=${(event) => change({ run: event.target.value })}
        />
      </label>
      <${Select} label="Fleet" any="Any" options=${asOptions(fleets)} ...${choice("fleet")} />
      <${Select} label="Done by" any="Anyone" options=${actors} ...${choice("by")} />
    </search>
  `;
}

async function loadNames(project, signal) {
  const [fleets, members] = await Promise.all([
    post(inProject(project, "fleets/list"), {}, { signal }),
    loadMembers(project, signal),
  ]);
  return { fleets: fleets.map((fleet) => fleet.name), users: members.map((user) => user.username) };
}

function Pager({ newer, older }) {
  const link = (words, cursor) => html`
    <a class="button" href=${withQuery({ ...LATEST, ...cursor })} onClick=${() => scrollTo(0, 0)}>${words}</a>
  `;
  return html`
    <footer>
      <span class="muted">${newer ? "These are older events." : "New events appear as they happen."}</span>
      ${newer && [link("Latest"), link("Newer", { after: newer })]}
      ${older && link("Older", { before: older })}
    </footer>
  `;
}
