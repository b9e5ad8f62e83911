// Keeps the current view in step with the address and with the operator.

import { html, update, visible } from "./dom.js";
import { clock } from "./format.js";
import { objectsView } from "./objects.js";
import { overviewView } from "./overview.js";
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
let shown; // the overview and the view that are on the screen
let failure; // why the last refresh got no answer
let wantsSearch = false;

// A Refusal is the operator's own answer that a request makes no sense.
class Refusal extends Error {}

async function get(path, signal) {
  const response = await fetch(`api/v1/${path}`, { signal });
  if (response.ok) return response.json();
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
  if (!failure) show(view, params, overview.value, data);
  showStanding();
}

function show(view, params, overview, data) {
  const title = view.title(params);
  const arrived = shown && shown.title !== title;
  shown = { overview, title };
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
  if (arrived) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  if (wantsSearch) main.querySelector("input")?.focus();
  wantsSearch = false;
}

function showStanding() {
  const state = failure ? "Unreachable" : paused ? "Paused" : "Live";
  document.body.dataset.state = state;
  update(byId("pulse"), state);
  update(byId("banners"), [
    failure && html("p.banner", { "data-key": "unreachable", "data-tone": "failed" },
      html("b", "The operator cannot be reached"), ` (${failure.message}). `,
      shown && `Below is what it said at ${clock(shown.overview.now)}. `,
      "Check that it runs, and ", html("code", "kubectl port-forward"), " too if you use it. ", !paused && "This page keeps trying."),
    shown?.overview.dryRun && html("p.banner", { "data-key": "dry", "data-tone": "dry run" },
      html("b", "Dry run."), " This operator persists nothing. Its writes are what it would change."),
  ]);
}

addEventListener("hashchange", () => refreshIn(0));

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
  history.replaceState(null, "", objectsLink(Object.fromEntries(new FormData(event.target.form))));
  refreshIn(typingPause);
});

main.addEventListener("submit", (event) => event.preventDefault());

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  event.preventDefault();
  const search = main.querySelector("input");
  if (search) return search.focus();
  wantsSearch = true;
  location.hash = objectsLink({});
});

refresh();
