import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type TestContext, test } from "node:test";
import type { Tool } from "@modelcontextprotocol/sdk/types.js";
import { type Script, scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { textResult } from "../../fixtures/sdk/toolbox.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { until } from "../../harness/wait.ts";
import { richResult } from "./samples.ts";
import { Scene } from "./scene.ts";

const ONE_TEXT: Tool["inputSchema"] = { type: "object", properties: { text: { type: "string" } } };

/** The Try dialog of a tool that, by default, returns its arguments. */
async function trying(t: TestContext, call?: Script["call"], inputSchema = ONE_TEXT) {
  const list = () => [tool("say", "Says", { inputSchema })];
  const { url } = await scriptedServer(t, { list, call });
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
    await page.route("**/stream", (route) => released.then(() => route.continue()), { times: 1 });
    return release;
  };
  const run = () => buttonIn(dialog, "Run").click();
  return {
    scene,
    run,
    page,
    dialog,
    isShown,
    holdCall,
    text: dialog.getByLabel("text (optional)"),
  };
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

test("a slow call from the form is not shown under JSON that was edited meanwhile", async (t) => {
  const { run, dialog, text, isShown, holdCall } = await trying(t);
  const release = await holdCall();
  await text.fill("slow");
  await run();
  await dialog.getByRole("tab", { name: "JSON" }).click();
  await dialog.getByRole("textbox", { name: "Arguments" }).fill('{"text": "quick"}');

  release();
  await shows(dialog, "An earlier call");
  assert.equal(await isShown('{"text":"slow"}'), false);
  await run();
  await shows(dialog, '{"text":"quick"}');
});

test("the form follows the schema, and shares its values with the JSON", async (t) => {
  const $defs = {
    Place: {
      type: "object",
      properties: { city: { type: "string" }, within: { $ref: "#/$defs/Place" } },
      required: ["city"],
    },
  };
  const properties = {
    limit: { type: "integer", minimum: 1, maximum: 50, default: 10 },
    place: { anyOf: [{ $ref: "#/$defs/Place" }, { type: "null" }] },
    text: { type: "string" },
  };
  const { scene, run, dialog } = await trying(t, undefined, { type: "object", properties, $defs });
  const [limit, json] = [
    dialog.getByLabel("limit"),
    dialog.getByRole("textbox", { name: "Arguments" }),
  ];
  const show = (name: string) => dialog.getByRole("tab", { name }).click();
  await shows(dialog, "At least 1 and at most 50. Default: 10.");
  for (const [typed, complaint] of [
    ["1.5", /whole number/],
    ["51", /at most 50/],
  ] as const) {
    await limit.fill(typed);
    await run();
    await scene.complains("limit (optional)", complaint);
  }
  await limit.fill("5");
  await run();
  await shows(dialog, '{"limit":5}');
  await dialog.getByLabel("within").fill('{"city": "Paris"}');
  await run();
  await scene.complains("city", /needs this/);

  await show("JSON");
  assert.deepEqual(JSON.parse(await json.inputValue()), {
    limit: 5,
    place: { within: { city: "Paris" } },
  });
  await json.fill("{");
  await show("Form");
  await scene.complains("Arguments", /JSON object/);
  await json.fill('{"place": {"city": "Oslo"}, "text": "", "id": 12345678901234567890123}');
  await show("Form");
  assert.deepEqual(
    [await dialog.getByLabel("city").inputValue(), await limit.inputValue()],
    ["Oslo", ""],
  );
  const sending = scene.page.waitForRequest("**/stream");
  await run();
  const sent = '{"arguments":{"place":{"city":"Oslo"},"text":"","id":12345678901234567890123}}';
  assert.equal((await sending).postData(), sent);
});

test("each kind of content is shown as data, and Copy takes all of it", async (t) => {
  const long = "x".repeat(150_000);
  const svg = btoa('<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>');
  const rich = richResult(30);
  const content: typeof rich.content = [
    ...rich.content,
    { type: "resource_link", name: "Script", uri: "javascript:alert(1)" },
    { type: "image", mimeType: "image/svg+xml", data: svg },
    { type: "text", text: long },
  ];
  const { run, page, dialog } = await trying(t, () => ({ ...rich, content }));
  await run();

  const image = dialog.getByRole("img", { name: "Image, 60 by 20 pixels" });
  await image.waitFor();
  const pixel =
    '[...document.querySelector("canvas").getContext("2d").getImageData(0, 0, 1, 1).data]';
  assert.deepEqual(await page.evaluate(pixel), [0x4f, 0x46, 0xe5, 0xff]);
  await buttonIn(dialog, "Play 30.0 s of audio").click();
  await buttonIn(dialog, "Stop").click();
  for (const words of ["Ask a week ahead.", "cannot be shown here", "javascript:alert(1)"])
    await shows(dialog, words);
  assert.deepEqual(await dialog.getByRole("link").allInnerTexts(), ["https://wiki.example/leave"]);
  const figure = (hasText: string) => dialog.getByRole("figure").filter({ hasText });
  const structured = await figure("Structured content").locator("pre").innerText();
  assert.equal(structured, JSON.stringify(rich.structuredContent, null, 2));
  const [saved] = await Promise.all([
    page.waitForEvent("download"),
    buttonIn(figure("days.csv"), "Save").click(),
  ]);
  assert.deepEqual(
    [saved.suggestedFilename(), readFileSync(await saved.path(), "utf8")],
    ["days.csv", "a,b"],
  );

  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await dialog.getByText("As JSON").click();
  await buttonIn(dialog, "Copy the whole result").click();
  const copied = await until("it is copied", () =>
    page.evaluate<string>("navigator.clipboard.readText()"),
  );
  assert.deepEqual(JSON.parse(copied), { ...rich, content });
});

test("a slow call shows its time and progress, is cancelled, and may have run if lost", async (t) => {
  let cancelled = 0;
  const { scene, run, dialog } = await trying(t, async (_name, { progress, signal }) => {
    await progress(2, 5);
    await once(signal, "abort");
    cancelled += 1;
    return textResult("stopped");
  });
  await run();
  await shows(dialog, "2 of 5");
  await shows(dialog, /Running for \d+ s/);
  await buttonIn(dialog, "Cancel").click();
  await shows(dialog, "it may already have run");
  await scene.focuses(buttonIn(dialog, "Run"));
  await until("the server is told", () => cancelled === 1);

  await run();
  await shows(dialog, "2 of 5");
  await scene.kill();
  await shows(dialog, "The call may or may not have run");
});
