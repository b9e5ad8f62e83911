// A view and its parameters live in the fragment, so each can be linked to.

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryString(params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return query.size ? `?${query}` : "";
}

export const objectsLink = (params) => `#/objects${queryString(params)}`;

// kind may also be the name of a controller or task.
export const storyLink = (kind, { namespace, name }) => `#/explain${queryString({ kind, namespace, name })}`;
