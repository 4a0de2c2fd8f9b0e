// The official TypeScript client, on each HTTP transport.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { binary, sandbox } from "./support.mjs";

async function serve(t, env) {
  const server = spawn(binary, ["start", "--type", "todo", "--port", "0"], { env, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill("SIGKILL"));
  const [line] = await once(createInterface(server.stdout), "line");
  return line.split(" ").at(-1);
}

for (const [Transport, path] of [
  [StreamableHTTPClientTransport, "/"],
  [StreamableHTTPClientTransport, "/mcp"],
  [SSEClientTransport, "/"],
  [SSEClientTransport, "/sse"],
]) {
  test(`${Transport.name} at ${path} needs a key, and sees a dropped library`, { timeout: 60_000 }, async (t) => {
    const { env, addGreeter } = sandbox(t);
    const key = execFileSync(binary, ["key", "add", "ann"], { env, encoding: "utf8" }).trim();
    const url = new URL(path, await serve(t, { ...env, MCP_REQUIRE_AUTH: "1" }));
    await assert.rejects(new Client({ name: "test", version: "1" }).connect(new Transport(url)), /-32001|Authentication required/);

    const client = new Client({ name: "test", version: "1" });
    const changed = new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve));
    await client.connect(new Transport(url, { requestInit: { headers: { Authorization: `Bearer ${key}` } } }));
    t.after(() => client.close());
    assert.equal((await client.listTools()).tools.length, 2);

    addGreeter();
    await changed;
    assert.equal((await client.callTool({ name: "greet" })).content[0].text, "Hello from C");
  });
}
