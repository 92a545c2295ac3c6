// Requests to an endpoint, with the start of each answer.

import { h } from "../dom.js";
import { clock, took } from "../format.js";
import { eventHref } from "../router.js";
import { badge, code, link, muted, table } from "../widgets.js";

function status({ status: given, outcome, delivered = outcome === "delivered" }) {
  return badge(`${given ?? (delivered ? "delivered" : "no status")}`, delivered ? "good" : "bad");
}

export function attemptsTable(attempts) {
  return table(attempts, (each) => `${each.event_id}/${each.time}`, {
    Time: (each) => clock(each.time),
    Event: attempts[0].event_id && ((each) => h("div", {}, link(eventHref(each.event_id), code(each.event_id)), muted(each.type))),
    Status: (each) => [status(each), muted(each.replay && "sent again")],
    Took: (each) => took(each.seconds),
    Answer: (each) => code(each.answer),
  });
}
