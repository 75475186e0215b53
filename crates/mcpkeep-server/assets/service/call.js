// Calls a tool, and follows its progress.

import { ApiError, send } from "./api.js";
import { readEvents } from "./event-stream.js";

/** @import { Progress } from "./types.js" */

/**
 * Takes and gives JSON as text, in which no number is rounded. The server's own time-out applies.
 * @param {string} path
 * @param {string} json
 * @param {AbortController} stop
 * @param {(progress: Progress) => void} onProgress
 */
export async function callTool(path, json, stop, onProgress) {
  const body = { json: `{"arguments":${json}}`, signal: stop.signal };
  try {
    const request = send("POST", path, body);
    for await (const [name, data] of readEvents(request, stop)) {
      if (name === "result") return data;
      if (name === "error") throw new ApiError(200, JSON.parse(data).error);
      onProgress(JSON.parse(data));
    }
  } catch (error) {
    if (error instanceof ApiError) throw error;
  }
  throw new ApiError(0, { code: "outcome_unknown", message: "the connection broke" });
}
