// The recommended list, as cards that slide to their new places.

import { $, el, empty } from "./dom.js";
import { score } from "./format.js";
import { nameOf, picture, title } from "./item.js";
import { model, tone } from "./model.js";

const REASONS = {
  recent: "In this history",
  related: "Related",
  predicted: "Predicted next",
  trending: "Trending now",
  popular: "Popular",
  catalog: "From the catalogue",
};
const SLIDE = { duration: 350, easing: "cubic-bezier(.2, .8, .2, 1)" };
const calm = matchMedia("(prefers-reduced-motion)");

/** Shows `entries`. `act(entry, behavior)` is called when a card's button is pressed. */
export function showList(entries, history, act) {
  const before = new Map(
    [...$("list").querySelectorAll(".card")].map((node, rank) => {
      const focus = [...node.querySelectorAll("button")].indexOf(document.activeElement);
      return [node.dataset.item, { rank, focus, box: node.getBoundingClientRect() }];
    }),
  );
  const cards = entries.map((entry, rank) => {
    const change = before.size > 0 && movement(before.get(entry.item)?.rank, rank);
    return card(entry, rank, change, reason(entry, history), act);
  });
  $("list").replaceChildren(...cards);
  if (!cards.length) $("list").append(empty("li", "No item passes these filters."));
  for (const node of cards) carryOver(node, before.get(node.dataset.item));
}

function card(entry, rank, change, why, act) {
  const buttons = model.behaviors.map((behavior) =>
    el("button", { className: tone(behavior), onclick: () => act(entry, behavior) }, behavior),
  );
  const node = el(
    "li",
    { className: "card" },
    picture(entry),
    el("span", { className: "badges" }, el("b", {}, `${rank + 1}`), change),
    title(entry),
    el(
      "small",
      {},
      el("span", {}, entry.category ?? (entry.title ? entry.item : "Score")),
      el("span", { title: "Score" }, score(entry.score)),
    ),
    why,
    el("span", { className: "actions", role: "group", ariaLabel: nameOf(entry) }, ...buttons),
  );
  node.dataset.item = entry.item;
  return node;
}

function reason(entry, history) {
  let text = REASONS[entry.reason] ?? entry.reason;
  if (entry.because && entry.because !== entry.item) {
    const cause = history.find(({ item }) => item === entry.because) ?? { item: entry.because };
    text = `${entry.reason === "related" ? "Related to" : "Because of"} ${nameOf(cause)}`;
  }
  return el("span", { className: `reason ${entry.reason}`, title: text }, text);
}

function movement(from, to) {
  if (from === undefined) return el("b", { className: "entered", title: "New in the list" }, "new");
  return from > to && el("b", { className: "rose", title: `Was number ${from + 1}` }, `▲ ${from - to}`);
}

function carryOver(node, old) {
  node.querySelectorAll("button")[old?.focus]?.focus({ preventScroll: true });
  if (calm.matches) return;
  const { x, y } = node.getBoundingClientRect();
  const start = old ? { translate: `${old.box.x - x}px ${old.box.y - y}px` } : { opacity: 0, scale: 0.94 };
  node.animate([{ ...start, offset: 0 }], SLIDE);
}
