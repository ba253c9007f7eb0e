// The live model and its traffic. The service gives running totals; rates are their differences.

import { chart } from "./chart.js";
import { $, el, meter } from "./dom.js";
import { count, date, percent, short } from "./format.js";

const WINDOW_SECONDS = 300;
const SOURCES = [
  ["model", "Personalised", "green"],
  ["cold_start", "Cold start", "blue"],
  ["degraded", "Degraded", "amber"],
];

let previous;
let points = [];

export function showService({ model, traffic, outcomes }) {
  record(traffic);
  const milliseconds = (share) => (traffic.requests ? `${short(quantile(traffic.latency, share))} ms` : "–");
  facts($("totals"), {
    Requests: count(traffic.requests),
    Events: count(traffic.events),
    "Median latency": milliseconds(0.5),
    "99th percentile": milliseconds(0.99),
    "Click rate, last hour": percent(outcomes?.clicked / outcomes?.served),
    "Purchase rate, last hour": percent(outcomes?.purchased / outcomes?.served),
  });
  $("traffic-chart").replaceChildren(chart(points, { requests: "violet", events: "green", errors: "red" }));
  $("latency-chart").replaceChildren(chart(points, { p50: "violet", p99: "amber" }));
  facts($("model"), {
    Name: model.name,
    Architecture: model.arch,
    Device: model.device,
    Items: count(model.items),
    Behaviours: model.behaviors.join(", "),
    "Reads up to": `${model.max_len} events`,
    Trained: date(model.created),
    "On events until": date(model.cutoff),
  });
  const lists = Object.values(traffic.lists).reduce((sum, value) => sum + value, 0);
  $("sources").replaceChildren(
    ...SOURCES.map(([name, label, tone]) =>
      meter(label, traffic.lists[name] / lists || 0, count(traffic.lists[name]), tone),
    ),
  );
  facts($("outcomes"), {
    "Lists served": count(outcomes?.served),
    "Led to a click": count(outcomes?.clicked),
    "Led to a purchase": count(outcomes?.purchased),
  });
}

function record(traffic) {
  // Totals fall when the service restarts, and no rate spans that.
  if (previous && traffic.time > previous.time && traffic.requests >= previous.requests) {
    const rate = (name) => (traffic[name] - previous[name]) / (traffic.time - previous.time);
    const buckets = traffic.latency.map(([bound, total], index) => [
      bound,
      total - (previous.latency[index]?.[1] ?? 0),
    ]);
    points.push({
      time: traffic.time,
      requests: rate("requests"),
      events: rate("events"),
      errors: rate("errors"),
      p50: quantile(buckets, 0.5),
      p99: quantile(buckets, 0.99),
    });
  }
  previous = traffic;
  points = points.filter(({ time }) => traffic.time - time <= WINDOW_SECONDS);
}

/** Interpolates in a histogram of [upper bound, cumulative count]; NaN if it is empty. */
export function quantile(buckets, share) {
  const rank = share * buckets.at(-1)?.[1];
  if (!rank) return NaN;
  const index = buckets.findIndex(([, total]) => total >= rank);
  const [[low, below], [high, total]] = [buckets[index - 1] ?? [0, 0], buckets[index]];
  return low + (((high ?? low) - low) * (rank - below)) / (total - below);
}

/** Fills a description list, leaving unchanged text alone so that it can be selected. */
function facts(list, values) {
  Object.entries(values).forEach(([name, value], index) => {
    const row = list.children[index] ?? list.appendChild(el("div", {}, el("dt", {}, name), el("dd", {})));
    if (row.lastChild.textContent !== value) row.lastChild.textContent = value;
  });
}
