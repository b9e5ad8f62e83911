// The search. The operator filters and pages, so the document stays small.

import { html } from "./dom.js";
import { count, fullName, plural } from "./format.js";
import { badge, conditions, table } from "./parts.js";
import { objectsLink, queryString, storyLink } from "./route.js";

const pageSize = 50;

export const objectsView = {
  title: () => "Objects",
  request: ({ controller, condition, text, offset }) =>
    `objects${queryString({ controller, condition, text: text?.trim(), offset, limit: pageSize })}`,
  render: (overview, list, params) => [
    html("div.title", html("h1", "Objects")),
    filters(overview.controllers ?? [], params),
    html("section.card.objects",
      list.objects?.length
        ? table(["Object", "Kind", "Controller", "Condition", "Reason"], list.objects.map(row))
        : html("p.empty", list.total ? "This page is past the end." : "No object matches. One is listed once a pass over it has ended."),
      pager(list, params)),
  ],
};

function filters(controllers, params) {
  const select = (name, label, values) => html("label", label, html("select", { name },
    html("option", { value: "" }, "Any"),
    [...new Set([...values, params[name]])].filter(Boolean).map((value) => html("option", { value, "data-key": value }, value))));
  return html("form.filters", { role: "search" },
    html("label.grow", "Name, condition or reason",
      html("input", { type: "search", name: "text", placeholder: "Press / to search", autocomplete: "off", spellcheck: "false" })),
    select("controller", "Controller", controllers.map((c) => c.name)),
    select("condition", "Condition", conditions));
}

function row({ controller, object, condition, reason, diagnosed }) {
  const href = storyLink(controller, object);
  return html("tr", { "data-key": href, "data-sticky": "" },
    html("td", html("a.name", { href }, fullName(object) || controller)),
    html("td", object.kind || "task"),
    html("td", controller),
    // The style sheet swaps these once the row is kept only for the focus that is in it.
    html("td", html("span.present", badge(condition), " ", diagnosed && badge("diagnosed")), html("span.departed", "No longer in this list")),
    html("td", html("span.present", reason)));
}

function pager({ total, objects }, params) {
  const offset = Number(params.offset ?? 0);
  const lastPage = Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize;
  // At either end a link leads to the same page, rather than vanish from under the focus.
  const turn = (label, rel, to) =>
    html("a.button", { rel, href: objectsLink({ ...params, offset: to }), "aria-disabled": to === offset && "true" }, label);
  return html("footer.pager",
    html("span.quiet", { role: "status" },
      objects?.length ? `${count(offset + 1)}–${count(offset + objects.length)} of ${count(total)}` : plural(total, "object")),
    turn("Previous", "prev", Math.max(0, Math.min(offset - pageSize, lastPage))),
    turn("Next", "next", offset + pageSize < total ? offset + pageSize : offset));
}
