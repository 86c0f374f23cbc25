// The nodes of one fleet or cluster: a row each, or a tile each where there are many.
import { counted, number } from "../lib/format.js";
import { Prose, Status } from "../lib/parts.js";
import { address, withQuery } from "../lib/router.js";
import { Component, html } from "../lib/ui.js";
import { inWords, smallCells, spansOf, stateOf, WideCells } from "./cells.js";

const MOST_ROWS = 40;
const MOST_CELLS_IN_A_ROW = 16;
const TILES_IN_A_SHEET = 120;

export const FITS = { room: ["✓", "Has room"], blocked: ["◔", "Blocked"], never: ["–", "Can't hold it"] };

export function Group({ project, group }) {
  const { nodes } = group;
  const states = nodes.flatMap((node) => node.cells.map((holder) => stateOf(holder, node)));
  const models = [...new Set(nodes.map((node) => node.gpu).filter(Boolean))];
  const free = states.filter((state) => state === "free").length;
  return html`
    <section class="card group" aria-label="${group.kind} ${group.name}">
      <header>
        <h2>${group.name}</h2>
        <span class="tag">${group.backend}</span>
        <span class="muted">${[counted(nodes.length, "node"), ...models].join(" · ")}</span>
        ${states.length > 0 && html`<span class="free-count">${number(free)} of ${number(states.length)} free</span>`}
      </header>
      ${group.message && html`<p class="notice waiting"><${Prose} text=${group.message} /></p>`}
      ${nodes.length === 0 && html`<p class="body muted">${whyEmpty(group)}</p>`}
      ${nodes.length > MOST_ROWS
        ? sheetsOf(nodes).map((sheet) => html`<${Sheet} nodes=${sheet} />`)
        : nodes.map((node) => html`<${Row} key=${node.name} ...${{ project, node }} />`)}
    </section>
  `;
}

function whyEmpty({ kind, backend }) {
  if (kind === "cluster") return "None of its nodes can be seen.";
  return backend === "cloud" ? "No instances now. It launches them for the runs that need them." : "It has no hosts.";
}

function Row({ project, node }) {
  const { fit } = node;
  return html`
    <div class="node ${fit ? `fit-${fit.verdict}` : ""}" role="group" aria-label=${node.name}>
      <div class="name">
        <a href=${withQuery({ node: node.name })}>${node.name}</a>
        ${node.condition !== "ready" && html`<${Status} of=${node.condition} />`}
      </div>
      ${node.cells.length > MOST_CELLS_IN_A_ROW
        ? html`<div class="small" role="img" aria-label=${summaryOf(node)} title=${summaryOf(node)}>${smallCells(node)}</div>`
        : html`<${WideCells} ...${{ project, node }} />`}
      ${fit
        ? html`<p class="note"><b>${FITS[fit.verdict].join(" ")}</b>${fit.verdict !== "room" && html`: <${Prose} text=${fit.reason} />`}</p>`
        : node.message && html`<p class="note"><${Prose} text=${node.message} /></p>`}
    </div>
  `;
}

const sheetsOf = (nodes) =>
  Array.from({ length: Math.ceil(nodes.length / TILES_IN_A_SHEET) }, (_, index) =>
    nodes.slice(index * TILES_IN_A_SHEET, (index + 1) * TILES_IN_A_SHEET),
  );

/** The browser lays out only the sheets that are in view. */
function Sheet({ nodes }) {
  const { search } = address.get();
  const tile = (node) => html`<${Tile} key=${node.name} node=${node} version=${search + JSON.stringify(node)} />`;
  return html`<div class="tiles">${nodes.map(tile)}</div>`;
}

class Tile extends Component {
  shouldComponentUpdate({ version }) {
    return version !== this.props.version;
  }

  render({ node }) {
    const { fit } = node;
    const words = [`${node.name}: ${summaryOf(node)}`, fit && `${FITS[fit.verdict][1]}: ${fit.reason}`].join("\n");
    return html`
      <a class="tile ${fit ? `fit-${fit.verdict}` : ""}" href=${withQuery({ node: node.name })} title=${words} aria-label=${words}>
        <span>${fit && html`<b>${FITS[fit.verdict][0]} </b>`}${node.name}</span>
        <span class="small">${smallCells(node)}</span>
      </a>
    `;
  }
}

const summaryOf = (node) =>
  spansOf(node)
    .map(([holder, count]) => `${count} ${inWords(holder, node)}`)
    .join(", ");
