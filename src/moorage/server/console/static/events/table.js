import { moment } from "../lib/format.js";
import { Prose, User } from "../lib/parts.js";
import { pathTo } from "../lib/router.js";
import { html } from "../lib/ui.js";

const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export function EventTable({ project, events }) {
  const days = Map.groupBy(events, (event) => DAY.format(new Date(event.recorded_at)));
  return html`
    <table class="events">
      <thead>
        <tr><th>Time</th><th>About</th><th>What happened</th><th>Done by</th></tr>
      </thead>
      ${[...days].map(
        ([day, ofThatDay]) => html`
          <tbody key=${day}>
            <tr class="day"><th colspan="4" scope="rowgroup">${day}</th></tr>
            ${ofThatDay.map((event) => html`<${Row} key=${event.id} ...${{ project, event }} />`)}
          </tbody>
        `,
      )}
    </table>
  `;
}

function Row({ project, event: { recorded_at: time, targets: [target], message, actor_user: actor } }) {
  const link = linkTo(project, target);
  const name = link ? html`<a href=${link}>${target.name}</a>` : target.name;
  return html`
    <tr>
      <td><time datetime=${time} title=${moment(time)}>${TIME.format(new Date(time))}</time></td>
      <td><span class="kind">${target.type}</span> ${name}</td>
      <td><${Prose} text=${message} /></td>
      <td>${actor && html`<${User} name=${actor} />`}</td>
    </tr>
  `;
}

function linkTo(project, { type, name }) {
  if (type === "run") return pathTo(project, "runs", name);
  if (type === "job") return pathTo(project, "runs", name.replace(/-\d+-\d+$/, ""));
  if (type === "instance") return `${pathTo(project)}?node=${encodeURIComponent(name)}`;
}
