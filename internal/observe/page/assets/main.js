// Keeps the current view in step with the address and with the operator.

import { html, update, visible } from "./dom.js";
import { clock } from "./format.js";
import { objectsView } from "./objects.js";
import { overviewView } from "./overview.js";
import { arrive, leave } from "./place.js";
import { currentRoute, objectsLink } from "./route.js";
import { storyView } from "./story.js";

const refreshEvery = 2000;
const patience = 10000;
const typingPause = 150;

const views = new Map([["objects", objectsView], ["explain", storyView]]);
const byId = (id) => document.getElementById(id);
const main = byId("view");

let timer;
let loading; // aborts the refresh under way
let paused = false;
let shown; // the overview that goes with what is on the screen
let failure; // why the last refresh got no answer
let wantsSearch = false;
let moved = false; // the address has changed since the view was drawn
let token = ""; // for a server that is not on loopback; it is stored nowhere

// A Refusal is the operator's own answer that a request makes no sense.
class Refusal extends Error {}
// A Denial says that the operator wants a token, or another one.
class Denial extends Error {}

async function get(path, signal) {
  const response = await fetch(`api/v1/${path}`, { signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response.json();
  if (response.status === 401 || (token && response.status === 403)) throw new Denial(await response.text());
  const body = await response.json().catch(() => null);
  throw body?.error ? new Refusal(body.error) : new Error(`the reply was ${response.status} ${response.statusText}`);
}

function stopRefreshing() {
  clearTimeout(timer);
  loading?.abort();
}

function refreshIn(delay) {
  stopRefreshing();
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  const { signal: superseded } = (loading = new AbortController());
  const signal = AbortSignal.any([superseded, AbortSignal.timeout(patience)]);
  const { view: name, params } = currentRoute();
  const view = views.get(name) ?? overviewView;
  const [overview, data] = await Promise.allSettled([get("overview", signal), view.request && get(view.request(params), signal)]);
  if (superseded.aborted) return;
  if (!paused && !document.hidden) refreshIn(refreshEvery);

  failure = overview.reason ?? (data.reason instanceof Refusal ? null : data.reason);
  if (failure instanceof Denial) askForToken();
  if (!failure) show(view, params, overview.value, data);
  showStanding();
}

function askForToken() {
  shown = null;
  update(main, [
    html("div.title", html("h1", "This operator needs a token")),
    html("p.note.message", "Give one whose user may get the non-resource URL /debug/settle, such as from ", html("code", "kubectl create token"), "."),
    html("form.filters.token",
      html("label.grow", "Bearer token", html("input", { type: "password", name: "token", autocomplete: "off" })),
      html("button", { type: "submit" }, "Use it")),
    token && html("p.message.error", { role: "alert" }, failure.message),
  ].filter(Boolean));
}

function show(view, params, overview, data) {
  const title = view.title(params);
  const arrived = moved;
  moved = false;
  shown = overview;
  if (arrived) main.replaceChildren();
  update(main, data.reason
    ? [html("div.title", html("h1", title)), html("p.note.message", data.reason.message)]
    : view.render(overview, data.value, params));
  for (const field of main.querySelectorAll("form [name]")) {
    const value = params[field.name] ?? "";
    if (field.value !== value) field.value = value;
  }

  document.title = visible(`${title} · ${overview.name}`);
  update(byId("operator"), overview.name);
  byId("to-overview").ariaCurrent = view === overviewView ? "page" : null;
  byId("to-objects").ariaCurrent = view === objectsView ? "page" : null;
  if (arrived) arrive(main);
  if (wantsSearch) main.querySelector("input")?.focus();
  wantsSearch = false;
}

function showStanding() {
  const denied = failure instanceof Denial;
  const state = denied ? "Locked" : failure ? "Unreachable" : shown?.stale ? "Stale" : paused ? "Paused" : "Live";
  document.body.dataset.state = state;
  update(byId("pulse"), state);
  update(byId("banners"), [
    failure && !denied && html("p.banner", { "data-key": "unreachable", "data-tone": "failed" },
      html("b", "The operator cannot be reached"), ` (${failure.message}). `,
      shown && `Below is what it said at ${clock(shown.now)}. `,
      "Check that it runs, and ", html("code", "kubectl port-forward"), " too if you use it. ", !paused && "This page keeps trying."),
    shown?.stale && html("p.banner", { "data-key": "stale", "data-tone": "Blocked" },
      html("b", "What is below may be out of date."), " ", shown.stale),
    shown?.dryRun && html("p.banner", { "data-key": "dry", "data-tone": "dry run" },
      html("b", "Dry run."), " This operator persists nothing. Its writes are what it would change."),
  ]);
}

addEventListener("hashchange", () => {
  leave();
  moved = true;
  refreshIn(0);
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !paused) refreshIn(0);
});

byId("pause").addEventListener("click", (event) => {
  paused = !paused;
  update(event.currentTarget, paused ? "Resume" : "Pause");
  if (!paused) return refreshIn(0);
  stopRefreshing();
  showStanding();
});

main.addEventListener("input", (event) => {
  if (event.target.name === "token") return;
  history.replaceState(history.state, "", objectsLink(Object.fromEntries(new FormData(event.target.form))));
  refreshIn(typingPause);
});

main.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!event.target.elements.token) return;
  token = event.target.elements.token.value.replace(/[^!-~]/g, ""); // a header can hold no other characters
  refreshIn(0);
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  event.preventDefault();
  const search = main.querySelector("input");
  if (search) return search.focus();
  wantsSearch = true;
  location.hash = objectsLink({});
});

refresh();
