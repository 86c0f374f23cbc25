// One run: the latest of its name, or the one whose id is in the URL.
import { inProject, post } from "../lib/api.js";
import { dollars, moment, secondsSince, span } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Ago, Loaded, Page, Reasons, Stat, User } from "../lib/parts.js";
import { pathTo, useQuery } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Configuration } from "./configuration.js";
import { Duration, isFinished, kindOf, linkTo, offerOf, resourcesOf, State } from "./facts.js";
import { chosenIn, JobChoice, Jobs } from "./jobs.js";
import { Members } from "./members.js";
import { Metrics } from "./metrics.js";
import { Output } from "./output/panel.js";
import { Service } from "./service.js";
import { Stop } from "./stop.js";
import { Variables } from "./table.js";
import { Timeline } from "./timeline.js";

export default function Run({ project, name: encoded }) {
  const [query] = useQuery();
  const name = decodeURIComponent(encoded);
  const which = query.id ? { id: query.id } : { run_name: name };
  const ask = (route, signal) => post(inProject(project, route), which, { signal });
  const result = useLive((signal) => Promise.all([ask("runs/get", signal), ask("runs/why", signal)]), [which]);
  const [run] = result.data ?? [];
  const sweep = run?.member && linkTo(project, run.member.sweep_name, run.member.sweep_id);
  const trail = html`
    <nav class="run-trail" aria-label="Above this run">
      <a href=${pathTo(project, "runs")}>Runs</a>${sweep && html` / <a href=${sweep}>${run.member.sweep_name}</a>`}
    </nav>
  `;
  const actions = run && !isFinished(run) && html`<${Stop} key=${run.id} ...${{ project, run }} />`;
  return html`
    <${Page} title=${run?.run_spec.run_name ?? name} above=${trail} actions=${actions}>
      <${Loaded} result=${result}>
        ${([, why]) => html`<${Details} key=${run.id} ...${{ project, run, why, query }} />`}
      <//>
    <//>
  `;
}

function Details({ project, run, why, query }) {
  const { job, attempt } = chosenIn(run, query);
  return html`
    <p class="run-byline">
      <span role="status"><${State} of=${run} /></span>
      <span class="tag">${kindOf(run)}</span>
      <${User} name=${run.user} />
      <span class="muted">submitted <${Ago} time=${run.submitted_at} /></span>
      ${run.member && html`<${Variables} member=${run.member} />`}
    </p>
    <${Figures} ...${{ run, why }} />
    <${Why} ...${{ project, run, why }} />
    <div class="run-columns">
      <div class="stack">
        ${run.service && !isFinished(run) && html`<${Service} run=${run} />`}
        ${run.sweep && html`<${Members} ...${{ project, run }} />`}
        ${attempt &&
        html`
          <${Output} ...${{ project, job, attempt }}><${JobChoice} ...${{ run, job, attempt }} /><//>
          ${attempt.started_at && html`<${Metrics} key=${attempt.id} ...${{ project, run, job, attempt }} />`}
          <${Jobs} ...${{ run, job, attempt }} />
        `}
      </div>
      <aside class="stack"><${Timeline} run=${run} /><${Configuration} run=${run} /></aside>
    </div>
  `;
}

/** Only when it says more than the status does. */
function Why({ project, run, why }) {
  const isAsItShouldBe = ["running", "done"].includes(run.status);
  if (isAsItShouldBe && !why.details.length) return null;
  const hasFailed = run.status === "failed" || run.service?.rollout === "failed";
  const tone = hasFailed ? "bad" : isAsItShouldBe || isFinished(run) ? "plain" : "waiting";
  return html`
    <section class="notice run-why ${tone}" aria-label="Why">
      <${Reasons} ...${why} />
      ${why.position && html`<a href="${pathTo(project)}?run=${why.run_name}">See what blocks it on each node</a>`}
    </section>
  `;
}

function Figures({ run, why: { position, estimated_start: start } }) {
  const limit = run.jobs[0]?.job_spec.max_duration;
  const underWay = run.jobs.map((job) => job.job_submissions.at(-1)).filter((each) => !isFinished(each));
  const hourly = underWay.reduce((sum, each) => sum + (offerOf(each)?.price ?? 0), 0);
  const estimate = start ? html`<span title=${moment(start)}>within ${span(-secondsSince(start))}</span>` : "unknown";
  return html`
    <dl class="card stats run-figures">
      ${position
        ? html`<${Stat} label="Place in line" value=${position} /><${Stat} label="Starts" value=${estimate} />`
        : html`
            <${Stat} label="Duration" value=${html`<${Duration} run=${run} />`} note=${limit && `of ${span(limit)}`} />
            <${Stat} label=${run.sweep ? "Members" : "Fleet"} value=${run.sweep?.total ?? run.fleet?.name ?? "–"} />
          `}
      <${Stat} label=${run.sweep ? "Resources of each" : "Resources"} value=${resourcesOf(run)} />
      <${Stat} label="Cost" value=${dollars(run.cost)} note=${hourly > 0 && `${dollars(hourly)} an hour`} />
    </dl>
  `;
}
