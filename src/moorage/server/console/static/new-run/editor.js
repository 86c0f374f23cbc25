// A plain text area, so that Tab, undo and screen readers work as they do anywhere.
import { Prose } from "../lib/parts.js";
import { html, useRef } from "../lib/ui.js";

const FEWEST_ROWS = 18;
const KINDS = { error: { tone: "bad", sign: "✕" }, warning: { tone: "waiting", sign: "!" } };

export function Editor({ text, onEdit, errors = [], warnings = [] }) {
  const area = useRef();
  const lines = text.split("\n");
  const problems = [
    ...errors.map((problem) => ({ ...problem, kind: "error" })),
    ...warnings.map((problem) => ({ ...problem, kind: "warning" })),
  ];
  function selectLine(line) {
    const end = lines.slice(0, line).join("\n").length;
    // A browser scrolls to the caret on focus, and not when it is moved.
    area.current.setSelectionRange(end, end);
    area.current.focus();
  }

  return html`
    <div class="editor">
      <div>
        <pre aria-hidden="true">${lines.map((_, index) => index + 1).join("\n")}</pre>
        ${problems.filter(({ line }) => line && line <= lines.length).toReversed().map(Mark)}
        <textarea
          ref=${area}
          aria-label="Configuration"
          aria-describedby="problems"
          aria-invalid=${errors.length > 0}
          rows=${Math.max(FEWEST_ROWS, lines.length + 1)}
          wrap="off"
          spellcheck=${false}
          autocapitalize="off"
          autocomplete="off"
          value=${text}
          onInput=${(event) => onEdit(event.target.value)}
          onKeyDown=${keepIndentation}
        />
      </div>
    </div>
    <ul id="problems" class="problems" aria-label="Problems" aria-live="polite">
      ${problems.map((problem) => html`<${Problem} ...${problem} onSelect=${selectLine} />`)}
    </ul>
  `;
}

function Mark({ line, kind }) {
  const { tone, sign } = KINDS[kind];
  return html`<i class="line-mark ${tone}" style=${{ "--number": line }} aria-hidden="true">${sign}</i>`;
}

function Problem({ kind, line, field, message, onSelect }) {
  const { tone, sign } = KINDS[kind];
  return html`
    <li class=${tone}>
      <b role="img" aria-label=${kind}>${sign}</b>
      ${line && html`<button class="quiet" onClick=${() => onSelect(line)}>Line ${line}</button>`}
      <span>${field && html`<code>${field}</code> `}<${Prose} text=${message} /></span>
    </li>
  `;
}

function keepIndentation(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  const { value, selectionStart } = event.target;
  const [indentation] = value.slice(0, selectionStart).split("\n").at(-1).match(/^ */);
  // No other way of inserting keeps the history for undo.
  if (indentation && document.execCommand("insertText", false, `\n${indentation}`)) event.preventDefault();
}
