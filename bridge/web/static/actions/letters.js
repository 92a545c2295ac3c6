// Replaying and discarding dead letters: one, a selection, or all those of a feed or endpoint.

import * as api from "../api.js";
import { ask } from "../dialog.js";
import { h, redraw } from "../dom.js";
import { counted, number } from "../format.js";
import { notify } from "../notice.js";
import { prose } from "../widgets.js";
import { action, command } from "./action.js";
import { destinationField, destinations } from "./destination.js";

const STEPS = 20; // of the progress bar, within these sizes of a batch
const SMALLEST_BATCH = 50;
const LARGEST_BATCH = 1000;

const VERBS = {
  replay: {
    name: "Replay",
    done: "Replayed",
    effect: "Each is tried again. One that fails every attempt becomes a dead letter again.",
  },
  discard: {
    name: "Discard",
    done: "Discarded",
    effect: "A discarded event is never delivered. This cannot be undone.",
    isDestructive: true,
  },
};

/** For these letters, which all have one task. `then` runs if they have been dealt with. */
export const lettersAction = (verb, text, letters, { then, ...options }) =>
  action(text, async () => {
    if (await dealWith(verb, letters[0], letters.length, letters.map(({ id }) => id))) then?.();
  }, { lock: "letters", ...options });

/** For all the letters of a task. They are counted again, since the page may be a moment old. */
export const allLettersAction = (verb, text, task, options) =>
  action(text, async () => {
    const { total } = await api.get("dead-letters", { [task.kind]: task.name, limit: 1 });
    if (total) await dealWith(verb, task, total);
    else notify(`${task.name} has no dead letters.`, "good");
  }, { lock: "letters", ...options });

async function dealWith(verb, { kind, name }, total, ids) {
  const { name: verbName, effect, isDestructive } = VERBS[verb];
  const choices = verb === "replay" && (await choicesIfRemoved(kind, name));
  const what = counted(total, "dead letter");
  const isPlain = ids?.length === 1 && !choices && !isDestructive;
  const answer = isPlain ? {} : await ask(({ to }) => ({
    title: `${verbName} ${what} of ${name}?`,
    content: [
      h("p", {}, choices && `${name} is no longer configured, so another ${kind} must take its events. `, effect),
      choices && destinationField(kind, choices),
    ],
    confirm: `${verbName} ${what}`,
    isReady: !choices || Boolean(to),
    isDestructive,
  }));
  if (!answer) return false;
  const body = { [kind]: name, to: answer.to };
  if (ids) return command(`dead-letters/${verb}`, { ...body, ids });
  return inBatches(verb, name, body, total);
}

async function choicesIfRemoved(kind, name) {
  const { tasks: [task] } = await api.get("status", { kind, name });
  return task?.condition.state === "removed" && destinations(task);
}

/** Takes the oldest `total` and no more, so that letters which arrive meanwhile are left alone. */
async function inBatches(verb, name, body, total) {
  const size = Math.min(LARGEST_BATCH, Math.max(SMALLEST_BATCH, Math.ceil(total / STEPS)));
  const progress = { done: 0, isOver: false, isClosed: false, problem: null };
  const summary = () => `${VERBS[verb].done} ${number(progress.done)} of ${counted(total, "dead letter")}.`;
  ask(() => ({
    title: `${VERBS[verb].name} the dead letters of ${name}`,
    content: [
      h("progress", { max: total, value: progress.done, "aria-label": "Progress" }),
      h("p", { role: "status" }, summary()),
      progress.problem && h("p", { class: "error", role: "alert" }, prose(progress.problem)),
    ],
    dismiss: progress.isOver ? "Close" : "Stop",
  })).then(() => (progress.isClosed = true));

  while (progress.done < total && !progress.isClosed && !progress.problem) {
    const batch = { ...body, all: true, limit: Math.min(size, total - progress.done) };
    const { ok, count, message } = await api.command(`dead-letters/${verb}`, batch)
      .then(({ outcome }) => outcome, (error) => ({ ok: false, count: 0, message: error.message }));
    progress.done += count;
    if (!ok || !count) progress.problem = message;
    redraw();
  }
  progress.isOver = true;
  redraw();
  if (progress.isClosed) notify([summary(), progress.problem].join(" "), progress.done < total ? "bad" : "good");
}
