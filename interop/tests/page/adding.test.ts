import assert from "node:assert/strict";
import { test } from "node:test";
import { scriptedServer, tool } from "../../fixtures/sdk/scripted.ts";
import { buttonIn, shows } from "../../harness/chromium.ts";
import { Scene } from "./scene.ts";

const list = () => [tool("one", "The only one")];

test("what is typed is mended where its meaning is clear, and else explained", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  await scene.openAdd();
  await scene.submitAdd(" My Box ", `  ${url.replace("http://", "")} `);
  await scene.reaches("my-box", "ready");

  await scene.openAdd();
  for (const [name, address, field, complaint] of [
    ["other", "", "URL", /Enter the server's URL/],
    ["my-box", `${url}/elsewhere`, "Name", /already a server named my-box/],
    ["other", "not an address", "URL", /like https:/],
    ["..", url, "Name", /letters/],
    ["other", "ftp://127.0.0.1/", "URL", /like https:/],
    ["x".repeat(40), `${url}/more`, "Name", /32/],
  ] as const) {
    await scene.submitAdd(name, address);
    await scene.complains(field, complaint);
  }
  const stored = (await scene.mcpkeep.list()).map((status) => [status.name, status.url]);
  assert.deepEqual(stored, [["my-box", url]]);
});

test("one click adds a server that was found in the catalog", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const catalog = [{ id: "wiki", title: "Zebra handbook", description: "Ours", url }];
  const scene = await Scene.loggedIn(t, { catalog });
  await shows(scene.body, "Give your agent its tools");
  await buttonIn(scene.body, "Add your first server").click();
  const search = scene.dialog.getByRole("searchbox");
  await search.fill("qqqqqq");
  await shows(scene.dialog, "Nothing matches");
  await search.fill("zebra");
  await buttonIn(scene.dialog, "Add Zebra handbook").click();
  await scene.reaches("wiki", "ready");
  await scene.dialog.waitFor({ state: "detached" });
});

test("the catalog says “Added” of an entry's URL, and not of its name", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const catalog = [{ id: "wiki", title: "Zebra handbook", description: "Ours", url }];
  const scene = await Scene.loggedIn(t, { catalog });
  const find = async () => {
    await scene.openAdd();
    await scene.dialog.getByRole("searchbox").fill("zebra");
  };
  await scene.add("wiki", (await scriptedServer(t, { list })).url, "ready");
  await find();
  await buttonIn(scene.dialog, "Add Zebra handbook").click();
  await scene.reaches("wiki-2", "ready");
  await find();
  await shows(scene.dialog.getByRole("listitem").filter({ hasText: "Zebra" }), "Added");
});

test("a URL is added twice only after a warning, and a disabled server stays off", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  await scene.api("PUT", "/box", { url, disabled: true });
  await scene.reaches("box", "disabled");
  await scene.openAdd();
  await scene.submitAdd("Box", url);
  await scene.complains("Name", /box, which is disabled/);
  await scene.submitAdd("copy", url);
  await scene.complains("URL", /URL of box, which is disabled/);
  assert.equal((await scene.mcpkeep.list()).length, 1);

  await buttonIn(scene.dialog, "Add").click();
  await scene.reaches("copy", "ready");
  await scene.reaches("box", "disabled");
});

test("a URL that differs only in its hidden query is not said to be the same", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  await scene.add("one", `${url}?project=a`, "ready");
  await scene.openAdd();
  await scene.submitAdd("two", `${url}?project=b`);
  await scene.complains("URL", /may be the URL of one/);
});

test("a server that is renamed from its detail stays open", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  await scene.add("wrong", url, "ready");
  await scene.openDetail("wrong");
  await buttonIn(scene.dialog, "More for wrong").click();
  await scene.page.getByRole("menuitem", { name: "Edit…" }).click();
  await scene.dialog.getByLabel("Name", { exact: true }).fill("right");
  await buttonIn(scene.dialog, "Save").click();
  await scene.page.getByRole("dialog", { name: "right" }).waitFor();
  assert.match(scene.page.url(), /server=right/);
});

test("a server is added, disabled and removed by keyboard alone", async (t) => {
  const { url } = await scriptedServer(t, { list });
  const scene = await Scene.loggedIn(t);
  const press = async (...keys: string[]) => {
    for (const key of keys) await scene.page.keyboard.press(key);
  };
  await press(...Array(6).fill("Tab"), "Enter");
  await scene.page.keyboard.insertText(url);
  await press("Enter");
  await scene.reaches("local", "ready");
  await scene.dialog.waitFor({ state: "detached" });

  await press("Tab", "Tab", "Enter", "End", "ArrowUp", "Enter");
  await scene.reaches("local", "disabled");
  await press("Enter", "End", "Enter", "Tab", "Enter");
  await scene.row("local").waitFor({ state: "detached" });
  await scene.focuses(buttonIn(scene.body, "Add server"));
});
