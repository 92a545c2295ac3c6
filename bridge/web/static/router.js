// Every view has an address after the `#`, such as `#/endpoints/search?failed=true`, so that links
// and the Back button work.

/** The current address: its `view`, the `name` of what it shows, and its `query`. */
export function route() {
  const [, view, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  return { view, name: decoded(name), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** An address. It stays narrowed to the current account, unless `query` names another or none. */
export function href(view, name = "", query = {}) {
  const rest = queryString({ account: route().query.account, ...query });
  return `#/${view}${name && `/${encodeURIComponent(name)}`}${rest}`;
}

/** The current address, with these changes to its query. */
export function hrefWith(changes) {
  const { view, name, query } = route();
  return href(view, name, { ...query, ...changes });
}

export const taskHref = ({ kind, name }) => href(`${kind}s`, name);

export const eventHref = (id, feed) => href("events", id, { feed });

/** Empty values are left out. */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a `%` that was typed by hand
  }
}
