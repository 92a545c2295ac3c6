// One dead letter.

import { lettersAction } from "../actions/letters.js";
import { path } from "../api.js";
import { body } from "../body.js";
import { h } from "../dom.js";
import { capital, clock, size, words } from "../format.js";
import { use } from "../resources.js";
import { eventHref, href, taskHref } from "../router.js";
import { card, empty, facts, heading, link, loaded, muted } from "../widgets.js";
import { attemptsTable } from "./attempts.js";

export function letter(query, id) {
  const found = use("letter", path`dead-letters/${id}`, {}, { once: true });
  const { data } = found;
  const then = () => location.replace(href("dead-letters", "", { [data.kind]: data.name }));
  const actions = data && [
    lettersAction("replay", "Replay", [data], { then }),
    lettersAction("discard", "Discard", [data], { then }),
  ];
  return [heading(data?.event_id ?? "Dead letter", { kind: data && "Dead letter", actions }), loaded(found, details)];
}

const details = (found) => [
  h("section", { class: "card", "aria-label": "Why it is here" }, facts({
    [capital(found.kind)]: link(taskHref(found), found.name),
    Reason: words(found.reason),
    "Set aside": clock(found.time),
    Type: found.type,
    History: found.kind === "endpoint" && link(eventHref(found.event_id, found.feed), "This event at every endpoint"),
  })),
  card("Attempts", {}, found.attempts.length ? attemptsTable(found.attempts) : empty("It was never sent.")),
  card("Body", { beside: muted(size(found.size)) }, body(found.body, "The event as JSON")),
];
