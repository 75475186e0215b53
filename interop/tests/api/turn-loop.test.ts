import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { z } from "zod";
import { openLink } from "../../fixtures/oauth/browser.ts";
import { protectedServer } from "../../fixtures/oauth/protected-server.ts";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { scratchDirectory } from "../../harness/cleanup.ts";
import { Mcpkeep } from "../../harness/mcpkeep.ts";
import { Process } from "../../harness/process.ts";
import { until } from "../../harness/wait.ts";

const EXAMPLE = join(import.meta.dirname, "../../examples/turn-loop.ts");

test("the example follows a changing set of servers, through a sign-in", async (t) => {
  const open = (await remoteServer(t, { era: "stateless", transport: "http" })).endpoint;
  const locked = (await protectedServer(t)).endpoint;
  const mcpkeep = new Mcpkeep(t);
  const MCPKEEP_URL = await mcpkeep.serve();
  const MCPKEEP_KEY = z.object({ key: z.string() }).parse(await mcpkeep.json("key", "create")).key;
  const file = join(scratchDirectory(t), "servers.json");
  const env = { MCPKEEP_URL, MCPKEEP_KEY };
  const loop = new Process(t, { command: process.execPath, args: [EXAMPLE, file], env });

  function turn(servers: object, choice: string): Promise<string> {
    writeFileSync(file, JSON.stringify({ servers }));
    const start = loop.output.stdout.length;
    loop.write(`${choice}\n`);
    const whole = /^[\s\S]*(result|failed): .*\n/;
    return until("the turn ends", () => whole.exec(loop.output.stdout.slice(start))?.[0]);
  }

  const first = await turn({ open: { url: open.url } }, 'open_echo {"message": "hello"}');
  assert.match(first, /notice: The server open was attached/);
  assert.match(first, /tools: .*open_echo.*\nresult: hello\n/);

  const next = { locked: { url: locked.url } };
  const second = await turn(next, "locked_count");
  assert.match(second, /notice: The server open was detached/);
  assert.doesNotMatch(second, /open was attached|open_echo/);
  const link = /failed: .* (http:\S+)\n/.exec(second)?.[1];
  assert.ok(link, second);
  await openLink(link);

  const third = await turn(next, "locked_count");
  assert.match(third, /notice: The user has signed in to locked/);
  assert.match(third, /result: 1\n/);
});
