import { join } from "node:path";

/** A program of the environment that scripts/test installs. */
export function pythonTool(name: string): string {
  return join(import.meta.dirname, "../../target/tools/python/bin", name);
}
