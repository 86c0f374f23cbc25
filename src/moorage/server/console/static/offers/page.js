// What a job could run on, as `moorage offer` lists it.
import { inProject, post } from "../lib/api.js";
import { asOptions, Select } from "../lib/choices.js";
import { useLive } from "../lib/live.js";
import { Empty, Loaded, Page, Prose } from "../lib/parts.js";
import { pathTo, useQuery } from "../lib/router.js";
import { useSettled } from "../lib/settled.js";
import { html } from "../lib/ui.js";
import { OfferTable, shownOf } from "./table.js";

const [FIRST_OFFERS, MOST_OFFERS] = [50, 1000];
/** By the field of the YAML, whose shorthands they take: a label and examples. */
const REQUIREMENTS = {
  gpu: ["GPU", "H100:8 or 24GB.."],
  cpu: ["Cores", "8.. or arm:4"],
  memory: ["Memory", "64GB.."],
  disk: ["Disk", "200GB.."],
  max_price: ["Most dollars an hour", "2.50"],
};
const PURCHASES = { "on-demand": "On-demand", spot: "Spot" };
const SWITCHES = { whole: "Whole nodes", unallocated: "Unallocated only" };

export default function Offers({ project }) {
  const [query, change] = useQuery();
  const asked = useSettled(query);
  const result = useLive((signal) => loadOffers(project, asked, signal), [asked], { keep: true });
  const listFleets = (signal) => post(inProject(project, "fleets/list"), {}, { signal });
  const fleets = useLive(listFleets, [], { once: true });
  const blamed = result.data?.problems?.flatMap((problem) => problem.path) ?? [];
  const fleetNames = (fleets.data ?? []).map((fleet) => fleet.name);
  const choice = (name) => ({ chosen: query[name], onChoose: (value) => change({ [name]: value }) });

  return html`
    <${Page} title="Offers">
      <search class="card fields">
        ${Object.keys(REQUIREMENTS).map(
          (name) => html`<${Requirement} ...${{ name, query, change }} isWrong=${blamed.includes(name)} />`,
        )}
        <${Select} label="Fleet" any="Any" options=${asOptions(fleetNames)} ...${choice("fleet")} />
        <${Select} label="Purchase" any="Either" options=${PURCHASES} ...${choice("spot_policy")} />
      </search>
      <section class="card listing" aria-label="Offers">
        <header>
          <h2 role="status">${result.data?.offers ? shownOf(result.data) : "Offers"}</h2>
          <span class="muted">${meaningOf(asked)}</span>
          <div class="filters">${Object.keys(SWITCHES).map((name) => Switch({ name, query, change }))}</div>
        </header>
        <${Loaded} result=${result}>
          ${(found) =>
            found.problems
              ? html`<${Refusal} ...${found} />`
              : html`<${Listing} ...${{ project, found, change }} isAll=${Boolean(asked.all)} />`}
        <//>
      </section>
    <//>
  `;
}

async function loadOffers(project, query, signal) {
  const typed = (name, otherwise) => query[name]?.trim() || otherwise;
  const anything = "0..";
  const configuration = {
    type: "task",
    commands: [":"],
    resources: {
      gpu: typed("gpu"),
      cpu: typed("cpu", anything),
      memory: typed("memory", anything),
      disk: typed("disk", anything),
    },
    max_price: typed("max_price"),
    spot_policy: typed("spot_policy", "auto"),
    fleets: query.fleet ? [query.fleet] : null,
  };
  const body = {
    run_spec: { configuration },
    for_offers_only: true,
    full_offers: Boolean(query.whole),
    unallocated_resources: Boolean(query.unallocated),
    max_offers: query.all ? MOST_OFFERS : FIRST_OFFERS,
  };
  try {
    const plan = await post(inProject(project, "runs/get_plan"), body, { signal });
    return { ...plan.job_plans[0], notes: plan.notes };
  } catch (error) {
    if (error.problems?.length) return { problems: error.problems };
    throw error;
  }
}

function meaningOf({ whole, unallocated }) {
  if (whole) return unallocated ? "What no job holds on each node" : "All that each node has";
  return `The part that such a job would take${unallocated ? ", without clusters' full nodes" : ""}`;
}

function Requirement({ name, query, change, isWrong }) {
  const [label, examples] = REQUIREMENTS[name];
  return html`
    <label class="field">
      <span>${label}</span>
      <input
        value=${query[name] ?? ""}
        placeholder=${examples}
        aria-invalid=${isWrong}
        spellcheck=${false}
        autocapitalize="off"
        onInput=${(event) => change({ [name]: event.target.value })}
      />
    </label>
  `;
}

function Switch({ name, query, change }) {
  const flip = (event) => change({ [name]: event.target.checked && "1" });
  return html`
    <label>
      <input type="checkbox" role="switch" checked=${Boolean(query[name])} onChange=${flip} />${SWITCHES[name]}
    </label>
  `;
}

function Refusal({ problems }) {
  const labelOf = (path) => path.map((step) => REQUIREMENTS[step]?.[0]).find(Boolean) ?? path[0];
  return html`
    <div class="body stack" role="alert">
      ${problems.map(
        ({ path, message }) => html`
          <p class="notice bad"><b>${labelOf(path)}:</b> <${Prose} text=${message} /></p>
        `,
      )}
    </div>
  `;
}

function Listing({ project, found: { offers, total_offers: total, notes }, change, isAll }) {
  return html`
    ${notes.map((note) => html`<p class="notice waiting"><${Prose} text=${note} /></p>`)}
    ${offers.length > 0
      ? html`<${OfferTable} offers=${offers} />`
      : html`<${Empty} title="No instance has what you asked for.">
          Ask for less, or see what there is under <a href=${pathTo(project)}>Capacity</a>.
        <//>`}
    ${offers.length < total &&
    html`<footer>
      ${isAll
        ? html`<span class="muted">To see others, narrow the requirements.</span>`
        : html`<button onClick=${() => change({ all: "1" })}>Show more</button>`}
    </footer>`}
  `;
}
