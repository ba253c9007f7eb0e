// A small line chart of the last few minutes.

import { el, svg } from "./dom.js";
import { short } from "./format.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [600, 200, 40, 10, 176];
const MIN_SECONDS = 20;

/** Draws `points`, oldest first. `lines` maps the field of each line to its colour's class. */
export function chart(points, lines) {
  const values = points.flatMap((point) => Object.keys(lines).map((name) => point[name] || 0));
  const ceiling = roundUp(Math.max(1, ...values));
  const newest = points.at(-1);
  const span = Math.max(MIN_SECONDS, newest ? newest.time - points[0].time : 0);
  const x = (age) => WIDTH - (age / span) * (WIDTH - LEFT);
  const y = (value) => BOTTOM - (value / ceiling) * (BOTTOM - TOP);

  const grid = [0, ceiling / 2, ceiling].flatMap((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ]);
  const axis = [
    svg("text", { x: LEFT, y: HEIGHT - 4 }, `${Math.round(span)} s ago`),
    svg("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  ];
  const paths = Object.entries(lines).map(([name, tone]) => {
    // A line breaks where nothing was measured, and a lone point shows as a dot.
    const moves = points.map((point, index) => {
      if (!Number.isFinite(point[name])) return "";
      const joined = Number.isFinite(points[index - 1]?.[name]);
      return `${joined ? "L" : "M"}${x(newest.time - point.time)} ${y(point[name])}h0`;
    });
    return svg("path", { class: tone, d: moves.join("") });
  });
  const legend = Object.entries(lines).map(([name, tone]) =>
    el("span", { className: `tag ${tone}` }, `${name} ${short(newest?.[name])}`),
  );
  return el(
    "figure",
    { className: "chart" },
    el("figcaption", { className: "chips" }, ...legend),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": true }, ...grid, ...axis, ...paths),
  );
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}
