// Lists of dead letters, newest first.

import { allLettersAction, lettersAction } from "../actions/letters.js";
import { h, redraw } from "../dom.js";
import { clock, number, words } from "../format.js";
import { pageQuery, pager } from "../paging.js";
import { use } from "../resources.js";
import { href } from "../router.js";
import { session } from "../session.js";
import { card, code, empty, heading, link, loaded, muted, row, table } from "../widgets.js";

const selected = new Set();
addEventListener("hashchange", () => selected.clear());
addEventListener("signout", () => selected.clear());

export function letters({ account, feed, endpoint, search }) {
  const narrowed = (feed ?? endpoint) ? `Of ${feed ?? endpoint}` : search && `With “${search}” in their name`;
  return [
    heading("Dead letters", { kind: narrowed, actions: narrowed && link(href("dead-letters"), "Show all") }),
    lettersCard({ account, feed, endpoint, search }),
  ];
}

/** `whole` is the address of the whole list, if this card shows only its start. */
export function lettersCard(query, whole) {
  const found = use("letters", "dead-letters", { ...query, ...pageQuery(whole) });
  const { items = [], total } = found.data ?? {};
  const isOfOneTask = query.feed || query.endpoint;
  const beside = found.data && muted(number(total));
  return card("Dead letters", { beside, actions: found.isCurrent && bulkActions(items), isStale: found.error }, loaded(found, () => [
    total === 0 ? empty(query.search ? "No feed or endpoint with such a name has any." : "Nothing is set aside.") : table(items, (each) => each.id, {
      Select: !whole && session.mayChange && checkbox,
      Event: (each) => h("div", {}, link(href("dead-letters", each.id), code(each.event_id)), muted(each.type)),
      From: !isOfOneTask && ((each) => link(href("dead-letters", "", { [each.kind]: each.name }), each.name, { class: "quiet" })),
      Time: (each) => clock(each.time),
      Reason: (each) => h("div", {}, words(each.reason), h("div", { class: "muted brief" }, each.attempts.at(-1)?.answer)),
      Actions: session.mayChange && ((each) => row(
        lettersAction("replay", "Replay", [each], { subject: `dead letter ${each.event_id}` }),
        lettersAction("discard", "Discard", [each], { subject: `dead letter ${each.event_id}` }))),
    }),
    pager(found, whole, "dead letters"),
  ]));
}

/** For the selected letters, or else for all those of each feed or endpoint on the page. */
function bulkActions(items) {
  const chosen = items.filter(({ id }) => selected.has(id));
  const groups = [...Map.groupBy(chosen.length ? chosen : items, (each) => each.task).values()];
  if (groups.length > 1) return session.mayChange && muted("To act on many, choose a name under From, or select those of one name.");
  return groups.map((group) => [["replay", "Replay"], ["discard", "Discard"]].map(([verb, text]) => (chosen.length
    ? lettersAction(verb, `${text} ${group.length} selected`, group, {})
    : allLettersAction(verb, `${text} all of ${group[0].name}`, group[0], {}))));
}

function checkbox({ id, event_id: eventId }) {
  const onchange = () => {
    if (!selected.delete(id)) selected.add(id);
    redraw();
  };
  return h("input", { type: "checkbox", "aria-label": `Select ${eventId}`, checked: selected.has(id), onchange });
}
