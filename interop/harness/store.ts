import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { PATIENCE_MS } from "./wait.ts";

function labels(home: string, column: string, condition: string): string[] {
  const database = new DatabaseSync(join(home, "mcpkeep.db"), { readOnly: true });
  try {
    database.exec(`PRAGMA busy_timeout = ${PATIENCE_MS}`);
    const query = database.prepare(`SELECT ${column} AS label FROM records WHERE ${condition}`);
    return query.all().map((row) => String(row.label));
  } finally {
    database.close();
  }
}

export function storedServers(home: string): string[] {
  return labels(home, "name", "kind = 'server'");
}

/** The tenant and its history are sealed too, and outlive a server. The store's own rows have no tenant. */
const HOLDS_SECRET =
  "secret IS NOT NULL AND tenant <> '' AND kind NOT IN ('tenant', 'agent', 'event', 'notice')";

/** The kinds of the rows that hold a tenant's secret. */
export function storedSecrets(home: string): string[] {
  return labels(home, "kind", HOLDS_SECRET);
}

/** How each of those secrets begins once it is sealed, as Latin-1 text. */
export function sealedSecrets(home: string): string[] {
  const starts = labels(home, "hex(substr(secret, 1, 32))", HOLDS_SECRET);
  return starts.map((hex) => Buffer.from(hex, "hex").toString("latin1"));
}

/** The bytes of every file in the home, the write-ahead log included, as Latin-1 text. */
export function storedBytes(home: string): string {
  return readdirSync(home, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"))
    .join("\n");
}
