// The token lives in this tab's sessionStorage, and leaves it only in a header to the gateway.

const TIMEOUT_MS = 30_000;
const QUEUED_POLLS = 5; // the gateway holds each for up to 10 s

export class Refused extends Error {}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** A GET, or with a body a POST. */
export async function call(path, body) {
  if (/[^ -~]/.test(token.get())) throw new Refused(); // no header can carry it
  const response = await fetch(`admin/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.status === 401) throw new Refused();
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Error(answer?.error ?? `The answer was HTTP ${response.status}, without JSON.`);
}

export const page = (path, cursor, query) =>
  call(`${path}?${new URLSearchParams({ ...query, ...(cursor && { cursor }) })}`);

/** The status, with the tasks of all its pages. */
export async function status() {
  const tasks = [];
  let last;
  do {
    last = await page("status", last?.next_cursor, { limit: 1000 });
    tasks.push(...last.tasks);
  } while (last.next_cursor);
  return { ...last, tasks };
}

/** The command's receipt. It has no outcome if it is still queued after a minute. */
export async function command(path, body) {
  const receipt = await call(path, body);
  for (let polls = 0; !receipt.outcome && polls < QUEUED_POLLS; polls++) {
    receipt.outcome = (await call(`commands/${receipt.id}`)).outcome;
  }
  return receipt;
}
