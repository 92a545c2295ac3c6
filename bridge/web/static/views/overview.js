// The first view: what is wrong, and then the start of each list.

import { h } from "../dom.js";
import { clock, counted, number } from "../format.js";
import { use } from "../resources.js";
import { href } from "../router.js";
import { session } from "../session.js";
import { heading, link, loaded, muted } from "../widgets.js";
import { eventsCard } from "./events.js";
import { lettersCard } from "./letters.js";
import { problems } from "./problems.js";
import { tasksCard } from "./tasks.js";

const PROBLEMS_FETCHED = 100;

export function overview({ account }) {
  const status = use("problems", "status", { account, needs_person: true, order: "urgency", limit: PROBLEMS_FETCHED });
  return [
    heading(account ?? "Overview", {
      kind: account && "Account",
      actions: muted(status.data && `Replica ${status.data.replica ?? "starting"}, at ${clock(status.data.time)}`),
    }),
    h("section", { class: "stack", "aria-label": "What needs a person" }, loaded(status, (data) => verdict(data, status.error))),
    tasksCard("Feeds", { kind: "feed", account }, href("feeds")),
    tasksCard("Endpoints", { kind: "endpoint", account }, href("endpoints")),
    lettersCard({ account }, href("dead-letters")),
    eventsCard({ account }, href("events")),
  ];
}

function verdict({ all_clear: isAllClear, faults, tasks, total, counts, ...status }, error) {
  if (isAllClear) {
    if (error || session.isStale) return callout("neutral", "The gateway's state is not known");
    const running = (kind) => `${number(counts[kind].total - counts[kind].not_running)} of ${counted(counts[kind].total, kind)}`;
    return callout("good", "Nothing needs a person", `${running("feed")} and ${running("endpoint")} are running.`);
  }
  const all = [...faults, ...tasks].sort((one, other) => (one.needs === "customer") - (other.needs === "customer"));
  const count = status.needs_person + status.needs_customer;
  return [
    problems(all, count > all.length),
    total > tasks.length && h("p", {}, link(href("problems"), `All ${number(total)} feeds and endpoints that need a person`)),
  ];
}

const callout = (tone, title, text) => h("div", { class: `callout ${tone}` }, h("h2", {}, title), text && h("p", {}, text));
