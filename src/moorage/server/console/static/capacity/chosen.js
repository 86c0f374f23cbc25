// The waiting run, and the node, that the URL names.
import { inProject, post } from "../lib/api.js";
import { counted } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Loaded, Prose, Reasons, Status, User } from "../lib/parts.js";
import { pathTo, withQuery } from "../lib/router.js";
import { html, useEffect, useRef } from "../lib/ui.js";
import { inWords, spansOf } from "./cells.js";
import { FITS } from "./groups.js";

/** It may open out of sight, as on a phone. */
function Panel({ title, closes, children }) {
  const panel = useRef();
  useEffect(() => panel.current.scrollIntoView({ block: "nearest" }), [title]);
  return html`
    <section class="card chosen" ref=${panel} aria-label=${title} aria-live="polite">
      <header><h2>${title}</h2><a href=${withQuery({ [closes]: null })}>Close</a></header>
      <div class="body stack">${children}</div>
    </section>
  `;
}

export function ChosenRun({ project, run, groups }) {
  const why = useLive((signal) => post(inProject(project, "runs/why"), { run_name: run }, { signal }), [run]);
  const fits = groups.flatMap((group) => group.nodes).flatMap((node) => node.fit ?? []);
  const tally = Object.entries(FITS).map(([verdict, words]) => {
    const count = fits.filter((fit) => fit.verdict === verdict).length;
    return html`<span class="fit-${verdict}"><b>${words.join(" ")}:</b> ${counted(count, "node")}</span>`;
  });
  return html`
    <${Panel} title="What holds up ${run}" closes="run">
      <${Loaded} result=${why}>
        ${(answer) => html`<${Reasons} ...${answer} details=${answer.details.slice(fits.length ? -2 : 0)} />`}
      <//>
      <p class="tally">${fits.length > 0 && tally}<a href=${pathTo(project, "runs", run)}>Open the run</a></p>
    <//>
  `;
}

export function ChosenNode({ project, groups, name }) {
  const node = groups.flatMap((group) => group.nodes).find((each) => each.name === name);
  if (!node) return html`<${Panel} title=${name} closes="node">It is no longer in this project.<//>`;
  const hardware = [node.gpu && `${node.cells.length} × ${node.gpu}`, counted(node.cpus, "core")];
  return html`
    <${Panel} title=${name} closes="node">
      <p><${Status} of=${node.condition} /> ${hardware.filter(Boolean).join(", ")}</p>
      ${node.message && html`<p class="notice waiting"><${Prose} text=${node.message} /></p>`}
      ${node.fit && html`<p><b>${FITS[node.fit.verdict][1]}:</b> <${Prose} text=${node.fit.reason} /></p>`}
      <ul class="holders">
        ${spansOf(node).map(
          ([holder, count]) => html`
            <li>
              <span class="muted">${counted(count, node.gpu ? "GPU" : "block")}</span>
              ${holder?.kind === "run"
                ? html`<a href=${pathTo(project, "runs", holder.name)}>${holder.name}</a><${User} name=${holder.user} />`
                : inWords(holder, node)}
            </li>
          `,
        )}
      </ul>
    <//>
  `;
}
