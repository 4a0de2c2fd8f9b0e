// The official TypeScript client, over stdio.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { binary, sandbox } from "./support.mjs";

test("lists, calls, and sees a dropped library", { timeout: 60_000 }, async (t) => {
  const { env, work, addGreeter } = sandbox(t);
  writeFileSync(join(work, "a.js"), "// TODO(ann): test\n");
  const client = new Client({ name: "test", version: "1" });
  const changed = new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve));
  const args = ["start", "--stdio", "--type", "all,old,todo"];
  await client.connect(new StdioClientTransport({ command: binary, args, env }));
  t.after(() => client.close());

  // Listing also has the client compile every output schema, and check results against it.
  assert.equal((await client.listTools()).tools.length, 38);
  const todos = await client.callTool({ name: "list_todos", arguments: {} });
  assert.deepEqual(todos.structuredContent.result, [{ file: "a.js", line: 1, kind: "TODO", text: "test", owner: "ann" }]);
  const ran = await client.callTool({ name: "run_terminal_command", arguments: { command: "echo hi" } });
  assert.deepEqual(ran.structuredContent, { output: "hi\n", exit_code: 0 });

  addGreeter();
  await changed;
  assert.equal((await client.callTool({ name: "greet" })).content[0].text, "Hello from C");
});
