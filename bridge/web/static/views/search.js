// The results for a name, an event's ID or a note's ID. Every list follows a name.

import { h } from "../dom.js";
import { use } from "../resources.js";
import { eventHref, href } from "../router.js";
import { accountLink, code, empty, heading, link, loaded, muted, prose } from "../widgets.js";
import { eventHistory, useEvent } from "./event.js";
import { eventsCard } from "./events.js";
import { lettersCard } from "./letters.js";
import { tasksCard } from "./tasks.js";

const LONGEST_NAME = 200;

export function search({ q, account }) {
  if (!q) return [heading("Search"), empty("Type a name, an event's ID or a note's ID.")];
  const named = use("names", "status", { search: q.slice(0, LONGEST_NAME), account, limit: 100 }, { once: true });
  const isAccount = !account && use("account", "status", { account: q, limit: 1 }, { once: true });
  const results = ({ tasks }) => (tasks.length ? byName(q, account, tasks) : byId(q, account));
  return [
    heading(q, { kind: "Search" }),
    isAccount?.isCurrent && h("div", { class: "callout neutral" }, h("p", {}, "Show only the account ", accountLink(q), ".")),
    loaded(named.isCurrent ? named : { error: named.error }, results),
  ];
}

function byName(search, account, tasks) {
  const has = (kind) => tasks.some((task) => task.kind === kind);
  const meant = tasks.length === 1 ? tasks[0] : tasks.find((task) => task.name.toLowerCase() === search.toLowerCase());
  const filter = meant && meant.condition.state !== "removed" && { [meant.kind]: meant.name };
  return [
    has("feed") && tasksCard("Feeds", { kind: "feed", search, account }, href("feeds", "", { search })),
    has("endpoint") && tasksCard("Endpoints", { kind: "endpoint", search, account }, href("endpoints", "", { search })),
    lettersCard({ search, account }, href("dead-letters", "", { search })),
    filter ? eventsCard(filter, href("events", "", filter)) : !meant && muted("Type a whole name to see its events too."),
  ];
}

/** Each look-up may read the whole log, so the second is made only if the first finds nothing. */
function byId(id, account) {
  const found = useEvent(id, {});
  if (found.error?.status !== 404) {
    return loaded(found, (data) => [
      h("p", {}, "This is the event ", link(eventHref(id, data.event.feed), code(id)), "."),
      eventHistory(data),
    ]);
  }
  const filter = { subject: id, account };
  return [
    h("p", {}, "No feed or endpoint has this name, and no event with this ID was found. These are the events of the note with this ID."),
    eventsCard(filter, href("events", "", filter), { once: true }),
    muted(prose(found.error.message)),
  ];
}
