// An agent's turn loop over the REST API. Each line of input is a turn, and stands for what a model
// would choose: a tool's name and its arguments, such as `linear_list_issues {"limit": 3}`.
//
//   MCPKEEP_KEY=$(mcpkeep key create) node turn-loop.ts servers.json

import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

type Reply<T> = T | { error: { message: string; auth_url?: string } };
type Notices = { notices: { text: string }[]; next: number };
type Toolset = { tools: { name: string }[]; instructions: string };
type Result = { content: { text?: string }[] };

const { MCPKEEP_URL = "http://127.0.0.1:7420", MCPKEEP_KEY } = process.env;
const serversFile = process.argv[2] ?? "servers.json";

async function request<T>(method: string, path: string, body?: string): Promise<Reply<T>> {
  const response = await fetch(`${MCPKEEP_URL}/v1/agents/support/${path}`, {
    method,
    headers: { Authorization: `Bearer ${MCPKEEP_KEY}`, "Content-Type": "application/json" },
    body,
  });
  return (await response.json()) as Reply<T>;
}

function orThrow<T extends object>(reply: Reply<T>): T {
  if ("error" in reply) throw new Error(reply.error.message);
  return reply;
}

// Store this with the conversation, and a restart neither loses nor repeats a notice.
let lastNotice = 0;

for await (const line of createInterface({ input: process.stdin })) {
  // The file is `{"servers": {name: spec}}`, and may change between turns.
  orThrow(await request<object>("PUT", "servers?wait=30", await readFile(serversFile, "utf8")));

  for (;;) {
    const page = orThrow(await request<Notices>("GET", `notices?after=${lastNotice}`));
    if (page.notices.length === 0) break;
    for (const { text } of page.notices) console.log(`notice: ${text}`);
    lastNotice = page.next;
  }

  const { tools } = orThrow(await request<Toolset>("GET", "toolset"));
  console.log(`tools: ${tools.map(({ name }) => name).join(" ")}`);

  const [, tool = "", args] = /^\s*(\S*)\s*(.*)$/.exec(line) ?? [];
  const path = `tools/${encodeURIComponent(tool)}/call`;
  const reply = await request<Result>("POST", path, `{"arguments": ${args || "{}"}}`);
  // A failed call is news for the model, not the end of the loop.
  if ("error" in reply) console.log(`failed: ${reply.error.message} ${reply.error.auth_url ?? ""}`);
  else console.log(`result: ${reply.content.map(({ text }) => text).join("\n")}`);
}
