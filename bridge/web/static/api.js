// The token lives in this tab's sessionStorage, and leaves it only in a header to the gateway.

const TIMEOUT_MS = 30_000;
const QUEUED_POLLS = 60;

export class Refused extends Error {}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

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

/** The command's outcome, or null if it is still queued after a minute. */
export async function command(path, body) {
  let { id, outcome } = await call(path, body);
  for (let polls = 0; !outcome && polls < QUEUED_POLLS; polls++) {
    await sleep(1000);
    ({ outcome } = await call(`commands/${id}`));
  }
  return outcome;
}
