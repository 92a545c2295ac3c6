// Lists of events, newest first.

import { h, isAtWorkIn, redraw } from "../dom.js";
import { clock, counted } from "../format.js";
import { cursorPager, pageQuery } from "../paging.js";
import { use } from "../resources.js";
import { eventHref, href, hrefWith, taskHref } from "../router.js";
import { button, card, code, empty, field, heading, link, loaded, muted, table } from "../widgets.js";

const FILTERS = { feed: "Feed", endpoint: "Endpoint", type: "Type, such as note.*", subject: "Note ID" };

let isHeldByButton = false;
addEventListener("hashchange", () => (isHeldByButton = false));

const isHeld = () => isHeldByButton || isAtWorkIn("#events tbody");

export function events(query) {
  const { account, feed, endpoint, type, subject, failed, cursor } = query;
  return [heading("Events"), filterForm(query), eventsCard({ account, feed, endpoint, type, subject, failed, cursor })];
}

function filterForm(query) {
  const onsubmit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    location.assign(hrefWith({ failed: null, cursor: null, ...Object.fromEntries(given) }));
  };
  const input = (name, attributes) => h("input", { key: `${name}=${query[name]}`, name, ...attributes });
  return h("form", { class: "filters", "aria-label": "Filter events", onsubmit },
    Object.entries(FILTERS).map(([name, label]) => field(label, input(name, { value: query[name], autocomplete: "off" }))),
    h("label", { class: "row" }, input("failed", { type: "checkbox", value: "true", defaultChecked: Boolean(query.failed) }), "Only failed"),
    h("button", {}, "Filter"));
}

/** `whole` is the address of the whole list, if this card shows only its start. */
export function eventsCard(query, whole, { once = Boolean(query.cursor) } = {}) {
  const found = use("events", "events", { ...query, limit: pageQuery(whole).limit }, { once, isHeld });
  const toggle = () => {
    isHeldByButton = !isHeldByButton;
    redraw();
  };
  const actions = [
    whole && query.endpoint && link(href("events", "", { ...query, failed: true }), "Only failed"),
    !once && button("Hold still", toggle, { "aria-pressed": `${isHeldByButton}` }),
  ];
  const beside = !once && muted(isHeld() ? "held" : "live");
  return card("Events", { id: "events", beside, actions, isStale: found.error }, loaded(found, (data) => [
    data.items.length === 0 ? nothingFound(data.searched) : table(data.items, (each) => `${each.topic}/${each.partition}/${each.offset}`, {
      Event: (each) => link(eventHref(each.id, each.feed), code(each.id)),
      Type: (each) => each.type,
      Time: (each) => clock(each.time),
      Feed: !query.feed && ((each) => each.feed && link(taskHref({ kind: "feed", name: each.feed }), each.feed, { class: "quiet" })),
      Note: (each) => each.subject && link(href("events", "", { subject: each.subject }), code(each.subject), { class: "quiet" }),
    }),
    cursorPager(data, whole, "events"),
  ]));
}

function nothingFound({ events: count, since }) {
  return empty(count ? `None among the ${counted(count, "event")} since ${clock(since)}.` : "No events yet.");
}
