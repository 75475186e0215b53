import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { Scene } from "./scene.ts";

/** The Try dialog of a tool that returns its arguments. */
async function trying(t: TestContext) {
  const inputSchema = { type: "object" as const, properties: { text: { type: "string" } } };
  const { url } = await scriptedServer(t, { list: () => [tool("say", "Says", { inputSchema })] });
  const scene = await Scene.loggedIn(t);
  const { dialog, page } = scene;
  await scene.add("box", url, "ready");
  await scene.openDetail("box");
  await buttonIn(dialog, "Try say").click();
  const isShown = async (words: string) =>
    (await dialog.getByText(words).filter({ visible: true }).count()) > 0;

  /** Holds the next call back until the function that it gives is called. */
  const holdCall = async () => {
    let release = () => {};
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    await page.route("**/call", (route) => released.then(() => route.continue()), { times: 1 });
    return release;
  };
  return { page, dialog, isShown, holdCall, text: dialog.getByLabel("text (optional)") };
}

test("pasted line breaks reach the tool", async (t) => {
  const { page, dialog, text } = await trying(t);
  const pasted = "-- all of them\nDELETE FROM notes\n\tWHERE id = 1\n";
  await text.focus();
  await page.keyboard.insertText(pasted);
  await buttonIn(dialog, "Run").click();
  await shows(dialog, JSON.stringify({ text: pasted }));
});

test("a result is folded away when its arguments are edited, even while it runs", async (t) => {
  const { dialog, text, isShown, holdCall } = await trying(t);
  const earlier = dialog.getByText("An earlier call");
  await text.fill("one");
  await buttonIn(dialog, "Run").click();
  await shows(dialog, '{"text":"one"}');
  await text.fill("two");
  await earlier.waitFor();
  assert.equal(await isShown('{"text":"one"}'), false);

  const release = await holdCall();
  await buttonIn(dialog, "Run").click();
  await earlier.waitFor({ state: "detached" });
  await text.fill("three");
  release();
  await earlier.waitFor();
  assert.equal(await isShown('{"text":"two"}'), false);
  await earlier.click();
  await shows(dialog, '{"text":"two"}');
});

test("a slow call from the form is not shown under the JSON of a later one", async (t) => {
  const { dialog, text, isShown, holdCall } = await trying(t);
  const release = await holdCall();
  await text.fill("slow");
  await buttonIn(dialog, "Run").click();
  await dialog.getByRole("tab", { name: "JSON" }).click();
  await dialog.getByRole("textbox", { name: "Arguments" }).fill('{"text": "quick"}');
  await buttonIn(dialog, "Run").click();
  await shows(dialog, '{"text":"quick"}');

  release();
  await dialog.getByText('{"text":"slow"}').first().waitFor({ state: "attached" });
  assert.equal(await isShown('{"text":"slow"}'), false);
  await dialog.getByRole("tab", { name: "Form" }).click();
  await shows(dialog, '{"text":"slow"}');
  assert.equal(await isShown('{"text":"quick"}'), false);
});
