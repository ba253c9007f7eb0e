// The shopper's past and predicted future.

import { $, el, empty, meter } from "./dom.js";
import { ago, percent } from "./format.js";
import { nameOf, picture, title } from "./item.js";
import { now, tone } from "./model.js";

export function showHistory(history, remove) {
  const rows = history.map((event) => {
    const ariaLabel = `Leave out ${event.behavior} of ${nameOf(event)}`;
    const button = el("button", { className: "remove", ariaLabel, onclick: () => remove(event) }, "×");
    return row(event, event.tried ? "tried here" : ago(event.timestamp, now()), button);
  });
  $("history").replaceChildren(...rows.reverse());
  if (!rows.length) $("history").append(empty("li", "Nothing yet. Press a button on any item."));
  $("history-count").textContent = rows.length ? `${rows.length}, newest first` : "";
}

/** Shows the predicted steps, or `problem` if there are none. */
export function showJourney({ steps = [], problem = "No step passes these filters." }) {
  $("journey").replaceChildren(...steps.map((step, index) => row(step, `step ${index + 1}`)));
  if (!steps.length) $("journey").append(empty("li", problem));
}

export function showNextBehavior(chances) {
  const meters = Object.entries(chances).map(([name, chance]) =>
    meter(name, chance, percent(chance), tone(name)),
  );
  $("next-behavior").replaceChildren(...meters);
  if (!meters.length) $("next-behavior").append(empty("p", "No prediction for this list."));
}

function row(event, note, button) {
  const tag = el("span", { className: `tag ${tone(event.behavior)}` }, event.behavior);
  return el("li", {}, picture(event), el("div", {}, title(event), el("small", {}, tag, note)), button);
}
