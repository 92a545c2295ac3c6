// Calls to the gateway's admin API.

import { queryString } from "./router.js";
import { session } from "./session.js";

const TIMEOUT_MS = 30_000;
const QUEUED_POLLS = 5; // the gateway holds each for up to 10 s

/** Builds a path from a template, and keeps each value within its own segment. */
export const path = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));

export const get = (route, query = {}, signal) => call(route + queryString(query), { signal });

export const post = (route, body = {}, signal) =>
  call(route, { method: "POST", body: JSON.stringify(body), signal });

/** Posts a command, and gives its receipt once the replica that runs the task has carried it out. */
export async function command(route, body) {
  const receipt = await post(route, body);
  for (let polls = 0; !receipt.outcome && polls < QUEUED_POLLS; polls++) {
    receipt.outcome = (await get(path`commands/${receipt.id}`)).outcome;
  }
  if (!receipt.outcome) throw new Error("The command is still queued: no replica has taken it yet.");
  return receipt;
}

async function call(route, { signal, ...request }) {
  const { token } = session;
  if (!token || /[^ -~]/.test(token)) throw refusal(); // no header can carry it
  const signals = [session.signal, AbortSignal.timeout(TIMEOUT_MS), signal].filter(Boolean);
  const response = await fetch(`admin/v1/${route}`, {
    ...request,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    cache: "no-store",
    signal: AbortSignal.any(signals),
  }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.status === 401) throw refusal();
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const message = answer?.error ?? `The answer was HTTP ${response.status}, without JSON.`;
  throw Object.assign(new Error(message), { status: response.status });
}

function refusal() {
  if (session.token) session.signOut({ wasRefused: true });
  return new Error("The gateway refused the token.");
}
