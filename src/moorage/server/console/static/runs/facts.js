// What the list and a run's page both say of a run.
import { bytes, counted, secondsSince, span } from "../lib/format.js";
import { useTick } from "../lib/live.js";
import { Status } from "../lib/parts.js";
import { pathTo } from "../lib/router.js";
import { html } from "../lib/ui.js";

const FINISHED = ["done", "failed", "terminated", "aborted"];
const WORDS = { submitted: "waiting", terminating: "stopping", terminated: "stopped" };

/** Of a run or of an attempt, like `State`. */
export const isFinished = ({ status }) => FINISHED.includes(status);

export function State({ of: { status, status_message: message } }) {
  return html`<${Status} of=${status} label=${WORDS[message] ?? message} />`;
}

export const nameOf = (run) => run.run_spec.run_name;

/** A name may be used again, so the link has the id too. */
export const linkTo = (project, name, id) => `${pathTo(project, "runs", name)}?id=${id}`;

export const kindOf = (run) => (run.sweep ? "sweep" : run.run_spec.configuration.type.replace("-", " "));

export const offerOf = (attempt) => attempt?.job_runtime_data?.offer;

/** What an attempt was given, such as `8 × H100`. */
export function hardwareOf(attempt) {
  const { gpus, cpus, memory_mib: mib } = offerOf(attempt)?.instance.resources ?? {};
  if (!gpus) return null;
  return gpus.length ? `${gpus.length} × ${gpus[0].name}` : `${counted(cpus, "core")}, ${bytes(mib * 2 ** 20)}`;
}

/** What it was given, or until then the GPUs that it asks for. */
export function resourcesOf(run) {
  const { nodes, groups, resources } = run.run_spec.configuration;
  if (groups?.length > 1) return counted(groups.length, "group");
  const { count, name } = resources.gpu ?? {};
  const asked = count?.min ? `${count.min} × ${name?.join(" or ") ?? "GPU"}` : null;
  const each = hardwareOf(run.latest_job_submission) ?? asked;
  return [nodes > 1 && counted(nodes, "node"), each].filter(Boolean).join(" of ") || "–";
}

export function Elapsed({ from, to }) {
  useTick();
  return from ? span(secondsSince(from) - (to ? secondsSince(to) : 0)) : "–";
}

/** Of a task's latest try, and of the whole life of a service or a sweep. */
export function Duration({ run }) {
  const latest = run.latest_job_submission;
  return run.service || run.sweep
    ? html`<${Elapsed} from=${run.submitted_at} to=${isFinished(run) && run.last_processed_at} />`
    : html`<${Elapsed} from=${latest?.started_at} to=${latest?.finished_at} />`;
}
