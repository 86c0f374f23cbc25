// What most pages are made of.
import { ago, hueOf, moment } from "./format.js";
import { useTick } from "./live.js";
import { html, useEffect } from "./ui.js";

const TONES = {
  good: ["running", "ready", "idle", "available"],
  done: ["done"],
  waiting: ["submitted", "pending", "retrying", "provisioning", "pulling", "starting", "busy"],
  leaving: ["terminating", "draining"],
  bad: ["failed", "lost", "unfit"],
};
const GLYPHS = { good: "●", done: "✓", waiting: "◔", leaving: "↓", bad: "✕", plain: "■" };

export function Page({ title, above, actions, children }) {
  useEffect(() => void (document.title = `${title} · Moorage`), [title]);
  return html`
    <header class="page-head">
      <div>${above}<h1>${title}</h1></div>
      ${actions && html`<div class="actions">${actions}</div>`}
    </header>
    ${children}
  `;
}

/** `children` is a function of the data of a `useLive`, and is called once there is some. */
export function Loaded({ result: { data, error }, children }) {
  if (data !== undefined) return children(data);
  if (!error) return html`<p class="state loading" role="status">Loading…</p>`;
  const step = error.isOutage
    ? "This page tries again by itself. To check the server: `moorage server status`"
    : "Check the page's address, or choose another page.";
  return html`
    <div class="state" role="alert">
      <h2><${Prose} text=${error.message} /></h2>
      <p><${Prose} text=${step} /></p>
    </div>
  `;
}

/** `children` say what to do about it. */
export function Empty({ title, children }) {
  return html`<div class="state"><h2>${title}</h2><p>${children}</p></div>`;
}

/** A sentence of the server's, in which backticks mark code. */
export function Prose({ text }) {
  return text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
}

/** The answer of `why`, or a plan's decision. */
export function Reasons({ summary, details, next_step: step }) {
  return html`
    <div class="reasons">
      <p class="summary"><${Prose} text=${summary} /></p>
      ${details.length > 0 &&
      html`<ul>${details.map((line) => html`<li><${Prose} text=${line} /></li>`)}</ul>`}
      ${step && html`<p class="step"><${Prose} text=${step} /></p>`}
    </div>
  `;
}

export function Status({ of: status, label = status }) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(status)) ?? "plain";
  return html`<span class="status ${tone}"><span aria-hidden="true">${GLYPHS[tone]}</span>${label}</span>`;
}

export function User({ name }) {
  return html`<span class="user ${hueOf(name)}"><span aria-hidden="true">${name[0]}</span>${name}</span>`;
}

export function Ago({ time }) {
  useTick(5000);
  return html`<time datetime=${time} title=${moment(time)}>${ago(time)}</time>`;
}

export function Stat({ label, value, note }) {
  return html`<div class="stat"><dt>${label}</dt><dd>${value} ${note && html`<small>${note}</small>`}</dd></div>`;
}
