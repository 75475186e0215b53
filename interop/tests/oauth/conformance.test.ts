import { test } from "node:test";
import { checkClientScenario, isAuthScenario } from "../../harness/client-scenarios.ts";
import { scoredScenarios } from "../../harness/conformance.ts";
import { ERAS, REVISION } from "../../harness/host.ts";

for (const era of ERAS) {
  for (const scenario of scoredScenarios(era, "client").filter(isAuthScenario)) {
    test(`the library passes ${scenario} at ${REVISION[era]}`, (t) =>
      checkClientScenario(t, scenario, REVISION[era]));
  }
}

for (const name of ["oauth-metadata-backcompat", "oauth-endpoint-fallback"]) {
  const scenario = `auth/2025-03-26-${name}`;
  test(`the library passes ${scenario}`, (t) => checkClientScenario(t, scenario, "2025-03-26"));
}

for (const scenario of ["auth/client-credentials-basic", "auth/client-credentials-jwt"]) {
  test(`the library passes ${scenario}`, (t) => checkClientScenario(t, scenario));
}
