// All requests to the server. Addresses are relative, so that a proxy may serve it below a path.

const KEY = `key of ${location.pathname}`;
/** The server sends something every 15 s. */
const SILENCE_MS = 40_000;
const MAX_RETRY_MS = 5000;

/** The key stays in this tab, and travels only in a header. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/** `JSON.parse`, but an integer that a double would round is kept as it was written. */
export function parse(text) {
  const isRounded = (value, source) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return JSON.parse(text, (_, value, context) =>
    isRounded(value, context?.source) ? JSON.rawJSON(context.source) : value,
  );
}

class Refusal extends Error {
  constructor({ status, message }) {
    super(message);
    this.status = status;
  }
}

async function request(path, { headers, ...options }) {
  const authorization = key.get() && { Authorization: `Bearer ${key.get()}` };
  const response = await fetch(path, { ...options, headers: { ...headers, ...authorization }, redirect: "error" });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  const { status } = response;
  throw new Refusal({ status, message: reply?.error?.message ?? `The answer was HTTP ${status}` });
}

/** The name and data of each server-sent event. `EventSource` can neither send a header nor POST. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [partial, name] = ["", "message"];
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event: ")) name = line.slice(7);
      if (line.startsWith("data: ")) yield [name, line.slice(6)];
    }
  }
}

let skipWait = () => {};
export const retryNow = () => skipWait();

/** Passes on the server's events, and connects again until it is refused. Returns the refusal. */
export async function follow(onEvent, onCutOff) {
  for (let delay = 250; ; delay = Math.min(delay * 2, MAX_RETRY_MS)) {
    const connection = new AbortController();
    const expect = () => setTimeout(() => connection.abort(), SILENCE_MS);
    let [silence, cause] = [expect(), null];
    try {
      for await (const [name, text] of events(await request("console/events", { signal: connection.signal }))) {
        clearTimeout(silence);
        [silence, delay] = [expect(), 250];
        if (name === "end") cause = JSON.parse(text).message;
        else onEvent(name, JSON.parse(text));
      }
    } catch (error) {
      if (error.status === 401 || error.status === 403) return error;
      if (error instanceof Refusal) cause = error.message;
    } finally {
      clearTimeout(silence);
      connection.abort();
    }
    onCutOff(cause);
    await new Promise((resolve) => setTimeout((skipWait = resolve), delay));
  }
}

/** Returns the JSON-RPC reply. A call has no session, so aborting it cancels it. */
export async function callTool(name, values, signal, onNotification) {
  const params = { name, arguments: values, _meta: { progressToken: 1 } };
  const response = await request("mcp", {
    method: "POST",
    headers: { "Content-Type": "application/json", Accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
    signal,
  });
  if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) return parse(await response.text());
  for await (const [, text] of events(response)) {
    const message = parse(text);
    if (!message.method) return message;
    onNotification(message);
  }
  throw new Error("The connection ended before the reply came");
}

export const cancelCall = (id) => request(`console/calls/${id}`, { method: "DELETE" });
