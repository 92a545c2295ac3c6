// What the page shows, as functions of the API's answers. Nothing here calls or stores anything.

import { h } from "./dom.js";

export const ROWS = 10;
const NAMES = 5;
const WHO = { owner: "The ThreadPage account's owner", operator: "The operator" };
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

const words = (name) => name.replaceAll("_", " ");
const number = (value) => value?.toLocaleString("en") ?? "–";
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const code = (text) => h("code", {}, text);
const muted = (text) => text && h("div", { class: "muted" }, text);
const badge = (text, tone) => h("span", { class: `badge ${tone}` }, words(text));
const button = (text, subject, onclick) =>
  h("button", { "aria-label": `${text} ${subject}`, onclick }, text);
const actions = (...buttons) => h("div", { class: "actions" }, buttons);

function duration(seconds) {
  if (seconds == null) return "–";
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}

export function clock(time) {
  const date = new Date(time * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString();
}

const heading = (title, total) => h("h2", {}, title, h("span", { class: "muted" }, total && number(total)));

/** `columns` maps each title to the function that gives its cell. */
function table(items, key, columns, empty) {
  if (!items.length) return h("p", { class: "muted" }, empty);
  const titles = Object.keys(columns);
  const row = (item) =>
    h("tr", { key: key(item) }, titles.map((title) => h("td", { "data-title": title }, columns[title](item))));
  return h("table", {},
    h("thead", {}, h("tr", {}, titles.map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", {}, items.map(row)));
}

const more = (hidden, what, onclick) =>
  hidden > 0 && h("footer", {}, button("Show more", what, onclick), muted(`${number(hidden)} not shown`));

/** Tasks with the same trouble share a card, so that one expired token reads as one problem. */
export function attention(status, { shown, showMore }) {
  const operator = (title, advice) => problem(title, { who: "operator", advice });
  const groups = Map.groupBy(
    status.tasks.filter((task) => task.condition.who),
    ({ kind, condition }) => [kind, condition.state, condition.advice, condition.manage_url].join());
  const cards = [
    !status.store_up && operator("The store is out of reach",
      "Check Kafka or the disk; the replica's log gives the cause. What is shown may be out of date."),
    status.config_refused && operator("The configuration file was refused",
      "Correct or revert it; the log names the setting. The last good one stays in force."),
    ...[...groups.values()].map((tasks) => problem(titleOf(tasks), tasks[0].condition)),
  ].filter(Boolean);
  if (!cards.length) return [h("h2", { class: "card calm" }, "Nothing needs a person")];
  return [...cards.slice(0, shown), more(cards.length - shown, "problems", showMore)];
}

function titleOf(tasks) {
  const [{ kind, condition }] = tasks;
  const names = tasks.slice(0, NAMES).map((task) => task.name).join(", ");
  const rest = tasks.length > NAMES ? ` and ${number(tasks.length - NAMES)} more` : "";
  const trouble = condition.state === "running" ? "dead letters" : words(condition.state);
  return `${kind}${tasks.length > 1 ? "s" : ""} ${names}${rest}: ${trouble}`;
}

function problem(title, { who, advice, error, manage_url: url, diagnostic_id: diagnostic }) {
  const link = { href: url, target: "_blank", rel: "noopener noreferrer" };
  return h("article", { key: title, class: "card alarm" },
    h("h2", {}, title),
    h("p", {}, h("strong", {}, `${WHO[who]} must act. `), advice),
    muted(error),
    url && (url.startsWith("https://") ? h("a", link, url) : muted(url)),
    muted(diagnostic && `Diagnostic ID: ${diagnostic}`));
}

function state({ condition: { state, who, error } }) {
  const tone = state === "running" ? "good" : who ? "bad" : "warn";
  return h("div", {}, badge(state, tone), !who && muted(error)); // or its card has it
}

function controls(task, { order, replay }) {
  const { kind, name, condition } = task;
  const paused = ["paused_by_operator", "paused", "paused_by_owner", "gone"].includes(condition.state);
  return actions(
    button(paused ? "Resume" : "Pause", name, () => order(task, paused ? "resume" : "pause")),
    button("Retry", name, () => order(task, "retry")),
    kind === "endpoint" && button("Replay", name, () => replay(task)));
}

const FIGURES = {
  feed: {
    "Last poll": ({ figures: { last_poll_age_seconds: age } }) => (age == null ? "–" : `${duration(age)} ago`),
    "Cursor expires in": ({ figures }) => duration(figures.cursor_expiry_seconds),
  },
  endpoint: {
    Backlog: ({ figures }) => number(figures.backlog_events),
    "Oldest waiting": ({ figures }) => duration(figures.oldest_event_age_seconds || null),
  },
};

const matches = ({ name, condition }, filter) =>
  words(`${name} ${condition.state}`).toLowerCase().includes(words(filter.trim()).toLowerCase());

export function tasks(kind, status, { filter, shown, showMore }, act) {
  const all = status.tasks.filter((task) => task.kind === kind);
  const found = all
    .filter((task) => matches(task, filter))
    .sort((one, other) => !one.condition.who - !other.condition.who);
  return [
    heading(`${kind}s`, all.length),
    table(found.slice(0, shown), (task) => task.name, {
      Name: (task) => h("strong", {}, task.name),
      State: state,
      ...FIGURES[kind],
      "Dead letters": ({ figures }) => number(figures.dead_letters),
      Replica: (task) => (task.replica ? `${task.replica} · ${duration(task.age_seconds)} ago` : "none"),
      Actions: (task) => controls(task, act),
    }, all.length ? "None matches the filter." : "None is configured."),
    more(found.length - shown, `${kind}s`, showMore),
  ];
}

export function attempts(status, { filter, shown, showMore }) {
  const all = status.tasks
    .filter((task) => matches(task, filter))
    .flatMap((task) => task.attempts.map((attempt) => ({ ...attempt, endpoint: task.name })))
    .sort((one, other) => other.time - one.time);
  return [
    heading("Recent attempts"),
    table(all.slice(0, shown), (each) => [each.endpoint, each.event_id, each.time].join(), {
      Time: (each) => clock(each.time),
      Endpoint: (each) => each.endpoint,
      Event: (each) => h("div", {}, each.type, muted(each.event_id)),
      Outcome: ({ status, outcome }) =>
        badge(`${status ?? ""} ${outcome}`.trim(), outcome === "delivered" ? "good" : "bad"),
      Took: (each) => `${number(Math.round(each.seconds * 1000))} ms`,
      Answer: (each) => each.answer && code(each.answer),
    }, "No attempts yet."),
    more(all.length - shown, "attempts", showMore),
  ];
}

export const events = ({ items }, act) => [
  heading("Recent events"),
  table(items, (event) => `${event.feed}/${event.sequence}`, {
    Time: (event) => clock(event.time),
    Feed: (event) => event.feed,
    Type: (event) => event.type,
    ID: (event) => code(event.id),
    Actions: (event) => actions(button("View", `event ${event.id}`, () => act.viewEvent(event))),
  }, "No events yet."),
];

export const letters = ({ items, total, next_cursor: next }, onFirstPage, act) => [
  heading("Dead letters", total),
  table(items, (letter) => letter.id, {
    Time: (letter) => clock(letter.time),
    From: (letter) => letter.task,
    Event: (letter) => code(letter.event_id),
    Reason: (letter) => words(letter.reason),
    Actions: (letter) => actions(
      button("View", `dead letter ${letter.event_id}`, () => act.viewLetter(letter)),
      button("Replay", `dead letter ${letter.event_id}`, () => act.replayLetter(letter)),
      button("Discard", `dead letter ${letter.event_id}`, () => act.discardLetter(letter))),
  }, "Nothing is set aside."),
  (next || !onFirstPage) && h("footer", {},
    !onFirstPage && button("First page", "of dead letters", () => act.turnTo(null)),
    next && button("Next page", "of dead letters", () => act.turnTo(next))),
];

const body = (text) => h("pre", { tabindex: "0" }, text);

export const event = (event) => [
  muted(`${event.feed} · ${event.type} · ${counted(event.size, "byte")}`),
  body(event.body),
  muted(event.truncated && "This is its beginning. threadpage-bridge tail prints it whole."),
];

export const letter = (letter) => [
  muted(`${letter.task} · ${words(letter.reason)} · ${counted(letter.size, "byte")}`),
  body(letter.body),
  table(letter.attempts, (each) => each.time, {
    Time: (each) => clock(each.time),
    Status: (each) => number(each.status),
    Answer: (each) => each.answer && code(each.answer),
  }, "It was never sent."),
];

export const replayForm = () => [
  h("label", {}, "Send again the events of the last",
    h("select", { name: "seconds" }, [900, 3600, 7200, 21600, 86400, 604800].map((seconds) =>
      h("option", { value: `${seconds}` }, duration(seconds))))),
  h("label", {}, h("input", { type: "checkbox", name: "new_ids" }),
    "With new IDs, for a receiver that drops repeats"),
];
