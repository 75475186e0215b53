import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { assertPassed, type Checks, runSuite } from "./conformance.ts";
import { example } from "./mcpkeep.ts";

const DISCOVERED = ["prm-pathbased-requested", "authorization-server-metadata"];
const AUTHORIZED = [...DISCOVERED, "authorization-request", "pkce-s256-method-used"];
const EXCHANGED = [...AUTHORIZED, "token-request", "pkce-verifier-matches-challenge"];
const SIGNED_IN = [...EXCHANGED, "valid-bearer-token"];
const REGISTERED = [...SIGNED_IN, "client-registration"];
const WITH_RESOURCE = [
  ...REGISTERED,
  "resource-parameter-in-authorization",
  "resource-parameter-in-token",
  "resource-parameter-matches-prm",
];
const FALLBACK = ["client-registration", "authorization-request", "token-request"];
const MACHINE = [...DISCOVERED, "token-request", "valid-bearer-token"];

/**
 * The checks that must have passed in each client scenario. Many a check is never made of a client
 * that stops early, so the absence of failures proves little.
 */
const REQUIRED: Record<string, readonly string[]> = {
  initialize: ["mcp-client-initialization"],
  tools_call: ["tool-add-numbers", "wire-schema-valid"],
  "elicitation-sep1034-client-defaults": ["string", "integer", "number", "enum", "boolean"].map(
    (type) => `client-elicitation-sep1034-${type}-default`,
  ),
  "sse-retry": [
    "client-sse-graceful-reconnect",
    "client-sse-retry-timing",
    "client-sse-last-event-id",
  ],
  "request-metadata": [
    "sep-2575-http-client-sends-version-header",
    "sep-2575-client-populates-meta",
    "sep-2575-client-sends-client-info",
    "sep-2575-http-version-header-matches-meta",
    "sep-2575-client-retry-supported-version",
  ],
  "sep-2322-client-request-state": [
    "sep-2322-client-request-state-echoed",
    "sep-2322-client-jsonrpc-id-different",
    "sep-2322-client-no-state-omitted",
    "sep-2322-client-parallel-isolation",
    "sep-2322-default-result-type-complete",
  ],
  "http-standard-headers": ["sep-2243-client-includes-standard-headers"],
  "http-custom-headers": [
    "sep-2243-client-supports-custom-headers",
    "sep-2243-client-mirrors-designated-params",
    "sep-2243-client-encode-values",
    "sep-2243-client-base64-unsafe",
    "sep-2243-client-omit-null",
  ],
  "http-invalid-tool-headers": [
    "sep-2243-client-reject-invalid-tool",
    "sep-2243-x-mcp-header-not-empty",
    "sep-2243-x-mcp-header-primitive-only",
    "sep-2243-x-mcp-header-unique",
    "sep-2243-x-mcp-header-charset",
  ],
  "json-schema-2020-12-preservation": [
    "json-schema-2020-12-client-$schema-preserved",
    "json-schema-2020-12-client-$defs-preserved",
    "json-schema-2020-12-client-additionalProperties-preserved",
    "sep-2106-client-composition-keywords-preserved",
    "sep-2106-client-conditional-keywords-preserved",
    "sep-2106-client-anchor-keyword-preserved",
  ],
  "json-schema-ref-no-deref": ["sep-2106-no-network-ref-deref"],

  "auth/metadata-default": WITH_RESOURCE,
  "auth/metadata-var1": WITH_RESOURCE,
  "auth/metadata-var2": WITH_RESOURCE,
  "auth/metadata-var3": WITH_RESOURCE,
  "auth/basic-cimd": [...SIGNED_IN, "cimd-client-id-used"],
  "auth/pre-registration": [...SIGNED_IN, "pre-registration-auth"],
  "auth/scope-from-www-authenticate": [...REGISTERED, "scope-from-www-authenticate"],
  "auth/scope-from-scopes-supported": [...REGISTERED, "scope-from-scopes-supported"],
  "auth/scope-omitted-when-undefined": [...REGISTERED, "scope-omitted-when-undefined"],
  "auth/scope-step-up": [...REGISTERED, "scope-step-up-initial", "scope-step-up-escalation"],
  "auth/scope-retry-limit": [...EXCHANGED, "scope-retry-limit"],
  "auth/token-endpoint-auth-basic": [...WITH_RESOURCE, "token-endpoint-auth-method"],
  "auth/token-endpoint-auth-post": [...WITH_RESOURCE, "token-endpoint-auth-method"],
  "auth/token-endpoint-auth-none": [...WITH_RESOURCE, "token-endpoint-auth-method"],
  "auth/resource-mismatch": ["prm-pathbased-requested", "resource-mismatch-rejected"],
  "auth/offline-access-scope": SIGNED_IN,
  "auth/offline-access-not-supported": [...REGISTERED, "sep-2207-offline-access-not-requested"],
  "auth/authorization-server-migration": [
    "sep-2352-reregister-on-as-change",
    "sep-2352-no-reuse-on-as-change",
    "sep-2352-no-cross-as-credential-reuse",
  ],
  "auth/iss-supported": [...REGISTERED, "sep-2468-client-compare-iss-supported"],
  "auth/iss-not-advertised": [...REGISTERED, "sep-2468-client-proceed-no-iss"],
  "auth/iss-supported-missing": [...AUTHORIZED, "sep-2468-client-reject-missing-iss"],
  "auth/iss-wrong-issuer": [...AUTHORIZED, "sep-2468-client-compare-iss-supported"],
  "auth/iss-unexpected": [...AUTHORIZED, "sep-2468-client-compare-iss-unadvertised"],
  "auth/iss-normalized": [...AUTHORIZED, "sep-2468-client-no-normalization"],
  "auth/metadata-issuer-mismatch": [...DISCOVERED, "sep-2468-client-validate-metadata-issuer"],
  "auth/2025-03-26-oauth-metadata-backcompat": [
    ...FALLBACK,
    "authorization-server-metadata",
    "pkce-verifier-matches-challenge",
    "valid-bearer-token",
  ],
  "auth/2025-03-26-oauth-endpoint-fallback": [...FALLBACK, "valid-bearer-token"],
  "auth/client-credentials-basic": [...MACHINE, "client-credentials-basic-auth"],
  "auth/client-credentials-jwt": [...MACHINE, "client-credentials-jwt-verified"],
};

export function isAuthScenario(scenario: string): boolean {
  return scenario.startsWith("auth/");
}

/**
 * The suite allows a reconnection 200 ms of lateness, which a busy machine can exceed alone. So only
 * an early one fails here, and mcpkeep-wire's tests check the 200 ms on a paused clock.
 */
function isOnlyLate({ id, details }: Checks[number]): boolean {
  return id === "client-sse-retry-timing" && Boolean(details?.slightlyLate || details?.veryLate);
}

/** Runs the `conformance_client` example in one scenario. An extension has no revision. */
export async function checkClientScenario(t: TestContext, scenario: string, revision?: string) {
  const required = REQUIRED[scenario];
  assert.ok(required, `no required checks are listed for ${scenario}`);
  // The suite hands its command to a shell.
  const command = `'${example("conformance_client").replaceAll("'", "'\\''")}'`;
  const args = ["client", "--command", command, "--scenario", scenario];
  if (revision) args.push("--spec-version", revision);

  const run = await runSuite(t, ...args);
  const checks = run.checksOf(scenario);
  const late = checks.filter(isOnlyLate).map(({ id }) => id);
  assertPassed(
    checks.filter((check) => !isOnlyLate(check)),
    required.filter((id) => !late.includes(id)),
  );
  // The suite also exits with an error for a late reconnection.
  assert.ok(run.exit.code === 0 || late.length > 0, "the client timed out or exited with an error");
}
