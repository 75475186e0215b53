import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  ElicitRequestSchema,
  ListRootsRequestSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { defer, showOnFailure } from "./cleanup.ts";
import type { Command } from "./process.ts";
import { PATIENCE_MS, until } from "./wait.ts";

/** The revision that each era's official SDK speaks. */
export const REVISION = { handshake: "2025-11-25", stateless: "2026-07-28" } as const;
export type Era = keyof typeof REVISION;
export const ERAS: readonly Era[] = ["handshake", "stateless"];

export interface Remote {
  url: string;
  headers?: Record<string, string>;
  /** The URL is that of an HTTP+SSE stream. */
  sse?: boolean;
}
export type Endpoint = Command | Remote;

export const ToolResult = z.looseObject({
  content: z.array(z.looseObject({ text: z.string().optional() })),
  isError: z.boolean().optional(),
});
export type ToolResult = z.infer<typeof ToolResult>;

/** The text of a result that must be a success. */
export function textOf(result: ToolResult): string {
  assert.ok(!result.isError, `the call failed: ${JSON.stringify(result)}`);
  return result.content.map((block) => block.text ?? "").join("\n");
}

interface CallOptions {
  signal?: AbortSignal;
  onprogress?: (update: { progress: number; total?: number | undefined }) => void;
}

/** What the clients of the two SDKs have in common. */
interface Connection {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(
    params: { name: string; arguments: Record<string, unknown> },
    options: CallOptions & { timeout: number },
  ): Promise<unknown>;
  /** A stateless host has no such notification. */
  announceRoots(): Promise<void>;
  close(): Promise<void>;
}

interface Observed {
  /** How many `notifications/tools/list_changed` have arrived. */
  listChanges: number;
  /** The message of each elicitation. */
  questions: string[];
  stderr: string;
}

/** An agent host: the official client of one era, and what it has seen. */
export interface Host {
  readonly seen: Readonly<Observed>;
  toolNames(): Promise<string[]>;
  call(name: string, args?: Record<string, unknown>, options?: CallOptions): Promise<ToolResult>;
  setRoots(folders: string[]): Promise<void>;
  close(): Promise<void>;
}

export interface HostOptions {
  /** Declare form elicitation, and accept every form with this content. */
  answer?: Record<string, string | boolean>;
  /** Declare URL elicitation, and answer every link with this. */
  visit?: (url: string) => Promise<"accept" | "decline" | "cancel">;
  /** Declare roots, and give these folders. */
  roots?: string[];
}

const IDENTITY = { name: "interop-host", version: "1.0.0" };

/** Connects, and returns once the host would hear of a list change. */
export async function connectHost(
  t: TestContext,
  era: Era,
  endpoint: Endpoint,
  options: HostOptions = {},
): Promise<Host> {
  const seen: Observed = { listChanges: 0, questions: [], stderr: "" };
  showOnFailure(t, `stderr behind the ${era} host`, () => seen.stderr);
  const connect = era === "handshake" ? connectV1 : connectV2;
  const connection = await connect(t, endpoint, seen, options);
  return {
    seen,
    close: () => connection.close(),
    setRoots: (folders) => {
      options.roots = folders;
      return connection.announceRoots();
    },
    toolNames: async () => (await connection.listTools()).tools.map((tool) => tool.name),
    call: async (name, args = {}, callOptions = {}) =>
      ToolResult.parse(
        await connection.callTool(
          { name, arguments: args },
          { timeout: PATIENCE_MS, ...callOptions },
        ),
      ),
  };
}

function keepStderr<T extends StdioV1 | StdioV2>(transport: T, seen: Observed): T {
  transport.stderr?.on("data", (chunk: Buffer) => {
    seen.stderr += chunk.toString();
  });
  return transport;
}

function canBeAsked({ answer, visit }: HostOptions): boolean {
  return Boolean(answer ?? visit);
}

function rootsOf(options: HostOptions) {
  return () => ({
    roots: (options.roots ?? []).map((path) => ({ uri: pathToFileURL(path).href })),
  });
}

function capabilitiesOf(options: HostOptions, roots: { listChanged?: boolean }) {
  const elicitation = { ...(options.answer && { form: {} }), ...(options.visit && { url: {} }) };
  return { ...(canBeAsked(options) && { elicitation }), ...(options.roots && { roots }) };
}

function answering({ answer, visit }: HostOptions, seen: Observed) {
  return async ({ params }: { params: { message: string; url?: string } }) => {
    seen.questions.push(params.message);
    return visit && params.url
      ? { action: await visit(params.url) }
      : { action: "accept" as const, content: answer };
  };
}

async function connectV1(
  t: TestContext,
  endpoint: Endpoint,
  seen: Observed,
  options: HostOptions,
): Promise<Connection> {
  const client = new ClientV1(IDENTITY, {
    capabilities: capabilitiesOf(options, { listChanged: true }),
  });
  if (options.roots) client.setRequestHandler(ListRootsRequestSchema, rootsOf(options));
  if (canBeAsked(options)) client.setRequestHandler(ElicitRequestSchema, answering(options, seen));
  client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
    seen.listChanges += 1;
  });
  defer(t, () => client.close());

  if (!("url" in endpoint)) {
    await client.connect(keepStderr(new StdioV1({ ...endpoint, stderr: "pipe" }), seen));
  } else if (endpoint.sse) {
    await client.connect(new SSEClientTransport(new URL(endpoint.url)));
  } else {
    // The SDK opens the notification stream in the background, and doesn't say when it is open.
    let streamAnswered = false;
    const transport = new StreamableHTTPClientTransport(new URL(endpoint.url), {
      requestInit: { headers: endpoint.headers ?? {} },
      fetch: async (url, init) => {
        const response = await fetch(url, init);
        streamAnswered ||= init?.method === "GET";
        return response;
      },
    });
    await client.connect(transport);
    await until("the notification stream is answered", () => streamAnswered);
  }
  return {
    listTools: () => client.listTools(),
    callTool: (params, options) => client.callTool(params, undefined, options),
    announceRoots: () => client.sendRootsListChanged(),
    close: () => client.close(),
  };
}

async function connectV2(
  t: TestContext,
  endpoint: Endpoint,
  seen: Observed,
  options: HostOptions,
): Promise<Connection> {
  const client = new v2.Client(IDENTITY, {
    capabilities: capabilitiesOf(options, {}),
    versionNegotiation: { mode: { pin: REVISION.stateless } },
  });
  if (canBeAsked(options)) client.setRequestHandler("elicitation/create", answering(options, seen));
  if (options.roots) client.setRequestHandler("roots/list", rootsOf(options));
  client.setNotificationHandler("notifications/tools/list_changed", () => {
    seen.listChanges += 1;
  });
  defer(t, () => client.close());

  await client.connect(
    "url" in endpoint
      ? new v2.StreamableHTTPClientTransport(new URL(endpoint.url), {
          requestInit: { headers: endpoint.headers ?? {} },
        })
      : keepStderr(new StdioV2({ ...endpoint, stderr: "pipe" }), seen),
  );
  await client.listen({ toolsListChanged: true });
  return {
    listTools: () => client.listTools(),
    callTool: (params, options) => client.callTool(params, options),
    announceRoots: async () => {},
    close: () => client.close(),
  };
}
