import { counted, number } from "../lib/format.js";
import { Status } from "../lib/parts.js";
import { html } from "../lib/ui.js";

const PRICE = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: 4 });

export const price = (amount) => (amount ? PRICE.format(amount) : "No charge");

export const shownOf = ({ offers, total_offers: total }) =>
  (offers.length < total ? `The first ${number(offers.length)} of ` : "") + counted(total, "offer");

export function OfferTable({ offers }) {
  return html`
    <div class="scrolls" tabindex="0">
      <table class="offers">
        <thead>
          <tr>
            <th>Instance</th>
            <th>GPUs</th>
            ${["Cores", "Memory", "Disk"].map((heading) => html`<th class="numeric">${heading}</th>`)}
            <th>Backend</th>
            <th class="numeric">Price an hour</th>
            <th>Availability</th>
          </tr>
        </thead>
        <tbody>${offers.map(Row)}</tbody>
      </table>
    </div>
  `;
}

function Row({ backend, region, instance, instance_name: name, price: hourly, availability }) {
  const { gpus, cpus, cpu_arch: arch, memory_mib: memory, disk, spot } = instance.resources;
  const isHost = backend === "remote";
  return html`
    <tr>
      <td><b>${isHost ? name : instance.name}</b> ${spot && html`<span class="tag">spot</span>`}</td>
      <td>${cards(gpus) || html`<span class="muted">No GPU</span>`}</td>
      <td class="numeric" data-unit="cores">${arch === "arm" && html`<span class="tag">arm</span>`} ${cpus}</td>
      <td class="numeric" data-unit="memory">${size(memory)}</td>
      <td class="numeric" data-unit="disk">${disk.size_mib ? size(disk.size_mib) : "–"}</td>
      <td>
        ${isHost ? (region === "local" ? "local" : "ssh") : html`${backend} <span class="muted">${region}</span>`}
      </td>
      <td class="numeric ${hourly ? "" : "muted"}">${price(hourly)}</td>
      <td><${Status} of=${availability} label=${availability.replaceAll("_", " ")} /></td>
    </tr>
  `;
}

function cards(gpus) {
  const models = Map.groupBy(gpus, (gpu) => gpu.name + (gpu.memory_mib ? ` ${size(gpu.memory_mib)}` : ""));
  return [...models].map(([model, alike]) => `${alike.length} × ${model}`).join(", ");
}

/** Rounded down, so that asking for what is shown always fits. */
function size(mib) {
  const gib = mib / 1024;
  return `${gib >= 10 ? Math.floor(gib) : Math.floor(gib * 10) / 10}GB`;
}
