import assert from "node:assert/strict";
import { test } from "node:test";
import { remoteServer } from "../../fixtures/sdk/server.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { assertExit, EXIT } from "../../harness/mcpkeep.ts";
import { Scene } from "./scene.ts";

test("a call that waits shows its exact arguments, and is denied or allowed once", async (t) => {
  const { endpoint, journal } = await remoteServer(t, { era: "stateless", transport: "http" });
  const scene = await Scene.loggedIn(t);
  await scene.mcpkeep.add("box", endpoint, "--ask-writes");
  const given = '{"id": 12345678901234567890123, "note": "<b>a\u200b</b>"}';
  const call = () => scene.mcpkeep.run("call", "box", "count", given);
  const card = scene.page.getByRole("group", { name: /^Call / });
  const decide = async (label: string) => {
    assertExit(await call(), EXIT.usage);
    await shows(card, '"id": 12345678901234567890123');
    await shows(card, "<b>a\\u{200b}</b>");
    await buttonIn(card, label).click();
    await card.waitFor({ state: "detached" });
  };

  await decide("Deny");
  assert.match((await call()).stderr, /denied this call/);
  await decide("Allow once");
  assertExit(await call(), EXIT.done);
  assert.equal(journal.count("counted"), 1);
});
