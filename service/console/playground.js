// A shopper to try things on. The history lives in this page and is sent whole with each
// request, so the service stores none of it.

import { hasKey, json } from "./api.js";
import { $, el } from "./dom.js";
import { nameOf } from "./item.js";
import { showList } from "./list.js";
import { model, now } from "./model.js";
import { showHistory, showJourney, showNextBehavior } from "./timeline.js";

const SOURCES = {
  model: ["Personalised", "green"],
  cold_start: ["No history: what is trending", "blue"],
  degraded: ["Degraded: a fallback list", "amber"],
};
const JOURNEY_STEPS = 5;
const SUGGESTED_ITEMS = 500;
const SUGGESTED_USERS = 4;

const fields = $("options").elements;
const known = new Map(); // every item that a reply has named, by id
let history = [];
let latest = 0; // the newest refresh; replies to older ones are dropped

/** Starts, or starts again on another model, keeping the shopper. */
export async function startPlayground() {
  setChoices(fields.behavior, model.behaviors);
  await refresh();
  learn((await json("recommend", { history: [], k: SUGGESTED_ITEMS })).items);
}

export function suggestUsers(users) {
  // Buttons that changed with every poll would move from under the pointer.
  if ($("recent-users").children.length) return;
  const chip = (user) => el("button", { title: "Recently active", onclick: () => load(user) }, user);
  $("recent-users").append(...users.slice(0, SUGGESTED_USERS).map(chip));
}

async function refresh() {
  const turn = ++latest;
  const events = history.map(({ item, behavior, timestamp }) => ({ item, behavior, timestamp }));
  const { k, max_per_category, ...filters } = options();
  const request = { history: events, k, max_per_category, ...filters };
  showHistory(history, remove);
  $("curl").textContent = curl(request);
  $("list").ariaBusy = true;
  const [answer, journey] = await Promise.all(
    [
      json("recommend", request),
      json("journey", { history: events, steps: JOURNEY_STEPS, ...filters }),
    ].map((reply) => reply.catch((error) => ({ problem: error.message }))),
  );
  if (turn !== latest) return;
  showJourney(journey);
  $("list-error").textContent = answer.problem ?? "";
  if (answer.problem) return; // The old list stays dimmed.
  const [label, tone] = SOURCES[answer.source];
  $("source").replaceChildren(el("span", { className: `tag ${tone}` }, label));
  showList(answer.items, history, act);
  showNextBehavior(answer.next_behavior);
  learn(answer.items);
  $("list").ariaBusy = false;
}

function options() {
  const chosen = (name, convert = String) => (fields[name].value ? convert(fields[name].value) : undefined);
  return {
    k: chosen("k", Number),
    behavior: chosen("behavior"),
    category: chosen("category", (name) => [name]),
    exclude_seen: chosen("exclude_seen"),
    max_per_category: chosen("max_per_category", Number),
  };
}

function curl(request) {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quote(new URL("recommend", location).href)}`,
    hasKey() && '-H "Authorization: Bearer $BITREC_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quote(JSON.stringify(request))}`,
  ].filter(Boolean).join(" \\\n  ");
}

function act(entry, behavior) {
  // Never before the last event, which the service would then take for the newest.
  const time = Math.max(now(), ...history.map(({ timestamp }) => Date.parse(timestamp) + 1));
  history.push({ ...entry, behavior, timestamp: new Date(time).toISOString(), tried: true });
  refresh();
}

function remove(event) {
  history = history.filter((other) => other !== event);
  refresh();
}

async function load(user) {
  try {
    become(user, (await json(`users/${encodeURIComponent(user)}`)).events);
  } catch (error) {
    $("lookup-error").textContent = error.message;
  }
}

function become(user, events) {
  history = events;
  $("user").value = user;
  $("shopper").textContent = `For ${user || "a new shopper"}`;
  $("lookup-error").textContent = "";
  learn(events);
  refresh();
}

/** Offers these items in the search box, and their categories as filters. */
function learn(entries) {
  for (const entry of entries) {
    if (!known.has(entry.item)) $("known-items").append(new Option(entry.item, nameOf(entry)));
    known.set(entry.item, entry);
  }
  const categories = new Set([...known.values()].flatMap(({ category }) => category || []));
  if (categories.size !== fields.category.length - 1) setChoices(fields.category, [...categories].sort());
  fields.category.disabled = fields.max_per_category.disabled = !categories.size;
}

/** Replaces the choices after the first, keeping the one that is chosen. */
function setChoices(select, names) {
  const choices = names.map((name) => new Option(name, name, false, name === select.value));
  select.replaceChildren(select.options[0], ...choices);
}

$("options").addEventListener("change", refresh);
$("new-shopper").addEventListener("click", () => become("", []));
$("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  load($("user").value);
});
$("add").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = $("item").value;
  const entry = known.get(text) ?? [...known.values()].find(({ title }) => title === text);
  $("add").reset();
  act(entry ?? { item: text }, model.behaviors[0]);
});
