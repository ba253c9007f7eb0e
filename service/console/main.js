// Switches pages, and polls the service's status to keep them current.

import { call, hasKey, json } from "./api.js";
import { $, el, empty } from "./dom.js";
import { count } from "./format.js";
import { follow, model } from "./model.js";
import { startPlayground, suggestUsers } from "./playground.js";
import { showService } from "./service.js";

const POLL_MS = 2000;
const PAGES = ["playground", "service", "report"];

let shown; // the model that the playground and the report were last loaded for

function showPage() {
  const current = PAGES.find((page) => location.hash === `#/${page}`) ?? PAGES[0];
  for (const page of PAGES) {
    $(page).hidden = page !== current;
    document.querySelector(`nav [href="#/${page}"]`).ariaCurrent = page === current ? "page" : null;
  }
}

async function showReport(exists) {
  // The empty sandbox lets the report run no script and reach nothing of this page.
  const content = exists
    ? el("iframe", { title: "Model report", sandbox: "", srcdoc: await (await call("console/report")).text() })
    : empty("p", "This model has no report: its log was too small to hold any events out.");
  $("report").replaceChildren(content);
}

function showLive(text, tone) {
  $("live").className = `live ${tone}`;
  if ($("live").textContent !== text) $("live").textContent = text;
}

async function poll() {
  try {
    const status = await json("console/status");
    follow(status);
    showLive(`${model.name} · ${count(model.items)} items · ${model.device}`, "green");
    $("forget-key").hidden = !hasKey();
    showService(status);
    suggestUsers(status.users);
    if (shown !== model.name) await Promise.all([startPlayground(), showReport(status.report)]);
    shown = model.name;
  } catch (error) {
    showLive(error.message, "red");
    shown = undefined;
  }
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", showPage);
showPage();
poll();
