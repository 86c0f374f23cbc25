// A run's YAML, with its plan beside it.
import { among, Segments } from "../lib/choices.js";
import { counted } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Empty, Loaded, Page } from "../lib/parts.js";
import { useQuery } from "../lib/router.js";
import { useSettled } from "../lib/settled.js";
import { html, useState } from "../lib/ui.js";
import { OfferTable, shownOf } from "../offers/table.js";
import { Editor } from "./editor.js";
import { Outcome, Plan } from "./plan.js";
import { review } from "./requests.js";
import { KINDS, STARTERS } from "./starters.js";

export default function NewRun({ project, user }) {
  const kind = among(KINDS, useQuery()[0].type, "task");
  const kinds = html`<${Segments} label="Kind of run" name="type" options=${KINDS} chosen=${kind} />`;
  const keptAs = `moorage.draft/${user.id}/${project}/${kind}`;
  return html`
    <${Page} title="New run" actions=${kinds}>
      <${Draft} key=${keptAs} ...${{ project, keptAs }} starter=${STARTERS[kind]} />
    <//>
  `;
}

/** It may hold secrets, so it is kept only as long as the tab. */
function useKeptText(key, starter) {
  const [text, setText] = useState(() => sessionStorage.getItem(key) ?? starter);
  function edit(next) {
    setText(next);
    sessionStorage.setItem(key, next);
  }
  return [text, edit];
}

function Draft({ project, keptAs, starter }) {
  const [text, edit] = useKeptText(keptAs, starter);
  const settled = useSettled(text);
  const result = useLive((signal) => review(project, settled, signal), [settled], { keep: true });
  const { errors, warnings, plan } = result.data ?? {};
  const isStale = result.data?.text !== text;
  return html`
    <div class="drafting">
      <section class="card">
        <header><h2>Configuration</h2><${StartOver} ...${{ text, starter, edit }} /></header>
        <${Editor} ...${{ text, errors, warnings }} onEdit=${edit} />
      </section>
      <section class="card plan" aria-label="Plan" aria-busy=${isStale}>
        <header><h2>Plan</h2><span role="status">${plan && html`<${Outcome} plan=${plan} />`}</span></header>
        <${Loaded} result=${result}>
          ${() => html`<${plan ? Plan : NoPlan} ...${{ project, plan, errors, isStale }} />`}
        <//>
      </section>
      ${plan?.job_plans[0].offers.length > 0 && html`<${Offers} jobs=${plan.job_plans} />`}
    </div>
  `;
}

function StartOver({ text, starter, edit }) {
  const [discarded, setDiscarded] = useState(null);
  const canUndo = text === starter && discarded !== null;
  function swap() {
    setDiscarded(canUndo ? null : text);
    edit(canUndo ? discarded : starter);
  }
  return html`
    <button class="quiet" disabled=${text === starter && !canUndo} onClick=${swap}>
      ${canUndo ? "Bring my draft back" : "Start over"}
    </button>
  `;
}

function NoPlan({ errors }) {
  return html`
    <${Empty} title="The configuration has ${counted(errors.length, "error")}.">
      Once it has none, this shows where the run would go, when, and at what price.
    <//>
  `;
}

function Offers({ jobs: [first, ...others] }) {
  return html`
    <section class="card" aria-label="Offers">
      <header>
        <h2>Offers${others.length > 0 && " for the first job"}</h2>
        <span class="muted">${shownOf(first)}</span>
      </header>
      <${OfferTable} offers=${first.offers} />
    </section>
  `;
}
