// What submitting would do at this moment, and the button that does it.
import { counted, moment, secondsSince, span } from "../lib/format.js";
import { Prose, Reasons, Stat, Status } from "../lib/parts.js";
import { go, pathTo } from "../lib/router.js";
import { html, useState } from "../lib/ui.js";
import { price } from "../offers/table.js";
import { submit } from "./requests.js";

const FINISHED = ["done", "failed", "terminated", "aborted"];
const INSTANCES_NAMED = 4;
const OUTCOMES = {
  starts: { of: "ready", label: "Would be placed now" },
  waits: { of: "pending", label: "Would wait" },
  scheduled: { of: "pending", label: "Would wait for its schedule" },
  fails: { of: "failed", label: "Would fail" },
};

export function Outcome({ plan }) {
  const outcome = plan.decision?.outcome;
  if (!outcome || isNameTaken(plan)) return null;
  // The decision is the one that it would get if it were due.
  const isLater = plan.effective_run_spec.configuration.schedule && outcome !== "fails";
  return html`<${Status} ...${OUTCOMES[isLater ? "scheduled" : outcome]} />`;
}

export function Plan({ project, plan, isStale }) {
  const { decision, notes } = plan;
  const isTaken = isNameTaken(plan);
  return html`
    <div class="body stack">
      ${activeRun(plan) && html`<${Namesake} ...${{ project, plan }} />`}
      ${decision && !isTaken && html`<${Figures} ...${decision} /><${Reasons} ...${decision} />`}
      ${notes.map((note) => html`<p class="muted"><${Prose} text=${note} /></p>`)}
      <dl class="properties">
        ${propertiesOf(plan).map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}
      </dl>
      <${Submit} ...${{ project, plan }} isOff=${isStale || isTaken} />
    </div>
  `;
}

const activeRun = ({ current_resource: run }) => (run && !FINISHED.includes(run.status) ? run : null);

/** Applying the version that a service went back to is how its failed update is put behind it. */
const isUpdate = (plan) =>
  plan.action === "update" && (plan.changes.length > 0 || activeRun(plan)?.service?.rollout === "failed");

const isNameTaken = (plan) => Boolean(activeRun(plan)) && !isUpdate(plan);

function Namesake({ project, plan }) {
  const { user, run_spec: spec } = activeRun(plan);
  const difference = plan.changes.length ? `differs in: ${plan.changes.join(", ")}` : "is the same as this";
  const update = plan.rolls_out ? "Its replicas would be replaced." : "It would be updated in place.";
  return html`
    <p class="notice waiting">
      Run <a href=${pathTo(project, "runs", spec.run_name)}>${spec.run_name}</a> (${user}) is active, and
      ${" "}${difference}. ${isUpdate(plan) ? update : "Give this one another name, or stop that one first."}
    </p>
  `;
}

function Figures({ outcome, fleet, price: hourly, position, estimated_start: start }) {
  if (outcome === "starts") {
    return html`
      <dl class="figures">
        <${Stat} label="Fleet" value=${fleet} />
        ${hourly !== null && html`<${Stat} label="Price an hour" value=${price(hourly)} />`}
      </dl>
    `;
  }
  if (position === null) return null;
  const estimate = start && html`<time title=${moment(start)}>within ${span(-secondsSince(start))}</time>`;
  return html`
    <dl class="figures">
      <${Stat} label="Place in the queue" value=${position} />
      <${Stat} label="Start" value=${estimate ?? "No estimate"} />
    </dl>
  `;
}

/** Those that are as usual are left out. */
function propertiesOf({ effective_run_spec: { configuration: run }, job_plans: jobs, members, decision }) {
  const { max_duration: limit, retry } = jobs[0].job_spec;
  const instances = [...new Set(decision?.instances)];
  const unnamed = instances.length - INSTANCES_NAMED;
  return Object.entries({
    Name: run.name ?? "made up when it is submitted",
    Type: members ? `sweep of ${counted(members, "task")}` : run.type,
    Nodes: run.type === "task" && jobs.length > 1 && jobs.length,
    On: instances.slice(0, INSTANCES_NAMED).join(", ") + (unnamed > 0 ? ` and ${unnamed} more` : ""),
    Image: run.image,
    "Spot policy": run.spot_policy,
    "Max price": run.max_price && `${price(run.max_price)} an hour`,
    "Max duration": limit && span(limit),
    "Retry on": retry?.on_events.join(", "),
    Priority: run.priority,
    Schedule: run.schedule && `${run.schedule.cron.join(", ")} (UTC)`,
    After: run.after?.join(", "),
  }).filter(([, value]) => value);
}

function Submit({ project, plan, isOff }) {
  const [{ isSending, error }, setProgress] = useState({});
  async function send() {
    setProgress({ isSending: true });
    try {
      const run = await submit(project, plan);
      go(pathTo(project, "runs", run.run_spec.run_name));
    } catch (error) {
      setProgress({ error });
    }
  }
  const verb = isUpdate(plan) ? "Update" : "Submit";
  const isDoomed = plan.decision?.outcome === "fails";
  const doubt = error?.isOutage ? " It may have been submitted: look under Runs before you try again." : "";
  return html`
    ${error && html`<p class="notice bad" role="alert"><${Prose} text=${error.message + doubt} /></p>`}
    <button class=${isDoomed ? "" : "primary"} disabled=${isOff || isSending} onClick=${send}>
      ${isDoomed ? `${verb} anyway` : `${verb} the run`}
    </button>
  `;
}
