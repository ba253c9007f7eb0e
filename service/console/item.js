// How an item looks: its name, its link and its picture.

import { el, svg } from "./dom.js";

const SHAPES = [
  "M-5-5H5A10 10 0 0 1-5 5Z",
  "M-5-5H5A10 10 0 0 1-5 5Z",
  "M-5 0A5 5 0 0 0 5 0A5 5 0 0 0-5 0",
  "M-5-5A5 5 0 0 0 5-5ZM-5 0A5 5 0 0 0 5 0Z",
  "M-5-5H5L-5 5Z",
  "M-5 5A10 10 0 0 1 5-5A10 10 0 0 1-5 5",
];
const [COLUMNS, ROWS] = [6, 2];
const HUES = [280, 170, 20, 235, 330, 55, 140, 200, 305, 0, 258, 38]; // neighbours differ most
const categories = new Map(); // each one's place in HUES, in the order in which they appear

export const nameOf = (entry) => entry.title || entry.item;

/** The item's name, as a link if the catalogue gives it a web address. */
export function title(entry) {
  const text = nameOf(entry);
  const link = isWeb(entry.url) && { href: entry.url, target: "_blank", rel: "noopener noreferrer" };
  return el(link ? "a" : "span", { className: "name", title: text, dir: "auto", ...link }, text);
}

/** The catalogue's image, over a pattern that stands in where there is none. */
export function picture(entry) {
  const onerror = ({ target }) => target.remove();
  const image = isWeb(entry.image) && el("img", { src: entry.image, alt: "", loading: "lazy", onerror });
  return el("span", { className: "picture" }, pattern(entry), image);
}

const isWeb = (address) => /^https?:\/\//i.test(address ?? "");

// The category picks the colour and the id the shapes, so an item is recognised in every panel.
function pattern({ item, category }) {
  const pick = picker(item);
  if (!categories.has(category)) categories.set(category, categories.size % HUES.length);
  const hue = HUES[category ? categories.get(category) : pick(HUES.length)] + pick(14);
  const shades = ["93% .035", "85% .075", "72% .12", "60% .14"];
  const shade = (index) => `oklch(${shades[index]} ${hue - 4 * index})`;
  const tiles = Array.from({ length: COLUMNS * ROWS }, (_, cell) => {
    const [x, y, ground] = [10 * (cell % COLUMNS) + 5, 10 * Math.floor(cell / COLUMNS) + 5, pick(2)];
    return svg(
      "g",
      { transform: `translate(${x} ${y}) rotate(${90 * pick(4)})` },
      svg("path", { d: "M-5-5H5V5H-5Z", fill: shade(ground), "shape-rendering": "crispEdges" }),
      svg("path", { d: SHAPES[pick(SHAPES.length)], fill: shade(ground + 1 + pick(2)) }),
    );
  });
  const viewBox = `0 0 ${10 * COLUMNS} ${10 * ROWS}`;
  return svg("svg", { viewBox, preserveAspectRatio: "xMidYMid slice", "aria-hidden": true }, ...tiles);
}

/** Picks whole numbers below a bound, always the same ones for the same text. */
function picker(text) {
  let state = 0;
  const mix = (value) => (state = Math.imul(state ^ (state >>> 15) ^ value, 0x9e3779b1) >>> 0);
  for (const letter of text) mix(letter.codePointAt(0));
  return (bound) => Math.floor((mix(1) / 2 ** 32) * bound);
}
