// Follows a stream of server-sent events. `EventSource` cannot send the token's header.

import { send } from "./api.js";

const FIRST_PAUSE_MS = 500;
const MAX_PAUSE_MS = 5000;
/** Far longer than the gap between the server's keep-alive comments. */
const IDLE_TIMEOUT_MS = 60_000;

/**
 * Reconnects for ever. A hidden tab disconnects, since a browser allows only six connections to one
 * origin across all its tabs.
 * @param {string} path
 * @param {(name: string, data: string) => void} onEvent
 * @param {() => void} onLost
 */
export async function followEvents(path, onEvent, onLost) {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, MAX_PAUSE_MS)) {
    while (document.hidden) {
      await new Promise((shown) =>
        document.addEventListener("visibilitychange", shown, { once: true }),
      );
    }
    const stop = new AbortController();
    document.addEventListener("visibilitychange", () => stop.abort(), { signal: stop.signal });
    try {
      for await (const [name, data] of events(path, stop)) {
        pause = FIRST_PAUSE_MS / 2;
        onEvent(name, data);
      }
    } catch (error) {
      if (!document.hidden) console.debug("the stream of changes broke", error);
    }
    stop.abort();
    if (document.hidden) continue;
    onLost();
    await new Promise((over) => setTimeout(over, pause * (0.5 + Math.random())));
  }
}

/**
 * @param {string} path
 * @param {AbortController} stop
 * @returns {AsyncGenerator<[string, string]>}
 */
async function* events(path, stop) {
  const watchForSilence = () => setTimeout(() => stop.abort(), IDLE_TIMEOUT_MS);
  let silence = watchForSilence();
  const response = await send("GET", path, { signal: stop.signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    clearTimeout(silence);
    silence = watchForSilence();
    const blocks = (unread + chunk.value).split("\n\n");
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
