// Where every GPU is, and who waits for one.
import { inProject, post } from "../lib/api.js";
import { counted, number } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Empty, Loaded, Page, Stat } from "../lib/parts.js";
import { useQuery } from "../lib/router.js";
import { html } from "../lib/ui.js";
import { Legend, stateOf } from "./cells.js";
import { ChosenNode, ChosenRun } from "./chosen.js";
import { Group } from "./groups.js";
import { Queue, Shares } from "./queue.js";

export default function Capacity({ project }) {
  const [{ run, node }] = useQuery();
  const result = useLive(
    async (signal) => {
      const [capacity, queue] = await Promise.all([
        post(inProject(project, "capacity/get"), { run_name: run }, { signal }),
        post(inProject(project, "queue/get"), {}, { signal }),
      ]);
      return { groups: inOrder(withHolders(capacity)), queue };
    },
    [run],
    { keep: true },
  );

  return html`
    <${Page} title="Capacity" actions=${html`<${Legend} />`}>
      <${Loaded} result=${result}>
        ${({ groups, queue }) => html`
          <${Totals} groups=${groups} waiting=${queue.total} />
          <div class="capacity">
            <div class="stack">
              ${run && html`<${ChosenRun} ...${{ project, run, groups }} />`}
              ${groups.map((group) => html`<${Group} key=${group.kind + group.name} ...${{ project, group }} />`)}
              ${groups.length === 0 && html`<${NoFleets} />`}
            </div>
            <aside class="stack">
              ${node && html`<${ChosenNode} ...${{ project, groups }} name=${node} />`}
              <${Queue} queue=${queue} chosen=${run} />
              <${Shares} shares=${queue.shares} />
            </aside>
          </div>
        `}
      <//>
    <//>
  `;
}

/** Each cell becomes its holder, or null if it is free. */
function withHolders({ groups, holders }) {
  const resolved = (node) => ({ ...node, cells: node.cells.map((index) => holders[index] ?? null) });
  return groups.map((group) => ({ ...group, nodes: group.nodes.map(resolved) }));
}

/** Those that could hold the chosen run, and then the largest. */
function inOrder(groups) {
  const suits = (group) => group.nodes.some((node) => node.fit && node.fit.verdict !== "never");
  const gpus = (group) => group.nodes.reduce((sum, node) => sum + (node.gpu ? node.cells.length : 0), 0);
  return groups.toSorted((one, other) => suits(other) - suits(one) || gpus(other) - gpus(one));
}

function Totals({ groups, waiting }) {
  const nodes = groups.flatMap((group) => group.nodes);
  const withGpus = nodes.filter((node) => node.gpu);
  const states = (withGpus.length ? withGpus : nodes).flatMap((node) =>
    node.cells.map((holder) => stateOf(holder, node)),
  );
  const count = (...wanted) => states.filter((state) => wanted.includes(state)).length;
  const used = count("run", "stopping", "foreign");
  const unit = withGpus.length ? "GPUs" : "Blocks";
  return html`
    <dl class="card stats">
      <${Stat} label=${unit} value=${number(states.length)} note="on ${counted(nodes.length, "node")}" />
      <${Stat} label="In use" value=${number(used)} note="${number((100 * used) / (states.length || 1))}%" />
      <${Stat} label="Free" value=${number(count("free"))} />
      <${Stat} label="Reserved" value=${number(count("reserved"))} />
      <${Stat} label="Out of service" value=${number(count("starting", "draining", "lost", "unfit"))} />
      <${Stat} label="Runs waiting" value=${number(waiting)} />
    </dl>
  `;
}

function NoFleets() {
  return html`
    <div class="card">
      <${Empty} title="This project has no fleet yet.">
        List your hosts, cluster or cloud in a file, then run <code>moorage apply -f fleet.yml</code>.
      <//>
    </div>
  `;
}
