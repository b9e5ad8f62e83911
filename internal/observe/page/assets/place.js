// The reader's place in each entry of the browser's history. The browser cannot
// restore it, since a view is drawn only after the operator has answered.

history.scrollRestoration = "manual";

const places = new Map();
let entry = identify();

function identify() {
  if (!history.state) history.replaceState({ id: `${Date.now()} ${Math.random()}` }, "");
  return history.state.id;
}

// leave notes the place in the entry that is on the screen.
export function leave() {
  if (entry) places.set(entry, { top: scrollY, link: document.activeElement?.getAttribute("href") });
  entry = null;
}

// arrive goes to where the reader left this entry, or to the top of a new one.
export function arrive(main) {
  entry = identify();
  const { top = 0, link } = places.get(entry) ?? {};
  const followed = [...main.querySelectorAll("a[href]")].find((a) => a.getAttribute("href") === link);
  (followed ?? main).focus({ preventScroll: true });
  scrollTo(0, top);
}
