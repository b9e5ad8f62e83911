// The timeline: an object's passes, newest first.

import { html } from "./dom.js";
import { between, clock, count, describe, duration, found, plural } from "./format.js";
import { badge, more } from "./parts.js";

const wakings = new Map([
  ["start", "The manager started, or took a Lease"],
  ["wake", "Manager.Wake was called"],
  ["recheck", "A recheck fell due"],
  ["retry", "A retry fell due"],
  ["namespace", "A namespace stopped matching the selector"],
  ["cluster", "Another cluster that it uses went down or came up"],
  ["recovered", "A kind that it could not read came back"],
]);

const relations = new Map([["child", "Its child "], ["read", "Its dependency "], ["watch", "The watched "]]);

export function timeline(passes) {
  if (!passes.length) return html("p.empty", "No pass is on record.");
  // Only the first drawing opens a pass. Those that arrive later stay shut, so as not to push the text about.
  const first = !document.querySelector(".timeline");
  return html("ol.timeline", passes.map((p, i) => pass(p, first && i === 0)));
}

function pass(p, open) {
  const causes = p.causes ?? [];
  const otherCauses = causes.length - 1 + (p.moreCauses ?? 0);
  const effective = (p.writes ?? []).filter((w) => !["skipped", "refused", "unchanged"].includes(w.result));
  const part = (name, content) => content && html("div", { "data-key": name }, html("dt", name), html("dd", content));
  return html("li", { "data-key": [p.id, p.started], "data-sticky": "", "data-tone": p.outcome },
    html("details", { open },
      html("summary",
        html("time", { datetime: p.started, title: p.started }, clock(p.started)),
        html("span.gist", causes.length ? waking(causes[0]) : `Pass ${p.id}`,
          otherCauses > 0 && html("span.quiet", ` and ${plural(otherCauses, "more cause")}`)),
        html("span.quiet", `${plural(effective.length, "write")}${p.moreWrites ? " or more" : ""} · ${duration(p.seconds)}`),
        badge(p.outcome)),
      html("dl.parts",
        part("Woken by", causes.length > 0 && causeList(causes, p.moreCauses)),
        part("Read", p.reads && html("ul", p.reads.map(read), more(p.moreReads))),
        part("Wrote", p.writes && html("ul", p.writes.map(write), more(p.moreWrites),
          p.moreSkipped > 0 && html("li.quiet", `and skipped ${count(p.moreSkipped)} more`))),
        part("Outcome", html("p.message", [p.outcome, p.reason, p.message].filter(Boolean).join(": "))),
        part("Next", p.next.why && [p.next.why, p.next.at && ` (${between(p.started, p.next.at)} later)`]))));
}

export const causeList = (causes, left) => html("ul", causes.map((c) => html("li", waking(c), diff(c))), more(left));

function waking({ why, object, event, managers, own }) {
  if (!object?.name) return [wakings.get(why) ?? why, object?.kind && `: ${object.kind}`];
  return [
    why === "self" ? "It" : [relations.get(why), html("b", describe(object))],
    ` was ${event || "changed"}`,
    managers && [" by ", html("b", managers.join(", "))],
    own && " by an earlier pass",
    !own && !managers && event === "changed" && " by an unknown writer",
  ];
}

function read(r) {
  return html("li",
    html("span.verb", r.verb), describe(r.object), r.query && [" ", html("code", r.query)],
    html("span.quiet", ` · ${found(r)}`, r.untracked && ", untracked"),
    r.error && html("p.message.error", r.error));
}

function write(w) {
  return html("li",
    html("span.verb", w.verb), describe(w.object), w.subresource && ` (${w.subresource})`,
    " ", badge(w.result), w.dryRun && [" ", badge("dry run")],
    w.error && html("p.message.error", w.error),
    diff(w));
}

function diff({ fields, moreFields }) {
  const field = ({ path, before, after }) => html("li",
    html("span.path", path), " ",
    before && html("del", before), before && after && " → ", after && html("ins", after),
    !after && html("span.quiet", before ? " removed" : "changed"));
  return fields && html("ul.diff", fields.map(field), more(moreFields));
}
