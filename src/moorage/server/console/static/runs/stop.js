import { inProject, post } from "../lib/api.js";
import { Prose } from "../lib/parts.js";
import { html, useRef, useState } from "../lib/ui.js";
import { nameOf } from "./facts.js";

/** A button, and the question that it asks first. A run that is stopping can only be killed. */
export function Stop({ project, run }) {
  const dialog = useRef();
  const [fault, setFault] = useState(null);
  const isStopping = run.status === "terminating";
  const verb = isStopping ? "Kill" : "Stop";

  async function stop(abort) {
    try {
      await post(inProject(project, "runs/stop"), { runs_names: [nameOf(run)], abort });
      dialog.current?.close();
    } catch (error) {
      setFault(error.message);
    }
  }

  return html`
    <button class="danger" onClick=${() => dialog.current.showModal()}>${verb}…</button>
    <dialog class="card run-stop" ref=${dialog} aria-labelledby="stop-title" onClose=${() => setFault(null)}>
      <div class="stack">
        <h2 id="stop-title">${verb} ${run.user}'s ${run.sweep ? "sweep" : "run"} “${nameOf(run)}”?</h2>
        <p class="muted">
          ${run.sweep && "This ends all of its members. "}
          ${!isStopping && html`Stopping gives each job its <code>stop_duration</code> to exit. `}
          Killing leaves no time to save anything. The output is kept.
        </p>
        ${fault && html`<p class="notice bad" role="alert"><${Prose} text=${fault} /></p>`}
        <div class="actions">
          <button autofocus onClick=${() => dialog.current.close()}>Cancel</button>
          <button class="danger" onClick=${() => stop(true)}>Kill now</button>
          ${!isStopping && html`<button class="primary" onClick=${() => stop(false)}>Stop</button>`}
        </div>
      </div>
    </dialog>
  `;
}
