// A run's jobs and their attempts, and which of them the URL names.
import { Prose, Status } from "../lib/parts.js";
import { pathTo, useQuery, withQuery } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Elapsed, hardwareOf, isFinished, State } from "./facts.js";

const latestOf = (job) => job.job_submissions.at(-1);
const numberOf = (attempt) => attempt.submission_num + 1;

function titleOf(run, { job_spec: spec }) {
  return run.service ? `Replica ${spec.replica_num}` : `Job ${spec.job_num}`;
}

/** Unless the URL says, the latest attempt of the job that failed the run, or of a live replica. */
export function chosenIn(run, query) {
  const find = (test) => run.jobs.find((each) => test(latestOf(each)));
  const job =
    run.jobs.find((each) => each.job_spec.job_name === query.job) ??
    find((latest) => run.error && latest.error === run.error) ??
    (run.service ? (find((latest) => !isFinished(latest)) ?? run.jobs.at(-1)) : run.jobs[0]);
  const named = job?.job_submissions.find((each) => numberOf(each) === Number(query.attempt));
  return { job, attempt: job && (named ?? latestOf(job)) };
}

/** Without a number, the page moves on to each new attempt. A place in one output is none in another. */
const choice = (name, number) => ({ job: name, attempt: number, at: null });

export function JobChoice({ run, job, attempt }) {
  const [, setQuery] = useQuery();
  const name = job.job_spec.job_name;
  return html`
    ${run.jobs.length > 1 &&
    html`<select aria-label="Job" value=${name} onChange=${({ target }) => setQuery(choice(target.value))}>
      ${run.jobs.map((each) => html`<option value=${each.job_spec.job_name}>${titleOf(run, each)}</option>`)}
    </select>`}
    ${job.job_submissions.length > 1 &&
    html`<select aria-label="Attempt" value=${numberOf(attempt)}
      onChange=${({ target }) => setQuery(choice(name, target.value))}>
      ${job.job_submissions.map((each) => html`<option value=${numberOf(each)}>Attempt ${numberOf(each)}</option>`)}
    </select>`}
  `;
}

/** Every attempt of the chosen job, and the latest of each other. */
export function Jobs({ run, job: chosenJob, attempt: chosen }) {
  const title = run.service ? "Replicas" : "Jobs";
  const rowsOf = (job) =>
    (job === chosenJob ? job.job_submissions.toReversed() : [latestOf(job)]).map(
      (attempt) => html`<${Row} key=${attempt.id} ...${{ run, job, attempt }} isChosen=${attempt === chosen} />`,
    );
  return html`
    <section class="card" aria-label=${title}>
      <header><h2>${title}</h2></header>
      <div class="scrolls run-jobs">
        <table>
          <thead>
            <tr>
              <th>Name</th><th>Status</th><th>Node</th><th class="minor">Resources</th>
              <th class="numeric minor">Duration</th>
            </tr>
          </thead>
          <tbody>${run.jobs.flatMap(rowsOf)}</tbody>
        </table>
      </div>
    </section>
  `;
}

function Row({ run, job, attempt, isChosen }) {
  const { instance_name: node, error } = attempt;
  const link = withQuery(choice(job.job_spec.job_name, attempt === latestOf(job) ? null : numberOf(attempt)));
  const isReplica = run.service && attempt.status === "running";
  return html`
    <tr>
      <td>
        <a href=${link} aria-current=${isChosen}>${titleOf(run, job)}</a>
        ${job.job_submissions.length > 1 && html` <small>attempt ${numberOf(attempt)}</small>`}
      </td>
      <td>
        ${isReplica
          ? html`<${Status} of=${attempt.is_serving ? "ready" : "starting"} label=${attempt.is_serving ? "ready" : "not ready"} />`
          : html`<${State} of=${attempt} />`}
        ${isReplica && attempt.deployment_num !== run.deployment_num && html` <span class="tag">outdated</span>`}
        ${error && html`<small class="cause"><${Prose} text=${error} /></small>`}
      </td>
      <td>
        ${node && !isFinished(attempt)
          ? html`<a href="${pathTo(run.project_name)}?node=${encodeURIComponent(node)}">${node}</a>`
          : (node ?? "–")}
      </td>
      <td class="minor">${hardwareOf(attempt) ?? "–"}</td>
      <td class="numeric minor"><${Elapsed} from=${attempt.started_at} to=${attempt.finished_at} /></td>
    </tr>
  `;
}
