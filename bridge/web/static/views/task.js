// One feed or endpoint.

import { pageActions } from "../actions/tasks.js";
import { path } from "../api.js";
import { chart } from "../chart.js";
import { h, isAtWorkIn } from "../dom.js";
import { ago, capital, counted, duration, number, size } from "../format.js";
import { use } from "../resources.js";
import { href } from "../router.js";
import { accountLink, card, empty, facts, heading, link, loaded, muted, prose, row } from "../widgets.js";
import { attemptsTable } from "./attempts.js";
import { eventsCard } from "./events.js";
import { lettersCard } from "./letters.js";
import { problem } from "./problems.js";
import { lettersLink, stateBadge } from "./tasks.js";

const FIGURES = {
  feed: (figures) => ({
    "Last poll": ago(figures.last_poll_age_seconds),
    "Cursor expires in": duration(figures.cursor_expiry_seconds),
    "Repeat window": size(figures.repeat_window_bytes),
  }),
  endpoint: (figures) => ({
    Backlog: number(figures.backlog_events),
    "Oldest waiting": duration(figures.oldest_event_age_seconds || null),
    "Waiting for a retry": number(figures.parked_events),
    "Requests under way": figures.concurrency_limit != null &&
      `${number(figures.in_flight_requests)} of ${number(figures.concurrency_limit)}`,
    "Filtered out": number(figures.filtered_events),
    "Mirrored notes": figures.mirrored_notes != null && number(figures.mirrored_notes),
    "Open agent requests": figures.followed_requests != null && number(figures.followed_requests),
  }),
};

let shownAttempts;

export function task(kind, name) {
  const status = use("task", "status", { kind, name });
  const [found] = status.data?.tasks ?? [];
  return [
    heading(name, { kind: capital(kind), beside: found && stateBadge(found), actions: found && pageActions(found) }),
    loaded(status, () => (found ? details(found) : empty(
      `There is no ${kind} of this name. `, link(href(`${kind}s`), `See all ${kind}s.`)))),
  ];
}

function details(found) {
  const { kind, name, account, replica, figures, attempts } = found;
  const filter = { [kind]: name };
  const isConfigured = found.condition.state !== "removed";
  return [
    found.needs ? problem(found) : remark(found.condition),
    progress(figures),
    h("section", { class: "card", "aria-label": "Figures" },
      facts({ ...FIGURES[kind](figures), "Dead letters": lettersLink(found) }, "large"),
      h("footer", {}, row(
        muted(account && ["Account ", accountLink(account), "."]),
        muted(replica ? `Replica ${replica} reported this ${ago(found.age_seconds)}.` : "No replica runs it.")))),
    kind === "endpoint" && isConfigured &&
      card("Recent requests", {}, loaded(use("activity", path`endpoints/${name}/activity`), chart)),
    figures.dead_letters > 0 && lettersCard(filter, href("dead-letters", "", filter)),
    attempts.length > 0 && latestAttempts(attempts),
    isConfigured && eventsCard(filter, href("events", "", filter)),
  ];
}

function latestAttempts(attempts) {
  if (!isAtWorkIn("#attempts tbody")) shownAttempts = attempts;
  return card("Latest attempts", { id: "attempts" }, attemptsTable(shownAttempts));
}

const remark = ({ advice, error }) => (advice || error) &&
  h("div", { class: "callout warn" }, h("p", {}, prose(advice)), error && h("p", { class: "detail" }, error));

function progress(figures) {
  const underWay = (label, text) =>
    h("div", { class: "callout neutral" }, h("h2", {}, label), h("p", {}, text), h("progress", { "aria-label": label }));
  if (figures.snapshot_notes != null) {
    const left = `${counted(figures.snapshot_threads_left, "thread")} left, about ${duration(figures.snapshot_left_seconds)}`;
    return underWay("Taking a snapshot", `${counted(figures.snapshot_notes, "note")} published; ${left}.`);
  }
  const { replaying, replay_delivered: delivered, replay_failing: failing, replay_dead: dead } = figures;
  const counts = `${number(delivered)} delivered, ${number(failing)} failing, ${number(dead)} dead.`;
  if (replaying) return underWay("Sending events again", counts);
  return delivered != null && h("div", { class: "callout neutral" }, h("p", {}, `The last events that were sent again: ${counts}`));
}
