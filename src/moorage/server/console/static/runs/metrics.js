// What an attempt has used.
import { get, inProject } from "../lib/api.js";
import { bytes, number } from "../lib/format.js";
import { useLive, useTick } from "../lib/live.js";
import { Loaded } from "../lib/parts.js";
import { html } from "../lib/ui.js";
import { isFinished, nameOf, offerOf } from "./facts.js";

const REFRESH_MS = 5000;
const MOST_SAMPLES = 1000;
const BYTE_STEPS = Array.from({ length: 26 }, (_, power) => 2 ** (20 + power));

export function Metrics({ project, run, job, attempt }) {
  // Samples are no change to the project, so they are asked for by the clock.
  useTick(REFRESH_MS);
  const round = isFinished(attempt) || document.hidden || Math.floor(Date.now() / REFRESH_MS);
  const load = (signal) => loadCharts({ project, run, job, attempt }, signal);
  const result = useLive(load, [round], { once: true, keep: true });
  const absence = isFinished(attempt)
    ? "Nothing is kept of this attempt. Samples last until the server restarts, or 100 more jobs have ended."
    : "Nothing is measured yet. Jobs are measured every 10s, except on clusters.";
  return html`
    <section class="card" aria-label="Metrics">
      <header><h2>Metrics</h2><span class="muted">${job.job_spec.job_name}, up to its last hour</span></header>
      <${Loaded} result=${result}>
        ${({ Chart, charts }) =>
          charts.length
            ? html`<div class="body run-charts">${charts.map((each) => html`<${Chart} key=${each.title} ...${each} />`)}</div>`
            : html`<p class="body muted">${absence}</p>`}
      <//>
    </section>
  `;
}

async function loadCharts({ project, run, job: { job_spec: spec }, attempt }, signal) {
  // The route answers for the latest attempt under that name, so the times keep out any other's.
  const query = new URLSearchParams({
    replica_num: spec.replica_num,
    job_num: spec.job_num,
    limit: MOST_SAMPLES,
    ...(attempt.finished_at && { before: attempt.finished_at }),
  });
  const path = inProject(project, `metrics/job/${encodeURIComponent(nameOf(run))}?${query}`);
  const { metrics } = await get(path, { signal }).catch((error) => {
    if (error.isMissing) return { metrics: [] };
    throw error;
  });
  if (!metrics.length) return { charts: [] };
  return { ...(await import("../lib/chart.js")), charts: chartsOf(metrics, offerOf(attempt).instance.resources) };
}

function chartsOf(metrics, { cpus, memory_mib: memoryMib, gpus }) {
  const stamps = metrics[0].timestamps.toReversed();
  const times = stamps.map((stamp) => Date.parse(stamp) / 1000);
  const line = (label, name) => {
    const metric = metrics.find((each) => each.name === name);
    const byStamp = new Map(metric?.timestamps.map((stamp, num) => [stamp, metric.values[num]]));
    return { label, values: stamps.map((stamp) => byStamp.get(stamp) ?? null) };
  };
  const ofGpus = (name) => gpus.map((_, num) => line(`GPU ${num}`, `${name}_gpu${num}`));
  const size = (mib) => ({ format: bytes, steps: BYTE_STEPS, ceiling: mib * 2 ** 20 });
  const [percent, cores] = [(value) => `${number(value)}%`, (value) => number(value / 100, 2)];
  return [
    { title: "GPU use", series: ofGpus("gpu_util_percent"), format: percent, ceiling: 100 },
    { title: "GPU memory", series: ofGpus("gpu_memory_usage_bytes"), ...size(gpus[0]?.memory_mib) },
    { title: "CPU", series: [line("Cores", "cpu_usage_percent")], format: cores, ceiling: cpus * 100 },
    { title: "Memory", series: [line("In use", "memory_working_set_bytes")], ...size(memoryMib) },
  ].flatMap((chart) => (chart.series.length ? [{ ...chart, times }] : []));
}
