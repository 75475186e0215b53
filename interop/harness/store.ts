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

/** The kinds of the rows that hold a tenant's secret. The store's own rows have no tenant. */
export function storedSecrets(home: string): string[] {
  return labels(home, "kind", "secret IS NOT NULL AND tenant <> ''");
}

/** The bytes of every file in the home, the write-ahead log included, as Latin-1 text. */
export function storedBytes(home: string): string {
  return readdirSync(home, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"))
    .join("\n");
}
