// Where a service answers, and how its replicas stand.
import { post } from "../lib/api.js";
import { useLive } from "../lib/live.js";
import { Status } from "../lib/parts.js";
import { html } from "../lib/ui.js";

const ROLLOUTS = { done: ["done", "done"], under_way: ["starting", "under way"], failed: ["failed", "failed"] };

export function Service({ run }) {
  const { url, hostname, model, replicas_ready: ready, replicas_wanted: wanted, rollout } = run.service;
  const { auth } = run.run_spec.configuration;
  const addresses = useLive((signal) => post("/api/console/get_addresses", {}, { signal }), [], { once: true });
  const server = addresses.data?.api_url;
  // The page is its user's code, so it gets no hold on this one. A browser can't send it a token.
  const shown = (address) =>
    auth ? html`<code>${address}</code>` : html`<a href=${address} target="_blank" rel="noopener noreferrer">${address}</a>`;
  const [tone, words] = ROLLOUTS[rollout];
  return html`
    <section class="card" aria-label="Service">
      <header><h2>Service</h2></header>
      <dl class="body run-service">
        ${server &&
        html`
          <dt>URL</dt><dd>${shown(server + url)}</dd>
          ${hostname && html`<dt>Also at</dt><dd>${shown(Object.assign(new URL(server), { hostname }).href)}</dd>`}
          ${model && html`<dt>Model</dt><dd>${model.name}, at <code>${server + model.base_url}</code></dd>`}
        `}
        <dt>Access</dt>
        <dd>
          ${auth ? html`Requests need <code>Authorization: Bearer TOKEN</code>` : "Anyone who can reach the server"}
        </dd>
        <dt>Replicas</dt><dd>${ready} of ${wanted} ready</dd>
        <dt>Rollout</dt><dd><${Status} of=${tone} label=${words} /> <small>deployment ${run.deployment_num}</small></dd>
      </dl>
    </section>
  `;
}
