// The overview: one manager at one moment.

import { html, svg } from "./dom.js";
import { between, bytes, count, describe, duration, plural, sum } from "./format.js";
import { card, conditions, diagnosisCard, more, table } from "./parts.js";
import { objectsLink, storyLink } from "./route.js";

const maxRunning = 10;

export const overviewView = {
  title: () => "Overview",
  render(overview) {
    const controllers = overview.controllers ?? [];
    const caches = overview.caches ?? [];
    return [
      html("div.title", html("h1", "Overview"), html("p.quiet", `Running for ${between(overview.started, overview.now)}`)),
      tiles(overview, controllers, caches),
      diagnosisCard(overview.diagnoses, overview.now),
      controllerCard(controllers),
      cacheCard(caches, overview),
      runningCard(controllers), // last, since it comes and goes
    ];
  },
};

const total = (counts) => sum(Object.values(counts ?? {}));

function tiles(overview, controllers, caches) {
  const all = (of) => sum(controllers.map(of));
  const diagnoses = all((c) => total(c.diagnoses));
  const tile = (name, value, detail, tone) =>
    html("div.tile", { "data-tone": tone }, html("dt", name), html("dd.value", value), html("dd.quiet", detail));
  return html("dl.tiles",
    tile("Objects", count(all((c) => total(c.objects))), `${count(all((c) => c.objects?.Ready ?? 0))} Ready`),
    tile("Queued", count(all((c) => c.fresh + c.background)), `${count(all((c) => c.running?.length ?? 0))} running`),
    tile("Cache", bytes(sum(caches.map((c) => c.bytes))), plural(sum(caches.map((c) => c.objects)), "object")),
    tile("Diagnoses", count(diagnoses), diagnoses ? "open" : "none open", diagnoses > 0 && "Blocked"),
    tile("Lease", ...standing(overview.lease)));
}

function standing(lease) {
  if (!lease) return ["None", "no leader election"];
  const held = lease.held ?? [];
  const holder = `${lease.name}, as ${lease.identity}`;
  if (!held.length) return ["Standby", lease.waiting || holder, "Blocked"];
  if (lease.shards > 1) return [`${held.length} of ${lease.shards}`, `shards ${held.join(", ")} of ${holder}`];
  return ["Held", holder];
}

function controllerCard(controllers) {
  const row = (c) => html("tr.controller", { "data-key": c.name },
    html("td", html("a.name", { href: objectsLink({ controller: c.name }) }, c.name), html("div.quiet", c.kind || "task")),
    html("td.wide", spread(c)),
    html("td.number", `${c.running?.length ?? 0} of ${c.workers}`),
    [c.fresh, c.background, c.passes].map((n) => html("td.number", count(n))));
  return card("Controllers",
    table(["Controller", "Objects", ">Running", ">Queued changes", ">Queued background", ">Passes"], controllers.map(row)));
}

// spread shows how a controller's objects divide among the conditions.
function spread(controller) {
  const seen = conditions.map((condition) => [condition, controller.objects?.[condition]]).filter(([, n]) => n);
  if (!seen.length) return html("span.quiet", "none");
  return [
    bar(seen, total(controller.objects)),
    html("div.legend", seen.map(([condition, n]) =>
      html("a", { "data-key": condition, "data-tone": condition, href: objectsLink({ controller: controller.name, condition }) },
        `${count(n)} ${condition}`))),
  ];
}

// bar is SVG, since the content security policy allows no style attribute.
function bar(parts, whole) {
  let x = 0;
  return svg("svg.meter", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": true }, parts.map(([tone, n]) => {
    const width = (100 * n) / (whole || 1);
    x += width;
    return svg("rect", { "data-tone": tone, x: x - width, width, height: 1 });
  }));
}

function runningCard(controllers) {
  const running = controllers.flatMap((c) => (c.running ?? []).map((pass) => ({ ...pass, controller: c.name })))
    .sort((a, b) => b.seconds - a.seconds);
  const row = ({ controller, object, seconds }) => html("tr", { "data-key": [controller, describe(object)] },
    html("td", html("a.name", { href: storyLink(controller, object) }, describe(object) || controller)),
    html("td", controller),
    html("td.number", duration(seconds)));
  return running.length > 0 && card("Running now",
    table(["Object", "Controller", ">So far"], running.slice(0, maxRunning).map(row)),
    more(running.length - maxRunning, "footer"));
}

function cacheCard(caches, { hotSet, now }) {
  const whole = sum(caches.map((c) => c.bytes));
  const reads = hotSet.hits + hotSet.misses;
  const row = (c) => html("tr", { "data-key": [c.group, c.version, c.kind] },
    html("td",
      html("span.name", c.kind), " ", html("span.quiet", c.group ? `${c.group}/${c.version}` : c.version),
      c.problem && html("p.message.error", c.problem)),
    html("td.quiet", c.scope || "everything"),
    html("td.number", count(c.objects)),
    html("td.number", bytes(c.bytes)),
    html("td.share", bar([["cache", c.bytes]], whole)),
    html("td.number", count(c.relists)),
    html("td.number", c.lastContact ? `${between(c.lastContact, now)} ago` : "never"));
  return card("Caches",
    table(["Kind", "Scope", ">Objects", ">Size", "Share", ">Relists", ">Last contact"], caches.map(row)),
    html("footer.quiet", `Kept decoded: ${plural(hotSet.objects, "object")} in ${bytes(hotSet.bytes)}`,
      reads > 0 && `, which served ${Math.round((100 * hotSet.hits) / reads)}% of reads`));
}
