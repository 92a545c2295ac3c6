// The end of a list: Previous and Next on its own page, and a link to that page anywhere else.

import { h } from "./dom.js";
import { number } from "./format.js";
import { hrefWith, route } from "./router.js";
import { button, link, muted, row } from "./widgets.js";

export const PAGE_ROWS = 25;
const PREVIEW_ROWS = 8;

/** The `limit` and `offset` to ask for. `whole` is the address of the list's own page, if this is not it. */
export function pageQuery(whole) {
  if (whole) return { limit: PREVIEW_ROWS };
  return { limit: PAGE_ROWS, offset: Math.max(0, parseInt(route().query.offset, 10) || 0) };
}

/** A page that has emptied, as when its dead letters were replayed, gives way to the one before. */
export function pager({ data: { total }, query: { offset, limit }, isCurrent }, whole, what) {
  if (whole) return total > limit && footer(link(whole, `All ${number(total)} ${what}`));
  const lastPage = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  if (isCurrent && offset && offset >= total) location.replace(hrefWith({ offset: lastPage }));
  if (total <= limit && !offset) return null;
  const range = `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + limit, total))}`;
  return footer(
    muted(isCurrent ? `${range} of ${number(total)}` : "Loading…"),
    row(
      turn("Previous", offset > 0, { offset: Math.max(0, offset - limit) }),
      turn("Next", offset + limit < total, { offset: offset + limit })));
}

/** For a list that is read from its newest end, and has no total. */
export function cursorPager({ next_cursor: next }, whole, what) {
  const { cursor } = route().query;
  if (whole) return next && footer(link(whole, `More ${what}`));
  return (next || cursor) && footer(row(
    turn("Newest", cursor, { cursor: null }),
    turn("Older", next, { cursor: next })));
}

const footer = (...content) => h("footer", { key: "pager" }, content);

const turn = (text, isPossible, changes) =>
  button(text, () => location.assign(hrefWith(changes)), { disabled: !isPossible });
