import assert from "node:assert/strict";
import { test } from "node:test";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { textResult } from "../../fixtures/sdk/toolbox.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { until } from "../../harness/wait.ts";
import { Scene } from "./scene.ts";

test("each agent's calls arrive live, are filtered, and open with their values", async (t) => {
  const server = await scriptedServer(t, {
    list: () => [tool("find", "Finds"), tool("fail", "Fails")],
    call: (name) => ({ ...textResult(`<b>${name} answered</b>`), isError: name === "fail" }),
  });
  const scene = await Scene.loggedIn(t);
  const { page, mcpkeep, dialog } = scene;
  const rows = page.getByRole("list", { name: "Calls" }).getByRole("listitem");
  const lists = (...tools: string[]) =>
    until(
      `the list has ${tools}`,
      async () => `${await rows.locator("code").allInnerTexts()}` === `${tools}`,
    );
  await mcpkeep.add("box", server);
  await mcpkeep.add("crate", server, "--agent", "night");
  await scene.openView("Activity");
  await shows(scene.body, "No calls yet");

  await mcpkeep.run("call", "box", "find", '{"id": 12345678901234567890123}');
  await mcpkeep.run("call", "crate", "fail", "--agent", "night");
  await lists("fail", "find");
  for (const [filter, option, found] of [
    ["agent", "night", "fail"],
    ["server", "box", "find"],
    ["outcome", "Tool error", "fail"],
  ] as const) {
    await page.getByLabel(`Filter by ${filter}`).selectOption(option);
    await lists(found);
    await page.getByLabel(`Filter by ${filter}`).selectOption("");
    await lists("fail", "find");
  }
  await rows.first().click();
  await shows(dialog, "Agent night on crate");
  await shows(dialog, "<b>fail answered</b>");
  await page.keyboard.press("Escape");
  await page.getByLabel("Search by tool").fill("ind");
  await lists("find");
  await rows.first().click();
  assert.equal(await dialog.getByRole("definition").innerText(), "12345678901234567890123");
});

test("older calls stay in the list while new ones arrive, and a server's log is shown", async (t) => {
  let calls = 0;
  const { url } = await scriptedServer(t, {
    list: () => [tool("note", "Logs")],
    call: async (_name, { log }) => log(`<i>line ${++calls}</i>`).then(() => textResult("noted")),
  });
  const scene = await Scene.loggedIn(t);
  const request = { method: "POST", headers: await scene.admin() };
  const call = async () =>
    (await fetch(`${scene.origin}/v1/agents/default/tools/box_note/call`, request)).text();
  const rows = scene.page.getByRole("list", { name: "Calls" }).getByRole("listitem");
  await scene.add("box", url, "ready");
  await Promise.all(Array.from({ length: 55 }, call));
  await until("all are logged", async () => {
    const reply = await fetch(`${scene.origin}/v1/calls?limit=100`, { headers: request.headers });
    return (await reply.text()).match(/"tool"/g)?.length === 55;
  });

  await scene.openView("Activity");
  await buttonIn(scene.body, "Show older calls").click();
  await rows.nth(54).waitFor();
  await call();
  await rows.nth(55).waitFor();
  assert.equal(await rows.count(), 56);

  await scene.openView("Servers");
  await scene.openDetail("box");
  await scene.dialog.getByRole("tab", { name: "Log" }).click();
  await shows(scene.dialog, "<i>line 56</i>");
  await call();
  await shows(scene.dialog, "<i>line 57</i>");
});
