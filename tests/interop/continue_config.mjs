// Continue's own parser must accept what `bx-mcp config print continue` writes, and keep all of it.
// Usage: node continue_config.mjs PATH_TO_BX_MCP
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getTemplateVariables, parseBlock, parseConfigYaml } from "@continuedev/config-yaml";

const binary = realpathSync(process.argv[2]);
const home = realpathSync(mkdtempSync(join(tmpdir(), "bx-continue-")));
const options = { cwd: home, env: { HOME: home }, encoding: "utf8", stdio: "pipe" };

const print = (...flags) => execFileSync(binary, ["config", "print", "continue", ...flags], options);

/** The one server of `yaml`, which must read the same as a whole config and as a block file. */
function serverIn(yaml) {
  const servers = parseConfigYaml(yaml).mcpServers;
  assert.deepEqual(parseBlock(yaml).mcpServers, servers);
  assert.equal(servers.length, 1);
  return servers[0];
}

try {
  const project = join(home, "我的 project: #1 'a' \"b\" " + "long name ".repeat(12) + "end");
  mkdirSync(project);
  assert.deepEqual(serverIn(print("--type", "all", "--work-dir", project, "--call-timeout", "60")), {
    name: "bx-mcp",
    type: "stdio",
    command: binary,
    args: ["start", "--stdio", "--type", "all", "--work-dir", project, "--call-timeout", "60"],
  });

  const remote = print("--http", "--key-env", "BX_MCP_KEY", "--name", "1.0");
  assert.deepEqual(serverIn(remote), {
    name: "1.0",
    type: "streamable-http",
    url: "http://127.0.0.1:9192/mcp",
    requestOptions: { headers: { Authorization: "Bearer ${{ secrets.BX_MCP_KEY }}" } },
  });
  assert.deepEqual(getTemplateVariables(remote), ["secrets.BX_MCP_KEY"]);

  // The checker and Continue agree on what is broken.
  const good = print();
  for (const broken of [
    good.replace(/^version:.*\n/m, ""),
    good.replace(/^version:.*/m, "version: 1.0"),
    good.replace("type: stdio", "type: sse"),
    remote.replace("streamable-http", "http"),
  ]) {
    assert.throws(() => parseConfigYaml(broken), /Failed to parse/);
    writeFileSync(join(home, "broken.yaml"), broken);
    assert.equal(spawnSync(binary, ["config", "check", "broken.yaml"], options).status, 1, broken);
  }
  console.log("Continue's parser accepts the printed entries");
} finally {
  rmSync(home, { recursive: true });
}
