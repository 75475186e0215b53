// The differences that a route to one server may make, under their rows in docs/endpoint.md.
import type { Message } from "./session.ts";

type Side = "host" | "server";
type Members = Record<string, unknown>;

/** Removes one difference from the messages that one side received. */
type Rewrite = (messages: Message[], side: Side) => Message[];

const OWN_REQUESTS =
  /^((tools|prompts|resources|resources\/templates)\/list|subscriptions\/listen)$/;

function isObject(value: unknown): value is Members {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Replaces the members with such a name, at any depth. `undefined` removes one. */
function replacing(name: RegExp, replace: (value: unknown) => unknown, only?: Side): Rewrite {
  const revive = (key: string, value: unknown) => (name.test(key) ? replace(value) : value);
  return (messages, side) =>
    only && side !== only ? messages : JSON.parse(JSON.stringify(messages), revive);
}

function ignoring(only: Side, method: RegExp): Rewrite {
  return (messages, side) =>
    messages.filter((it) => side !== only || !method.test(it.method ?? ""));
}

function sorted(items: unknown[]): unknown[] {
  return items.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
}

/** Numbers the tasks in order, so that a task that has two ids on one side still shows. */
const numberingTasks: Rewrite = (messages, side) => {
  const seen = new Set<unknown>();
  return replacing(/^taskId$/, (id) => [...seen.add(id)].indexOf(id))(messages, side);
};

const ignoringEarlyStatus: Rewrite = (messages) => {
  const created = messages.findIndex(({ result }) => result?.task);
  return messages.filter(
    ({ method }, at) => method !== "notifications/tasks/status" || at > created,
  );
};

export const REWRITES: Record<string, Rewrite[]> = {
  Ids: [
    replacing(/^progressToken$/, () => "token", "server"),
    replacing(/^requestState$/, () => "state"),
    numberingTasks,
  ],
  "The client's name": [replacing(/(^|\/)clientInfo$/, () => "client", "server")],
  "The client's capabilities": [replacing(/^form$/, () => undefined, "server")],
  "The server's capabilities": [
    replacing(/^(listChanged|supportedVersions)$/, () => undefined, "host"),
  ],
  "Empty members": [
    replacing(/^(params|_meta)$/, (value) => (JSON.stringify(value) === "{}" ? undefined : value)),
  ],
  Lists: [
    replacing(
      /^(tools|prompts|resources|resourceTemplates)$/,
      (value) => (Array.isArray(value) ? sorted(value) : value),
      "host",
    ),
  ],
  "Requests for lists": [ignoring("server", OWN_REQUESTS)],
  "Announcements of changes": [ignoring("host", /\/list_changed$/)],
  "The log level": [ignoring("server", /^logging\/setLevel$/)],
  "Listing tasks": [ignoring("server", /^tasks\/list$/)],
  "A task's first status": [ignoringEarlyStatus],
};

/** These may be sent again without effect, so only their content is compared. */
const REPEATABLE = /^(server\/discover|tasks\/get)$/;

/** A side's messages as text, without their order, their ids or the time of day. */
export function comparable(side: Side, received: Message[]): string[] {
  const rewrites = Object.values(REWRITES).flat();
  const messages = rewrites.reduce((all, rewrite) => rewrite(all, side), received);
  const inOrder = (_key: string, value: unknown) =>
    isObject(value)
      ? Object.fromEntries(sorted(Object.entries(value)) as [string, unknown][])
      : value;
  const texts = messages.map((message) =>
    JSON.stringify({ ...message, id: undefined }, inOrder).replace(
      /\d{4}-[\d-]+T[\d:.]+Z/g,
      "time",
    ),
  );
  const isRepeat = (text: string, at: number) =>
    REPEATABLE.test(messages[at]?.method ?? "") && texts.indexOf(text) < at;
  return texts.filter((text, at) => !isRepeat(text, at)).sort();
}
