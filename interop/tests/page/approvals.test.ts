import assert from "node:assert/strict";
import { test } from "node:test";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { textResult } from "../../fixtures/sdk/toolbox.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { assertExit, EXIT } from "../../harness/mcpkeep.ts";
import { Scene } from "./scene.ts";

test("a call that waits shows its exact arguments, and is denied or allowed once", async (t) => {
  const { endpoint, journal } = await remoteServer(t, { era: "stateless", transport: "http" });
  const scene = await Scene.loggedIn(t);
  await scene.mcpkeep.add("box", endpoint, "--ask-writes");
  const given = '{"id": 12345678901234567890123, "note": "<b>a\u200b</b>\\nand more"}';
  const call = () => scene.mcpkeep.run("call", "box", "count", given);
  const card = scene.page.getByRole("group", { name: /^Call / });
  const decide = async (label: string) => {
    assertExit(await call(), EXIT.usage);
    await card.waitFor();
    const values = await card.getByRole("definition").allInnerTexts();
    assert.deepEqual(values, ["12345678901234567890123", "<b>a\\u{200b}</b>\nand more"]);
    assert.equal(await scene.page.title(), "(1) mcpkeep");
    await buttonIn(card, label).click();
    await card.waitFor({ state: "detached" });
    await shows(scene.body, "call again");
  };

  await decide("Deny");
  assert.match((await call()).stderr, /denied this call/);
  await decide("Allow once");
  assertExit(await call(), EXIT.done);
  assert.equal(journal.count("counted"), 1);
});

test("a double click decides one call, although the next one moves under the pointer", async (t) => {
  const { endpoint } = await remoteServer(t, { era: "stateless", transport: "http" });
  const scene = await Scene.loggedIn(t);
  await scene.mcpkeep.add("box", endpoint, "--ask-writes");
  const call = (path: string) => scene.mcpkeep.run("call", "box", "count", `{"path": "${path}"}`);
  const [cards, { mouse }] = [scene.page.getByRole("group", { name: /^Call / }), scene.page];
  await call("one");
  await call("null");
  await shows(cards.nth(1), '"null"');
  await buttonIn(cards.first(), "Allow once").click();
  await shows(scene.body, "1 call to approve");
  await buttonIn(cards, "Allow once").hover();
  await mouse.down({ clickCount: 2 });
  await mouse.up({ clickCount: 2 });

  await buttonIn(cards, "Deny").click();
  await cards.waitFor({ state: "detached" });
  assert.match((await call("null")).stderr, /denied this call/);
});

test("a server is set to ask first or to be read-only, and Try allows its own call", async (t) => {
  let runs = 0;
  const { url } = await scriptedServer(t, {
    list: () => [
      tool("look", "Reads", { annotations: { readOnlyHint: true } }),
      tool("wipe", "Deletes", { annotations: { destructiveHint: true } }),
    ],
    call: () => textResult(`run ${++runs}`),
  });
  const scene = await Scene.loggedIn(t);
  const { dialog, page } = scene;
  await scene.add("box", url, "ready");
  await scene.openDetail("box");
  const row = (name: string) => dialog.getByRole("listitem").filter({ hasText: name });
  await shows(row("look"), "Read-only");
  await shows(row("wipe"), "Destructive");

  await dialog.getByLabel("Tools that may write").selectOption("Ask me first");
  await shows(row("wipe"), "Asks first");
  await buttonIn(dialog, "Try wipe").click();
  await buttonIn(dialog, "Run").click();
  await buttonIn(dialog, "Deny").click();
  await shows(dialog, "This call was denied");
  await buttonIn(dialog, "Run").click();
  await buttonIn(dialog, "Allow once").click();
  await shows(dialog, "run 1");
  await page.keyboard.press("Escape");

  await dialog.getByLabel("Tools that may write").selectOption("Never run (read-only)");
  await shows(row("wipe"), "Not allowed");
  assert.deepEqual([await scene.mcpkeep.toolNames("box"), runs], [["box_look"], 1]);
});
