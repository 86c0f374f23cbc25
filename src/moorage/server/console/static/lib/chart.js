// Values over time, as lines or stacked bars, in the theme's colours.
import uPlot from "../vendor/uplot.js";
import { moment, number } from "./format.js";
import { html, useEffect, useRef, useState } from "./ui.js";

const DASHES = [[], [6, 3], [2, 3], [8, 3, 2, 3]];
const FONT = "11px Inter, system-ui, sans-serif";

/**
 * `times` are seconds since 1970, rising. Each of `series` is `{ label, values, hue }`, where `hue`
 * is a class such as `hueOf` gives. The axis reaches at least `ceiling`, and `steps` are the gaps
 * that its marks may have. The legend has the values under the pointer or the arrow keys, or the last.
 */
export function Chart({ title, times, series, format = number, formatTime = timeOf, ...look }) {
  const [figure, plot] = [useRef(), useRef()];
  const [pointed, setPointed] = useState(null);
  const index = Math.min(pointed ?? Infinity, times.length - 1);
  const data = [times, ...(look.bars ? stacked(series) : series.map((each) => each.values))];

  useEffect(() => {
    const area = figure.current.querySelector(".plot");
    const chart = new uPlot(optionsOf(figure.current, { ...look, format }, setPointed), data, area);
    const resizes = new ResizeObserver(() => chart.setSize({ width: area.clientWidth, height: chart.height }));
    resizes.observe(area);
    plot.current = chart;
    return () => (resizes.disconnect(), chart.destroy());
  }, [JSON.stringify([series.map((each) => each.label), look])]);
  useEffect(() => plot.current.setData(data), [times, series]);

  function step({ key }) {
    const time = times[index + { ArrowLeft: -1, ArrowRight: 1 }[key]];
    if (time) plot.current.setCursor({ left: plot.current.valToPos(time, "x"), top: 0 });
  }

  // A canvas has no styles, so a change of theme is noticed by the transition of its figure's colour.
  return html`
    <figure class="chart" ref=${figure} aria-label=${title} onTransitionEnd=${() => plot.current.redraw()}>
      <figcaption><h3>${title}</h3><small>${index >= 0 && formatTime(times[index])}</small></figcaption>
      <div class="plot" tabindex="0" role="img" aria-label="Arrow keys step through time" onKeyDown=${step}></div>
      <ul>
        ${series.map(
          ({ label, values, hue }, num) => html`
            <li class=${hue ?? `hue-${num % 8}`}>
              <svg viewBox="0 0 18 8" aria-hidden="true">
                <path d="M0 4H18" stroke-width=${look.bars ? 8 : 2} stroke-dasharray=${!look.bars && dashOf(num)} />
              </svg>
              ${label} <b>${(values[index] ?? null) === null ? "–" : format(values[index])}</b>
            </li>
          `,
        )}
      </ul>
    </figure>
  `;
}

const timeOf = (seconds) => moment(seconds * 1000);
const dashOf = (num) => DASHES[num % DASHES.length];

/** Running totals, the tallest first, so that each bar is drawn over the one above it. */
function stacked(series) {
  let totals = [];
  return series.map(({ values }) => (totals = values.map((value, at) => value + (totals[at] ?? 0)))).reverse();
}

function optionsOf(figure, { bars, ceiling = 0, steps, height = 150, format }, onPoint) {
  const styled = (element, property) => () => getComputedStyle(element)[property];
  const colours = [...figure.querySelectorAll("li svg")].map((key) => styled(key, "stroke"));
  const axis = { stroke: styled(figure.querySelector("small"), "color"), font: FONT, ticks: { show: false } };
  const line = (stroke, num) => ({ stroke, width: 1.5, dash: dashOf(num), points: { space: 40, fill: stroke } });
  const bar = (fill) => ({ fill, width: 0, paths: uPlot.paths.bars({ size: [0.75] }), points: { show: false } });
  const margin = ({ data: [times] }) => (bars || times.length < 2 ? (times[1] - times[0] || 60) / 2 : 0);
  return {
    width: figure.querySelector(".plot").clientWidth,
    height,
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx)] },
    scales: {
      x: { range: (chart) => [chart.data[0][0] - margin(chart), chart.data[0].at(-1) + margin(chart)] },
      y: { range: (_chart, _least, most) => [0, Math.max(ceiling, most) || 1] },
    },
    axes: [
      { ...axis, size: 36, space: 70, grid: { show: false } },
      {
        ...axis,
        size: 54,
        space: 28,
        ...(steps && { incrs: steps }),
        grid: { stroke: styled(figure, "borderColor"), width: 1 },
        values: (_, marks) => marks.map((mark) => format(mark)),
      },
    ],
    series: [{}, ...(bars ? colours.reverse().map(bar) : colours.map(line))],
  };
}
