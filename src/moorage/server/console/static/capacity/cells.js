// A node's GPUs as cells. Each state has a pattern or a sign of its own, besides its colour.
import { hueOf } from "../lib/format.js";
import { pathTo } from "../lib/router.js";
import { html } from "../lib/ui.js";

const SIGNS = { reserved: "R", foreign: "", stopping: "…", starting: "◔", draining: "↓", lost: "✕", unfit: "!" };
const LEGEND = { run: "held", free: "free", reserved: "reserved", foreign: "someone else's", draining: "draining", lost: "lost" };

export function stateOf(holder, node) {
  if (node.condition === "lost") return "lost";
  return holder?.kind ?? (node.condition === "ready" ? "free" : node.condition);
}

export function inWords(holder, node) {
  const state = stateOf(holder, node);
  if (!holder) return state;
  const prefix = { reserved: "reserved for ", stopping: "stopping: ", lost: "lost: " }[state] ?? "";
  return prefix + holder.name + (holder.user ? ` (${holder.user})` : "");
}

/** Neighbouring cells of one holder, as `[holder, count]`. */
export function spansOf(node) {
  const spans = [];
  for (const holder of node.cells) {
    if (spans.at(-1)?.[0] === holder) spans.at(-1)[1] += 1;
    else spans.push([holder, 1]);
  }
  return spans;
}

const classOf = (holder, node) => `is-${stateOf(holder, node)} ${holder?.user ? hueOf(holder.user) : ""}`;

/** With the names of their holders written across them. */
export function WideCells({ project, node }) {
  return html`
    <div class="cells">
      ${spansOf(node).map(([holder, count]) => {
        const state = stateOf(holder, node);
        const Tag = holder?.user ? "a" : "span";
        const words = `${count} ${node.gpu ? "GPU" : "block"}${count > 1 ? "s" : ""}: ${inWords(holder, node)}`;
        return html`
          <${Tag}
            class="span ${classOf(holder, node)}"
            style=${{ "--count": count }}
            href=${holder?.user && pathTo(project, "runs", holder.name)}
            role=${!holder?.user && "img"}
            title=${words}
            aria-label=${words}
          >
            ${Array.from({ length: count }, () => html`<i class="cell">${!holder && SIGNS[state]}</i>`)}
            ${holder &&
            html`<span class="label">
              <b>${holder.name}</b><span>${state === "run" ? holder.user : state === "foreign" ? "someone else's" : state}</span>
            </span>`}
          <//>
        `;
      })}
    </div>
  `;
}

/** A held one has its user's initial. */
export function smallCells(node) {
  return spansOf(node).flatMap(([holder, count]) => {
    const state = stateOf(holder, node);
    const sign = state === "run" ? holder.user[0] : SIGNS[state];
    return Array(count).fill(html`<i class="cell ${classOf(holder, node)}">${sign}</i>`);
  });
}

export function Legend() {
  return html`
    <ul class="legend" aria-label="Legend">
      ${Object.entries(LEGEND).map(
        ([state, words]) => html`
          <li><i class="cell is-${state} hue-0" aria-hidden="true">${state === "run" ? "a" : SIGNS[state]}</i>${words}</li>
        `,
      )}
    </ul>
  `;
}
