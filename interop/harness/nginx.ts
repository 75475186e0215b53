import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { scratchDirectory } from "./cleanup.ts";
import { Process } from "./process.ts";
import { until } from "./wait.ts";

const NGINX = process.env.NGINX_BIN ?? "/usr/sbin/nginx";

/** Root's nginx looks up the account that it was built for, which this machine may not have. */
function account(): string {
  if (process.getuid?.() !== 0) return "";
  return `user root ${execFileSync("id", ["-gn"], { encoding: "utf8" }).trim()};`;
}

/** Round-robin over loopback ports. `X-Replica` names those that were tried for a request. */
export async function startNginx(t: TestContext, port: number, upstreams: number[]): Promise<void> {
  const folder = scratchDirectory(t);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = `
    ${account()}
    daemon off;
    master_process off;
    pid ${folder}/pid;
    error_log stderr crit;
    events {}
    http {
      access_log off;
      ${temporary.map((kind) => `${kind}_temp_path ${folder}/${kind};`).join("\n")}
      upstream replicas {
        ${upstreams.map((upstream) => `server 127.0.0.1:${upstream} max_fails=0;`).join("\n")}
      }
      server {
        listen 127.0.0.1:${port};
        location / {
          proxy_pass http://replicas;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_buffering off;
          add_header X-Replica $upstream_addr always;
        }
      }
    }`;
  writeFileSync(join(folder, "nginx.conf"), config);
  new Process(t, { command: NGINX, args: ["-e", "stderr", "-p", folder, "-c", "nginx.conf"] });
  // It writes this file once it listens.
  await until("nginx listens", () => existsSync(join(folder, "pid")));
}
