// One object's story, as each of its controllers tells it.

import { html } from "./dom.js";
import { between, describe, fullName } from "./format.js";
import { graph } from "./graph.js";
import { badge, card, diagnosisCard } from "./parts.js";
import { queryString } from "./route.js";
import { causeList, timeline } from "./timeline.js";

export const storyView = {
  title: describe,
  request: ({ kind, namespace, name }) => `explain${queryString({ kind, namespace, name })}`,
  render: (overview, stories) => (stories ?? []).map((s) => story(s, overview.controllers ?? [])),
};

function story(s, controllers) {
  return html("article", { "data-key": [s.controller, describe(s.object)] },
    html("div.title",
      html("h1", html("span.kind", s.object.kind || "Task"), " ", fullName(s.object) || s.controller),
      s.condition && badge(s.condition),
      html("p.quiet", `controller ${s.controller}`)),
    html("div.standing",
      (s.reason || s.message) && html("p.message", s.reason && [html("b", s.reason), s.message && ": "], s.message),
      s.next.why && html("p.quiet", `It runs next ${s.next.why}`, s.next.at && ` (in ${between(s.now, s.next.at)})`, ".")),
    (s.notes ?? []).map((note) => html("p.note.message", note)),
    diagnosisCard(s.diagnoses, s.now),
    (s.children || s.dependencies) && card("Dependencies and children", graph(s, controllers)),
    s.ignored && card("Changes that woke nothing", html("div.padded", causeList(s.ignored))),
    card("Recent passes", timeline(s.passes ?? [])));
}
