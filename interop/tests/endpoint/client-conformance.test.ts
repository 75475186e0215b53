// The `auth/*` scenarios, which make up the rest of the score, run in ../oauth/conformance.test.ts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { checkClientScenario, isAuthScenario } from "../../harness/client-scenarios.ts";
import { scoredScenarios } from "../../harness/conformance.ts";
import { ERAS, REVISION } from "../../harness/host.ts";

test("the suite scores 18 client scenarios for the handshake era and 32 for the stateless", () => {
  assert.equal(scoredScenarios("handshake", "client").length, 18);
  assert.equal(scoredScenarios("stateless", "client").length, 32);
});

for (const era of ERAS) {
  const scored = scoredScenarios(era, "client").filter((name) => !isAuthScenario(name));
  for (const scenario of [...scored, "json-schema-2020-12-preservation"]) {
    test(`the library passes ${scenario} at ${REVISION[era]}`, (t) =>
      checkClientScenario(t, scenario, REVISION[era]));
  }
}
