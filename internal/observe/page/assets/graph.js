// The graph: what an object read on the left, and its children on the right.

import { html, svg, visible } from "./dom.js";
import { count, describe, found, fullName, plural, refKey } from "./format.js";
import { more } from "./parts.js";
import { storyLink } from "./route.js";

const box = { width: 272, height: 46, gap: 10, inset: 14 };
const width = 1080;
const margin = 4;
const maxBoxes = 8; // on each side
const maxLetters = 32;

export function graph(story, controllers) {
  const linkTo = (ref) => ref.name && controllers.some((c) => c.kind === ref.kind) ? storyLink(ref.kind, ref) : null;
  const reads = (story.dependencies ?? []).map((read) => ({
    ref: read.object,
    caption: `${read.object.kind} · ${found(read)}`,
    label: read.object.name ? fullName(read.object) : [read.query || "all", read.object.namespace].filter(Boolean).join(" in "),
    href: linkTo(read.object),
    faint: !read.found || read.untracked,
  }));
  const children = (story.children ?? []).map((ref) => ({ ref, caption: ref.kind, label: fullName(ref), href: linkTo(ref) }));
  const left = fold(reads, 0);
  const right = fold(children, story.moreChildren ?? 0);

  const height = Math.max(left.length, right.length, 1) * (box.height + box.gap) - box.gap + 2 * margin;
  const middle = height / 2;
  const yOf = (i, side) => middle + (i - (side.length - 1) / 2) * (box.height + box.gap);
  const [leftX, selfX, rightX] = [margin, (width - box.width) / 2, width - box.width - margin];
  const self = { caption: story.object.kind || "Task", label: fullName(story.object) || story.controller, tone: story.condition };
  return [
    html("div.scroll.padded",
      html("div.sides", html("span", reads.length ? "It read" : "It read nothing else"), html("span", children.length ? "It owns" : "It owns nothing")),
      svg("svg.graph", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Dependencies, the object, and its children" },
        left.map((n, i) => edge(leftX + box.width, yOf(i, left), selfX, middle, n.faint)),
        right.map((n, i) => edge(selfX + box.width, middle, rightX, yOf(i, right), n.faint)),
        left.map((n, i) => node(n, leftX, yOf(i, left))),
        node(self, selfX, middle),
        right.map((n, i) => node(n, rightX, yOf(i, right))))),
    children.length > maxBoxes && html("details.all", html("summary", "List the children"),
      html("ul", children.map(({ ref, href }) => html("li", { "data-key": refKey(ref) }, html(href ? "a" : "span", { href }, describe(ref)))),
        more(story.moreChildren))),
  ];
}

// fold draws a crowded side as one box for each kind.
function fold(nodes, unlisted) {
  let boxes = nodes.map((n) => ({ ...n, size: 1 }));
  if (boxes.length > maxBoxes) {
    boxes = [...Map.groupBy(boxes, (n) => n.ref.kind)].map(([kind, group]) =>
      group.length === 1 ? group[0] : { caption: kind, label: plural(group.length, "object"), size: group.length });
  }
  const rest = boxes.splice(maxBoxes).reduce((n, b) => n + b.size, unlisted);
  return rest ? [...boxes, { caption: "Not drawn", label: `${count(rest)} more`, faint: true }] : boxes;
}

function edge(x1, y1, x2, y2, faint) {
  const bend = (x1 + x2) / 2;
  return svg(faint ? "g.edge.faint" : "g.edge",
    svg("path", { d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2 - 8} ${y2}` }),
    svg("polygon", { points: `${x2 - 8},${y2 - 4} ${x2 - 1},${y2} ${x2 - 8},${y2 + 4}` }));
}

function node({ caption, label, href, faint, tone }, x, y) {
  const top = y - box.height / 2;
  return svg(`${href ? "a" : "g"}.node${faint ? ".faint" : ""}`, { href, "data-key": href, "data-tone": tone },
    svg("title", `${caption} ${label}`),
    svg("rect", { x, y: top, width: box.width, height: box.height, rx: 8 }),
    svg("text.caption", { x: x + box.inset, y: top + 18 }, shorten(caption)),
    svg("text.label", { x: x + box.inset, y: top + 35 }, shorten(label)));
}

// shorten cuts the middle, since generated names differ at the end.
function shorten(text) {
  const letters = [...visible(text)];
  const half = maxLetters / 2;
  return letters.length <= maxLetters ? text : [...letters.slice(0, half - 1), "…", ...letters.slice(-half)].join("");
}
