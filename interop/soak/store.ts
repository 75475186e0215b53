import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { PATIENCE_MS } from "../harness/wait.ts";

/** How many commits the change feed keeps. */
const FEED_COMMITS = 10_000;

/** The service's SQLite file, from outside. */
export class Store {
  readonly file: string;

  constructor(home: string) {
    this.file = join(home, "mcpkeep.db");
  }

  get commits(): number {
    return this.#count("SELECT head FROM counters") - FEED_COMMITS;
  }

  get commitsInFeed(): number {
    return this.#count("SELECT count(DISTINCT version) FROM changes");
  }

  get kiB(): number {
    return (
      this.#count("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") / 1024
    );
  }

  /** All but the feed's. */
  get rows(): number {
    const tables = ["records", "tagged", "leases"];
    return tables.reduce((sum, table) => sum + this.#count(`SELECT count(*) FROM ${table}`), 0);
  }

  /** Records that are due to be pruned or cleaned up by `second`. */
  dueBy(second: number): number {
    return this.#count(`SELECT count(*) FROM records WHERE due_second < ${second}`);
  }

  /** Leaves the numbers free that `fillFeed` needs. The service must not be running yet. */
  skipVersions(): void {
    this.#use((database) => database.exec(`UPDATE counters SET head = ${FEED_COMMITS}`));
  }

  /**
   * Gives the feed the past of a service that has long done this work, by repeating its commits so
   * far. At a soak's pace it would take half an hour to fill, and the file would grow until then.
   */
  fillFeed(): void {
    const fill = `
      WITH RECURSIVE
        now AS (SELECT head, head - ${FEED_COMMITS} AS made FROM counters),
        shifts(shift) AS (
          SELECT made FROM now
          UNION ALL SELECT shift + made FROM shifts, now WHERE shift < ${FEED_COMMITS})
      INSERT INTO changes
      SELECT version - shift, kind, tenant, agent, name FROM changes, shifts, now
      WHERE version > ${FEED_COMMITS} AND version - shift > head - ${FEED_COMMITS}
      ORDER BY 1`;
    this.#use((database) => database.exec(fill));
  }

  #count(query: string): number {
    return Number(this.#use((database) => database.prepare(`SELECT (${query}) AS n`).get()?.n));
  }

  #use<T>(act: (database: DatabaseSync) => T): T {
    const database = new DatabaseSync(this.file, { timeout: PATIENCE_MS });
    try {
      return act(database);
    } finally {
      database.close();
    }
  }
}
