// Calls to the service, and the key that they may need.

import { $ } from "./dom.js";

const KEY = "bitrec-admin-key";
const TIMEOUT_MS = 10_000;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** GETs `path`, or POSTs `body` to it. A failure throws an error that is fit to show. */
export async function call(path, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
  const reply = await fetch(path, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 || reply.status === 403) {
    await askForKey();
    return call(path, body);
  }
  // A proxy in front of the service may answer with something other than JSON.
  const { detail } = await reply.json().catch(() => ({}));
  const message = Array.isArray(detail) ? detail.map(({ msg }) => msg).join("; ") : detail;
  throw new Error(message ?? `The service answered ${reply.status}.`);
}

export const json = async (path, body) => (await call(path, body)).json();

function askForKey() {
  $("key-error").textContent = hasKey() ? "That is not the admin key." : "";
  $("key-dialog").showModal();
  return new Promise((resolve) => $("key-form").addEventListener("submit", resolve, { once: true }));
}

$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(KEY, $("key").value.trim());
  $("key-form").reset();
  $("key-dialog").close();
});

$("forget-key").addEventListener("click", () => {
  sessionStorage.removeItem(KEY);
  location.reload();
});
