// One event: where it is in the log, and what each endpoint did with it.

import { action } from "../actions/action.js";
import { resend, showRequest } from "../actions/sending.js";
import { path } from "../api.js";
import { body } from "../body.js";
import { h } from "../dom.js";
import { capital, clock, counted, size } from "../format.js";
import { use } from "../resources.js";
import { href, taskHref } from "../router.js";
import { session } from "../session.js";
import { accountLink, badge, button, card, code, empty, facts, heading, link, loaded, muted, prose, row } from "../widgets.js";
import { attemptsTable } from "./attempts.js";

const TONES = { delivered: "good", waiting: "warn", failing: "bad", dead: "bad", filtered: "neutral" };

export const useEvent = (id, query) => use("event", path`events/${id}`, query);

export const event = ({ feed, endpoint }, id) => [
  heading(id, { kind: "Event" }),
  loaded(useEvent(id, { feed, endpoint }), eventHistory),
];

export function eventHistory({ event: found, deliveries, more_endpoints: more, history_off: historyOff }) {
  const { id, type, time, feed, account, subject } = found;
  return [
    h("section", { class: "card", "aria-label": "Where it is" }, facts({
      Type: type,
      Published: clock(time),
      Feed: feed && link(taskHref({ kind: "feed", name: feed }), feed),
      Account: accountLink(account),
      Note: subject && link(href("events", "", { subject }), code(subject)),
      Sequence: `${found.sequence}`,
      Topic: found.topic,
      Partition: `${found.partition}`,
      Offset: `${found.offset}`,
    })),
    card("Deliveries", {},
      muted(prose(historyOff)),
      deliveries.length ? deliveries.map((each) => delivery(found, each)) : empty("No endpoint takes this feed's events."),
      more > 0 && muted(`${counted(more, "more endpoint")}. To see one, run `, code(`threadpage-bridge events show ${id} --endpoint NAME`))),
    card("Body", { beside: muted(size(found.size)) }, body(found.body, "The event as JSON")),
  ];
}

function delivery(found, { endpoint, state, reason, next_try: nextTry, dead_letter: letter, attempts }) {
  const maySend = state !== "filtered" && session.mayChange;
  return h("article", { key: endpoint, class: "delivery" },
    h("div", { class: "heading" },
      row(h("h3", {}, link(taskHref({ kind: "endpoint", name: endpoint }), endpoint)), badge(state === "filtered" ? "filtered out" : state, TONES[state])),
      row(
        letter && link(href("dead-letters", letter), "Its dead letter"),
        maySend && button("Show request", () => showRequest(found, endpoint), { subject: `to ${endpoint}` }),
        state === "delivered" && action("Send again", () => resend(found, endpoint), { lock: "resend", subject: `to ${endpoint}` }))),
    muted(reason && prose(capital(reason))),
    muted(nextTry && `The next try is at ${clock(nextTry)}.`),
    attempts.length > 0 && attemptsTable(attempts));
}
