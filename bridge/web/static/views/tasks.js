// Lists of feeds and endpoints. Those that are not running come first.

import { rowActions } from "../actions/tasks.js";
import { h } from "../dom.js";
import { ago, capital, duration, number } from "../format.js";
import { pageQuery, pager } from "../paging.js";
import { use } from "../resources.js";
import { href, taskHref } from "../router.js";
import { session } from "../session.js";
import { accountLink, badge, card, empty, heading, link, loaded, muted, row, table } from "../widgets.js";
import { problems, toneOf, troubleOf } from "./problems.js";

const COLUMNS = {
  feed: {
    "Last poll": ({ figures }) => ago(figures.last_poll_age_seconds),
    "Cursor expires in": ({ figures }) => duration(figures.cursor_expiry_seconds),
  },
  endpoint: {
    Backlog: ({ figures }) => number(figures.backlog_events),
    "Oldest waiting": ({ figures }) => duration(figures.oldest_event_age_seconds || null),
  },
};

export function stateBadge(task) {
  const { state } = task.condition;
  if (!task.needs) return badge(state, state === "running" ? "good" : "warn");
  return badge(state === "running" ? `running, ${troubleOf(task)}` : state, toneOf(task));
}

export function lettersLink({ kind, name, figures: { dead_letters: count } }) {
  return count ? link(href("dead-letters", "", { [kind]: name }), number(count), { class: "alarming" }) : number(count);
}

export const tasks = (kind, { account, search }) => [
  heading(`${capital(kind)}s`, { kind: search && `With “${search}” in their name` }),
  tasksCard(`${capital(kind)}s`, { kind, account, search }),
];

export const problemTasks = ({ account }) => [
  heading("What needs a person"),
  problems(use("faults", "status", { account, limit: 1 }).data?.faults ?? []),
  tasksCard("Feeds and endpoints", { account, needs_person: true }),
];

/** `whole` is the address of the whole list, if this card shows only its start. */
export function tasksCard(title, query, whole) {
  const { kind, account, search } = query;
  const status = use(title, "status", { ...query, order: "urgency", ...pageQuery(whole) });
  const stopped = !search && status.data?.counts[kind]?.not_running;
  const beside = status.data && muted(stopped > 0 ? `${number(stopped)} of ${number(status.data.total)} not running` : number(status.data.total));
  const none = search ? "None has such a name." : kind ? "None is configured." : "None needs a person.";
  return card(title, { beside, isStale: status.error }, loaded(status, (data) => [
    data.total === 0 ? empty(none) : table(data.tasks, (task) => `${task.kind}/${task.name}`, {
      Name: (task) => link(taskHref(task), task.name, { class: "name" }),
      Kind: !kind && ((task) => task.kind),
      State: (task) => h("div", {}, stateBadge(task), h("div", { class: "muted brief" }, task.condition.error)),
      Account: !account && data.tasks.some((task) => task.account) && ((task) => accountLink(task.account)),
      ...COLUMNS[kind],
      "Dead letters": lettersLink,
      Actions: session.mayChange && ((task) => row(rowActions(task))),
    }),
    pager(status, whole, title.toLowerCase()),
  ]));
}
