// The buttons of a feed or endpoint.

import { path } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { action, command } from "./action.js";
import { destinationField, destinations } from "./destination.js";
import { allLettersAction } from "./letters.js";
import { sendAgain, sendTest } from "./sending.js";

const PAUSED_STATES = ["paused_by_operator", "paused", "paused_by_owner", "gone"];

const order = ({ kind, name }, verb, body) => command(path`${kind}s/${name}/${verb}`, body);

const taskAction = (task, text, work) =>
  action(text, () => work(task), { lock: `${task.kind}/${task.name}`, subject: task.name });

/** The few that fit in a list's row. */
export function rowActions(task) {
  const { state } = task.condition;
  const isPaused = PAUSED_STATES.includes(state);
  const { dead_letters: letters, parked_events: failing } = task.figures;
  const mayRetry = state === "running" ? failing > 0 : !["removed", "paused_by_operator"].includes(state);
  return [
    letters > 0 && allLettersAction("replay", "Replay dead letters", task, { subject: `of ${task.name}` }),
    mayRetry && taskAction(task, "Retry", () => order(task, "retry")),
    state !== "removed" && taskAction(task, isPaused ? "Resume" : "Pause", () => order(task, isPaused ? "resume" : "pause")),
  ];
}

export function pageActions(task) {
  const { kind, condition, figures } = task;
  if (condition.state === "removed") {
    const hasBacklog = figures.backlog_events != null;
    return [rowActions(task), hasBacklog && [taskAction(task, "Move backlog", move), taskAction(task, "Forget", forget)]];
  }
  if (kind === "feed") return [rowActions(task), taskAction(task, "Take a snapshot", snapshot)];
  return [
    rowActions(task),
    figures.parked_events > 0 && taskAction(task, "Skip failing event", skip),
    taskAction(task, "Send a test", sendTest),
    taskAction(task, "Send events again", sendAgain),
  ];
}

async function confirmed(task, verb, { text, ...dialog }) {
  if (await ask(() => ({ content: h("p", {}, text), ...dialog }))) await order(task, verb);
}

const snapshot = (task) => confirmed(task, "snapshot", {
  title: `Take a snapshot of ${task.name}?`,
  text: "The feed publishes one event for every note in the account, and its endpoints receive them. " +
    "How many that is becomes known only as the notes are listed, and this page shows the count.",
  confirm: "Take a snapshot",
});

const skip = (task) => confirmed(task, "skip", {
  title: `Skip 1 event of ${task.name}?`,
  text: "The oldest failing event becomes a dead letter, which you can replay later. The events behind it go on.",
  confirm: "Skip 1 event",
});

const forget = (task) => confirmed(task, "forget", {
  title: `Forget ${task.name}?`,
  text: `Its stored state is deleted, and its ${undelivered(task)} will never be sent. This cannot be undone.`,
  confirm: `Drop ${undelivered(task)}`,
  isDestructive: true,
});

async function move(task) {
  const choices = await destinations(task);
  const answer = await ask(({ to }) => ({
    title: `Move ${undelivered(task)} of ${task.name}?`,
    content: [
      h("p", {}, `The ${task.kind} that you choose goes on from where ${task.name} stopped.`),
      destinationField(task.kind, choices),
    ],
    confirm: `Move ${undelivered(task)}`,
    isReady: Boolean(to),
  }));
  if (answer) await order(task, "move", answer);
}

const undelivered = ({ figures }) => counted(figures.backlog_events, "undelivered event");
