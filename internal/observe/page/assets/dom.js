// Views build a fresh tree with html and svg, and update brings the document in
// line with it. Strings only ever become text nodes or attribute values.

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

// A builder takes "tag.class.class", optional attributes, and children, which may
// be nested in arrays. Attributes and children that are false or nullish are left out.
function builder(namespace) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tag);
    if (classes.length) element.classList.add(...classes);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (present(value)) element.setAttribute(name, value);
    }
    element.append(...nodes(children));
    return element;
  };
}

const present = (value) => value !== false && value !== null && value !== undefined;

function nodes(children) {
  return [children].flat(Infinity).filter(present)
    .map((child) => (child instanceof Node ? child : document.createTextNode(visible(child))));
}

// visible spells out the characters that could hide or reorder the text around them.
export function visible(text) {
  return String(text).replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`);
}

// update changes only what differs, so focus, selection, scrolling and open details
// survive. Siblings are paired by data-key, or else by tag and class, in order. An
// element marked data-sticky outlives its data for as long as the reader uses it.
export function update(parent, children) {
  const focused = document.activeElement;
  updateChildren(parent, nodes(children));
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true }); // it was moved
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("class")}`;
const inUse = (node) => node.matches?.("[data-sticky]:is(:focus-within, :has(> details[open]))");

function updateChildren(parent, wanted) {
  const unpaired = Map.groupBy(parent.childNodes, identity);
  const next = wanted.map((node) => {
    const old = unpaired.get(identity(node))?.shift();
    return old ? updateNode(old, node) : node;
  });
  for (const node of [...unpaired.values()].flat()) {
    if (!inUse(node)) node.remove();
  }
  for (const node of [...parent.children].reverse().filter((child) => !next.includes(child))) {
    node.dataset.stale = "";
    next.splice(node.nextSibling ? next.indexOf(node.nextSibling) : next.length, 0, node);
  }
  next.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function updateNode(old, wanted) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // "open" is the reader's
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, [...wanted.childNodes]);
  return old;
}
