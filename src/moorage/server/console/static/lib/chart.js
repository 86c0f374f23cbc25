// Values over time, as lines, in the theme's colours.
import uPlot from "../vendor/uplot.js";
import { moment } from "./format.js";
import { html, useEffect, useRef, useState } from "./ui.js";

const DASHES = [[], [6, 3], [2, 3], [8, 3, 2, 3], [12, 2], [1, 5], [4, 6], [6, 2, 1, 2, 1, 2]];
const HEIGHT = 150;
const LEAST_SECONDS = 60;
const FONT = "11px Inter, system-ui, sans-serif";

/**
 * `times` are seconds since 1970, within a day. Each of `series` is `{ label, values }`. The axis
 * reaches at least `ceiling`, and `steps` are the gaps that its marks may have. The legend has the
 * values under the pointer or the arrow keys, or else the last.
 */
export function Chart({ title, times, series, format, ceiling, steps }) {
  const [figure, plot] = [useRef(), useRef()];
  const [pointed, setPointed] = useState(null);
  const index = Math.min(pointed ?? Infinity, times.length - 1);
  const data = [times, ...series.map((each) => each.values)];

  useEffect(() => {
    const area = figure.current.querySelector(".plot");
    const chart = new uPlot(optionsOf(figure.current, { format, ceiling, steps }, setPointed), data, area);
    const resizes = new ResizeObserver(() => chart.setSize({ width: area.clientWidth, height: HEIGHT }));
    resizes.observe(area);
    plot.current = chart;
    return () => (resizes.disconnect(), chart.destroy());
  }, [series.length, ceiling]);
  useEffect(() => plot.current.setData(data), [times, series]);

  function step({ key }) {
    const time = times[index + { ArrowLeft: -1, ArrowRight: 1 }[key]];
    if (time) plot.current.setCursor({ left: plot.current.valToPos(time, "x"), top: 0 });
  }

  // A canvas has no styles, so a change of theme is noticed by the transition of its figure's colour.
  return html`
    <figure class="chart" ref=${figure} aria-label=${title} onTransitionEnd=${() => plot.current.redraw()}>
      <figcaption><h3>${title}</h3><small>${moment(times[index] * 1000)}</small></figcaption>
      <div class="plot" tabindex="0" role="img" aria-label="Arrow keys step through time" onKeyDown=${step}></div>
      <ul>
        ${series.map(
          ({ label, values }, num) => html`
            <li class="hue-${num % 8}">
              <svg viewBox="0 0 18 8" aria-hidden="true">
                <path d="M0 4H18" stroke-width="2" stroke-dasharray=${dashOf(num).join()} />
              </svg>
              ${label} <b>${values[index] === null ? "–" : format(values[index])}</b>
            </li>
          `,
        )}
      </ul>
    </figure>
  `;
}

const clockTimesOf = (_chart, marks, _axis, _space, step) =>
  marks.map((mark) => new Date(mark * 1000).toLocaleTimeString([], { timeStyle: step < 60 ? "medium" : "short" }));

const dashOf = (num) => DASHES[num % DASHES.length];

function optionsOf(figure, { format, ceiling, steps }, onPoint) {
  const styled = (element, property) => () => getComputedStyle(element)[property];
  const colours = [...figure.querySelectorAll("li svg")].map((key) => styled(key, "stroke"));
  const axis = { stroke: styled(figure.querySelector("small"), "color"), font: FONT, ticks: { show: false } };
  const line = (stroke, num) => ({ stroke, width: 1.5, dash: dashOf(num), points: { space: 40, fill: stroke } });
  return {
    width: figure.querySelector(".plot").clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx)] },
    scales: {
      x: { range: ({ data: [times] }) => [times[0], Math.max(times.at(-1), times[0] + LEAST_SECONDS)] },
      y: { range: (_chart, _least, most) => [0, Math.max(ceiling, most) || 1] },
    },
    axes: [
      { ...axis, size: 22, space: 80, grid: { show: false }, values: clockTimesOf },
      {
        ...axis,
        size: 54,
        space: 28,
        ...(steps && { incrs: steps }),
        grid: { stroke: styled(figure, "borderColor"), width: 1 },
        values: (_, marks) => marks.map((mark) => format(mark)),
      },
    ],
    series: [{}, ...colours.map(line)],
  };
}
