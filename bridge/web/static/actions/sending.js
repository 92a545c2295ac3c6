// Sending to an endpoint by hand: a test, one event again, or the events of a period again.

import * as api from "../api.js";
import { body } from "../body.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { counted, took } from "../format.js";
import { clearNotice, notify } from "../notice.js";
import { use } from "../resources.js";
import { badge, code, field, loaded, muted, prose, row } from "../widgets.js";
import { command } from "./action.js";

const PERIODS = { "15 minutes": 900, hour: 3600, "6 hours": 21_600, day: 86_400, "7 days": 604_800 };
const SAMPLE_TYPES = ["bridge.test", "note.created", "note.updated", "bridge.content.updated"];

const request = ({ method, url, headers, body: text }) => [
  h("pre", { tabindex: "0", role: "group", "aria-label": "Headers" },
    [`${method} ${url}`, ...Object.entries(headers).map((header) => header.join(": "))].join("\n")),
  body(text, "Body of the request"),
];

export async function sendTest({ name }) {
  const answer = await ask(() => ({
    title: `Send 1 test event to ${name}?`,
    content: [
      h("p", {}, "The receiver gets a sample event, signed like any other. It is not stored or retried."),
      field("Type (optional)", h("input", { name: "type", list: "types", placeholder: "such as note.created", autocomplete: "off" })),
      h("datalist", { id: "types" }, SAMPLE_TYPES.map((value) => h("option", { value }))),
    ],
    confirm: "Send 1 test event",
  }));
  if (!answer) return;
  notify("Waiting for the receiver…", "waiting");
  const sent = await api.command(api.path`endpoints/${name}/test`, { type: answer.type.trim() || null });
  clearNotice();
  ask(() => ({
    title: `Test event to ${name}`,
    content: [
      row(h("h3", {}, "Answer"), badge(`${sent.answer.status ?? "failed"}`, sent.outcome.ok ? "good" : "bad"), muted(took(sent.answer.seconds))),
      sent.outcome.ok ? code(sent.answer.text) : h("p", {}, prose(sent.outcome.message)),
      sent.request && [h("h3", {}, "Request"), request(sent.request)],
    ],
  }));
}

/** The period ends when the dialog opens, so that the count is of the very events that are sent. */
export async function sendAgain({ name }) {
  const path = api.path`endpoints/${name}/replay`;
  const { time: until } = await api.get("status", { limit: 1 });
  const period = ({ seconds = Object.values(PERIODS)[0] }) => ({ since: until - seconds, until });
  const answer = await ask((fields) => {
    const dryRun = use("dry run", path, { ...period(fields), dry_run: true }, { method: "post", once: true });
    const count = dryRun.isCurrent ? dryRun.data.outcome.count : null;
    return {
      title: `Send events to ${name} again?`,
      content: [
        h("p", {}, "This repeats events that the receiver has already accepted. It leaves dead letters as they are."),
        field("Those of the last", h("select", { name: "seconds" },
          Object.entries(PERIODS).map(([text, value]) => h("option", { value }, text)))),
        h("label", { class: "row" }, h("input", { type: "checkbox", name: "new_ids" }), "With new IDs, for a receiver that drops repeats"),
        h("div", { role: "status" }, loaded(dryRun, ({ outcome, warning }) => muted(prose(outcome.message), " ", warning))),
      ],
      confirm: count == null ? "Counting…" : `Send ${counted(count, "event")} again`,
      isReady: count > 0,
    };
  });
  if (answer) await command(path, { ...period(answer), new_ids: "new_ids" in answer });
}

export async function resend({ id, feed }, endpoint) {
  const answer = await ask(() => ({
    title: `Send 1 event to ${endpoint} again?`,
    content: h("p", {}, "The receiver gets ", code(id), " once more, under the same ID."),
    confirm: "Send 1 event again",
  }));
  if (answer) await command(api.path`events/${id}/resend`, { endpoint, feed });
}

export const showRequest = ({ id, feed }, endpoint) => ask(() => ({
  title: `Request to ${endpoint}`,
  content: [
    row(badge("rebuilt", "neutral"), muted("Made now from the event and today's settings, without secrets. It is not a recording.")),
    loaded(use("request", api.path`events/${id}/request`, { endpoint, feed }, { once: true }), request),
  ],
}));
