// The servers that are compared, and what the client does with each.
import assert from "node:assert/strict";
import { join } from "node:path";
import { z } from "zod";
import { onLoopback } from "../../fixtures/on-loopback.ts";
import { ERAS, type Era, ToolResult, textOf } from "../../harness/host.ts";
import type { Command } from "../../harness/process.ts";
import { pythonTool } from "../../harness/python.ts";
import { until } from "../../harness/wait.ts";
import type { Session } from "./session.ts";

export interface Script {
  name: string;
  eras: readonly Era[];
  server: Command;
  run(session: Session): Promise<void>;
}

const fixture = (path: string) => join(import.meta.dirname, "../../fixtures", path);
const PYTHON = pythonTool("python");

async function says(result: Promise<unknown>, pattern: RegExp): Promise<void> {
  assert.match(textOf(ToolResult.parse(await result)), pattern);
}

async function list(session: Session, ...kinds: string[]): Promise<void> {
  for (const kind of kinds) await session.request(`${kind}/list`);
}

async function research(session: Session, args: Record<string, unknown>) {
  const created = await session.call("simulate-research-query", args, { task: { ttl: 60_000 } });
  return z.object({ task: z.object({ taskId: z.string() }) }).parse(created).task;
}

async function useEverything(session: Session): Promise<void> {
  // The server adds the tools that depend on a client's capabilities after the handshake.
  await says(session.call("echo", { message: "héllo" }), /héllo/);
  await list(session, "tools", "prompts", "resources", "resources/templates");
  await session.call("get-tiny-image");
  await session.call("get-annotated-message", { messageType: "error", includeImage: true });
  await session.call("get-structured-content", { location: "Chicago" });
  await session.call("get-resource-links", { count: 2 });
  await session.call("get-sum", { a: "one" });
  await says(session.call("trigger-long-running-operation", { duration: 0.2, steps: 2 }), /2/);
  await says(session.call("trigger-sampling-request", { prompt: "2 + 2?" }), /Four/);
  await says(session.call("trigger-elicitation-request"), /Ada/);
  await session.request("prompts/get", { name: "args-prompt", arguments: { city: "Oslo" } });
  await session.request("completion/complete", {
    ref: { type: "ref/prompt", name: "completable-prompt" },
    argument: { name: "department", value: "S" },
  });
  await session.request("resources/read", { uri: "demo://resource/static/document/features.md" });
  await assert.rejects(session.request("resources/read", { uri: "demo://none" }));
  await assert.rejects(session.request("example/none"));

  const task = await research(session, { topic: "tea", ambiguous: true });
  await says(session.request("tasks/result", task), /Clarification\*\*: current/);
  await until("the task's end is announced", () =>
    session.received.some(({ params }) => params?.status === "completed"),
  );
  assert.equal((await session.request("tasks/get", task)).status, "completed");
  await list(session, "tasks");
  await assert.rejects(session.request("tasks/cancel", task));
}

async function useApp(session: Session): Promise<void> {
  await list(session, "tools", "resources");
  await says(session.call("show", { count: 1 }), /is 1/);
  await session.request("resources/read", { uri: "ui://counter/view.html" });
  // A host passes on a view's calls as its own.
  await says(session.call("increase", { count: 1 }), /is 2/);
}

async function usePython(session: Session): Promise<void> {
  await list(session, "tools", "prompts", "resources", "resources/templates");
  await says(session.call("cook", { dish: "soup" }), /soup/);
  await says(session.call("seat"), /Welcome, Ada/);
  assert.equal((await session.call("burn")).isError, true);
  await session.request("prompts/get", { name: "review", arguments: { dish: "soup" } });
  await session.request("resources/read", { uri: "menu://today" });
  await session.request("resources/read", { uri: "photo://soup" });
  await assert.rejects(session.request("resources/read", { uri: "menu://none" }));
}

export const SCRIPTS: readonly Script[] = [
  {
    name: "server-everything",
    eras: ["handshake"],
    server: onLoopback("@modelcontextprotocol/server-everything/dist/index.js", "stdio"),
    run: useEverything,
  },
  {
    name: "a server on the Apps SDK",
    eras: ERAS,
    server: { command: process.execPath, args: [fixture("app.ts")] },
    run: useApp,
  },
  {
    name: "a server on the Python SDK",
    eras: ERAS,
    server: { command: PYTHON, args: [fixture("python/server.py")] },
    run: usePython,
  },
];
