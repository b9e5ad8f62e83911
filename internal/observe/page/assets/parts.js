// The pieces that several views share.

import { html } from "./dom.js";
import { between, count, describe } from "./format.js";
import { storyLink } from "./route.js";

export const conditions = ["Ready", "Progressing", "Blocked", "Stalled", "Degraded", "Skipped"];

// The style sheet gives each condition and result its colour.
export const badge = (word) => html("span.badge", { "data-tone": word }, word);

export const more = (n, tag = "li") => n > 0 && html(`${tag}.quiet`, `and ${count(n)} more`);

export const card = (title, ...content) => html("section.card", { "data-key": title }, html("h2", title), content);

// table takes its headings as text, with a leading ">" for a column of numbers.
export function table(headings, rows) {
  const heading = (text) => html(text.startsWith(">") ? "th.number" : "th", { scope: "col" }, text.replace(">", ""));
  return html("div.scroll", html("table", html("thead", html("tr", headings.map(heading))), html("tbody", rows)));
}

export function diagnosisCard(diagnoses, now) {
  return diagnoses?.length > 0 && card("Diagnoses", html("ul.diagnoses", diagnoses.map((d) => diagnosis(d, now))));
}

function diagnosis(d, now) {
  const name = describe(d.object) || d.controller;
  const wholeController = d.object.kind && !d.object.name;
  return html("li", { "data-key": [d.controller, d.problem, name] },
    html("p.headline",
      html("strong", d.problem),
      wholeController ? html("span", name) : html("a", { href: storyLink(d.controller, d.object) }, name),
      html("span.quiet", `${d.controller}, for ${between(d.since, now)}`)),
    html("p.message", d.message),
    html("p.message", html("b", "Fix: "), d.fix));
}
