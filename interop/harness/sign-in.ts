import { openLink } from "../fixtures/oauth/browser.ts";
import type { Remote } from "./host.ts";
import { assertExit, EXIT, linkOf, type Mcpkeep } from "./mcpkeep.ts";

/** Opens `link` while a `login` waits. With no link, opens the one that `login` prints. */
export async function signIn(mcpkeep: Mcpkeep, name: string, link?: string): Promise<void> {
  const waiting = await mcpkeep.startLogin(name);
  await openLink(link ?? waiting.link);
  assertExit(await waiting.login.exited(), EXIT.done);
}

export async function addSignedIn(mcpkeep: Mcpkeep, name: string, server: Remote): Promise<void> {
  await signIn(mcpkeep, name, linkOf(await mcpkeep.add(name, server)));
}
