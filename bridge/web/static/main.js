// Keeps the page in step with the gateway, and says so when it cannot.

import * as api from "./api.js";
import { h, render } from "./dom.js";
import * as views from "./views.js";

const REFRESH_MS = 2000;
const NOTICE_MS = 8000;
const MORE_ROWS = 50;

const $ = (selector) => document.querySelector(selector);
const shown = {}; // rows, by list
const data = {}; // the last good answers
let letterCursor = null;
let refreshes = 0;
let noticeTimer;

const act = {
  order: ({ kind, name }, verb, body = {}) =>
    command(`${kind}s/${encodeURIComponent(name)}/${verb}`, body),

  async replay(task) {
    const form = await ask(`Replay to ${task.name}`, views.replayForm(), "Replay");
    if (!form) return;
    const since = data.status.time - Number(form.get("seconds"));
    await act.order(task, "replay", { since, new_ids: form.has("new_ids") });
  },

  viewEvent: (event) => ask(`Event ${event.id}`, views.event(event)),

  viewLetter: ({ id, event_id }) =>
    api.call(`dead-letters/${encodeURIComponent(id)}`).then(
      (letter) => ask(`Dead letter ${event_id}`, views.letter(letter)),
      (error) => notify(error.message, "bad")),

  replayLetter: ({ id }) => command("dead-letters/replay", { ids: [id] }),

  async discardLetter({ id, event_id, task }) {
    const warning = h("p", {}, `Event ${event_id} of ${task} is deleted. This cannot be undone.`);
    if (await ask("Discard this dead letter?", warning, "Discard")) {
      await command("dead-letters/discard", { ids: [id] });
    }
  },

  turnTo(cursor) {
    letterCursor = cursor;
    refresh();
  },
};

async function command(path, body) {
  notify("Waiting for the replica that runs it…", "waiting");
  try {
    const { outcome, warning } = await api.command(path, body);
    if (outcome) notify(`${outcome.message} ${warning ?? ""}`, outcome.ok && !warning ? "good" : "bad");
    else notify("Still queued: no replica has taken the command yet.", "bad");
  } catch (error) {
    notify(error.message, "bad");
  }
  await refresh();
}

function notify(text, tone) {
  clearTimeout(noticeTimer);
  Object.assign($("#notice"), { textContent: text, className: tone });
  if (tone !== "waiting") noticeTimer = setTimeout(() => render($("#notice")), NOTICE_MS);
}

/** Opens the dialog. Gives its form's data if the user confirms. */
async function ask(title, content, confirm = "") {
  const dialog = $("dialog");
  render($("#dialog-title"), title);
  render($("#dialog-body"), content);
  Object.assign($("#confirm"), { textContent: confirm, hidden: !confirm });
  $("dialog form").reset();
  dialog.returnValue = "";
  dialog.showModal();
  $("#dismiss").focus();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  return dialog.returnValue ? new FormData($("dialog form")) : null;
}

function list(name) {
  shown[name] ??= views.ROWS;
  const showMore = () => {
    shown[name] += MORE_ROWS;
    draw();
  };
  return { filter: $("#filter").value, shown: shown[name], showMore };
}

function draw() {
  const { status, letters, events } = data;
  const focused = document.activeElement;
  if (status) {
    render($("#freshness"), `${status.replica ?? "starting"} · updated ${views.clock(status.time)}`);
    render($("#attention"), views.attention(status, list("attention")));
    render($("#feeds"), views.tasks("feed", status, list("feeds"), act));
    render($("#endpoints"), views.tasks("endpoint", status, list("endpoints"), act));
    render($("#attempts"), views.attempts(status, list("attempts")));
  }
  if (letters) render($("#letters"), views.letters(letters, !letterCursor, act));
  if (events) render($("#events"), views.events(events, act));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // its row moved
}

function askForToken(refusal) {
  api.token.forget();
  render($("#refusal"), refusal);
  $("main").hidden = true;
  $("#sign-in").hidden = false;
  $("#sign-in input").focus();
}

/** Each part stands alone: status still answers while the store, and so the lists, are away. */
async function refresh() {
  if (!api.token.get()) return;
  const turn = ++refreshes;
  const parts = {
    status: api.status(),
    letters: api.page("dead-letters", letterCursor, { limit: views.ROWS }),
    events: api.page("events", null, { limit: views.ROWS }),
  };
  let failure;
  await Promise.all(Object.entries(parts).map(([name, part]) => part.then((answer) => {
    if (turn !== refreshes) return;
    data[name] = answer;
    $("#sign-in").hidden = true;
    $("main").hidden = false;
    draw();
  }, (error) => (failure ??= error))));
  if (turn !== refreshes) return;
  if (failure instanceof api.Refused) return askForToken("The gateway refused this token.");
  $("main").hidden = false;
  render($("#trouble"), failure && `Not up to date, and trying again. ${failure.message}`);
}

function takeTokenFromAddress() {
  const [, given] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!given) return;
  history.replaceState(null, "", location.pathname);
  api.token.set(new URLSearchParams(`token=${given.replaceAll("+", "%2B")}`).get("token"));
}

$("#filter").oninput = draw;
$("#dismiss").onclick = () => $("dialog").close();
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  api.token.set($("#sign-in input").value.trim());
  event.target.reset();
  refresh();
};
addEventListener("hashchange", takeTokenFromAddress);

takeTokenFromAddress();
if (!api.token.get()) askForToken();
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
