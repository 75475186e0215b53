// Follows a stream of server-sent events. `EventSource` cannot send the token's header.

import { send } from "./api.js";

const FIRST_PAUSE_MS = 500;
const MAX_PAUSE_MS = 5000;
/** Far longer than the gap between the server's keep-alive comments. */
const IDLE_TIMEOUT_MS = 60_000;

/**
 * Reconnects until `signal` aborts. A hidden tab disconnects, since a browser allows only six connections to one
 * origin across all its tabs.
 * @param {string} path
 * @param {(name: string, data: string) => void} onEvent
 * @param {() => void} onLost
 * @param {AbortSignal} signal
 */
export async function followEvents(path, onEvent, onLost, signal) {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, MAX_PAUSE_MS)) {
    while (document.hidden) {
      await new Promise((shown) =>
        document.addEventListener("visibilitychange", shown, { once: true }),
      );
    }
    if (signal.aborted) return;
    const stop = new AbortController();
    signal.addEventListener("abort", () => stop.abort(), { signal: stop.signal });
    document.addEventListener("visibilitychange", () => stop.abort(), { signal: stop.signal });
    try {
      const request = send("GET", path, { signal: stop.signal });
      for await (const [name, data] of readEvents(request, stop)) {
        if (signal.aborted) return;
        pause = FIRST_PAUSE_MS / 2;
        onEvent(name, data);
      }
    } catch (error) {
      if (!stop.signal.aborted) console.debug("the stream of changes broke", error);
    }
    stop.abort();
    if (document.hidden || signal.aborted) continue;
    onLost();
    await new Promise((over) => setTimeout(over, pause * (0.5 + Math.random())));
  }
}

/**
 * Each event's name and data.
 * @param {Promise<Response>} request
 * @param {AbortController} stop Ends the request. It is used after a long silence.
 * @returns {AsyncGenerator<[string, string]>}
 */
export async function* readEvents(request, stop) {
  const watchForSilence = () => setTimeout(() => stop.abort(), IDLE_TIMEOUT_MS);
  let silence = watchForSilence();
  const response = await request;
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    clearTimeout(silence);
    silence = watchForSilence();
    unread += chunk.value;
    if (!chunk.value.includes("\n")) continue;
    const blocks = unread.split("\n\n");
    unread = blocks.pop() ?? "";
    for (const block of blocks) {
      const data = field(block, "data");
      if (data) yield [field(block, "event"), data];
    }
  }
}

/**
 * @param {string} block
 * @param {string} name
 */
function field(block, name) {
  const lines = block.split("\n").filter((line) => line.startsWith(`${name}:`));
  return lines.map((line) => line.slice(name.length + 1).trimStart()).join("\n");
}
