#!/bin/sh
# Installs the servers that `examples/search_recall.rs` lists, into target/recall.
# It needs npm and Python 3.11 or later.
set -eu

into="$(dirname "$0")/../../../../target/recall"
# The example remembers each server's tools there.
rm -rf "$into/home"

npm install --prefix "$into/npm" --ignore-scripts --no-audit --no-fund \
    @antv/mcp-server-chart@0.9.10 \
    @modelcontextprotocol/server-filesystem@2026.8.31 \
    @modelcontextprotocol/server-github@2025.4.8 \
    @modelcontextprotocol/server-memory@2026.8.31 \
    @notionhq/notion-mcp-server@2.5.2 \
    @playwright/mcp@0.0.86 \
    @upstash/context7-mcp@4.7.1 \
    mcp-server-kubernetes@4.1.7

python3 -m venv "$into/python"
"$into/python/bin/pip" install --quiet \
    fastmcp==2.14.7 \
    mcp==1.30.0 \
    excel-mcp-server==0.1.8 \
    mcp-server-fetch==2026.10.10 \
    mcp-server-git==2026.10.10 \
    mcp-server-sqlite==2025.4.25 \
    mcp-server-time==2026.10.10 \
    office-word-mcp-server==1.1.11 \
    wikipedia-mcp==2.0.1
