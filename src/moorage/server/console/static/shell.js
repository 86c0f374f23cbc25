// What surrounds every page, and which page a URL is.
import { keepToken, post } from "./lib/api.js";
import { hueOf } from "./lib/format.js";
import { outage, useLive, useWatch } from "./lib/live.js";
import { Empty, Loaded, User } from "./lib/parts.js";
import { address, go, pathTo } from "./lib/router.js";
import { html, useEffect, useErrorBoundary } from "./lib/ui.js";
import { ThemeSwitch } from "./theme.js";

const SECTIONS = { "": "Capacity", runs: "Runs", offers: "Offers", usage: "Usage", events: "Events" };
/** By the path within a project, where `*` is a name. Each is loaded when it is first shown. */
const PAGES = {
  "": "./capacity/page.js",
  runs: "./runs/list.js",
  "runs/*": "./runs/page.js",
  new: "./new-run/page.js",
  offers: "./offers/page.js",
  usage: "./usage/page.js",
  events: "./events/page.js",
};

export function Shell() {
  const [, , project, section = "", name] = address.use().pathname.split("/");
  const account = useLive(loadAccount, [], { once: true });
  useWatch(project);
  const { user, projects } = account.data ?? {};
  useEffect(() => {
    if (!project && projects?.length) go(pathTo(projects[0]), { replace: true });
  }, [project, projects]);

  return html`
    <a class="skip" href="#content">Skip to the page</a>
    <header class="bar">
      <a class="brand" href=${project ? pathTo(project) : "/"}><img src="/static/logo.svg" alt="" />Moorage</a>
      ${project && html`<${Navigation} ...${{ project, projects, section }} />`}
      <details class="account">
        <summary aria-label="Account">${user && html`<${User} name=${user.username} />`}</summary>
        <div class="card">
          <${ThemeSwitch} />
          <button class="quiet" onClick=${() => keepToken(null)}>Sign out</button>
        </div>
      </details>
    </header>
    <main id="content" tabindex="-1">
      ${project && account.data
        ? html`<${ProjectPage} key=${project} ...${{ project, section, name, user }} />`
        : html`<${Loaded} result=${account}>${() => !project && !projects.length && html`<${NoProject} />`}<//>`}
    </main>
  `;
}

async function loadAccount(signal) {
  const [user, projects] = await Promise.all([
    post("/api/users/get_my_user", {}, { signal }),
    post("/api/projects/list", { include_not_joined: false }, { signal }),
  ]);
  projects.flatMap((each) => each.members).forEach((member) => hueOf(member.user.username));
  return { user, projects: projects.map((each) => each.project_name).sort() };
}

function Navigation({ project, projects = [], section }) {
  const choose = (event) => go(pathTo(event.target.value, ...(section ? [section] : [])));
  return html`
    <select aria-label="Project" value=${project} onChange=${choose}>
      ${[...new Set([...projects, project])].map((name) => html`<option value=${name}>${name}</option>`)}
    </select>
    <nav aria-label="Pages">
      ${Object.entries(SECTIONS).map(
        ([path, title]) => html`
          <a href=${path ? pathTo(project, path) : pathTo(project)} aria-current=${path === section && "page"}>
            ${title}
          </a>
        `,
      )}
    </nav>
    <a class="button primary" href=${pathTo(project, "new")}>New run</a>
  `;
}

function ProjectPage({ project, section, name, user }) {
  const fault = outage.use();
  const pattern = name ? `${section}/*` : section;
  return html`
    ${fault &&
    html`<p class="notice bad banner" role="alert">
      <strong>Not updating.</strong> ${fault} This page keeps trying, and jobs don't depend on it.
    </p>`}
    ${Object.hasOwn(PAGES, pattern)
      ? html`<${Lazy} key=${`${section}/${name}`} module=${PAGES[pattern]} ...${{ project, name, user }} />`
      : html`<${Empty} title="There is no such page.">Choose one above.<//>`}
  `;
}

function Lazy({ module, ...props }) {
  const [crash] = useErrorBoundary((error) => console.error(error));
  const result = useLive(() => import(module), [module], { once: true });
  if (crash || result.error) {
    return html`<${Empty} title="This page could not be shown.">Reload it, once the server is up.<//>`;
  }
  return html`<${Loaded} result=${result}>${({ default: View }) => html`<${View} ...${props} />`}<//>`;
}

function NoProject() {
  return html`
    <${Empty} title="You are in no project yet.">
      Ask a project's admin to add you, with <code>moorage member add</code>.
    <//>
  `;
}
