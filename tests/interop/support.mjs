import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const binary = process.env.BX_MCP;

/** One test's own home, work dir and plugin dir, removed when it ends. */
export function sandbox(test) {
  const root = mkdtempSync(join(tmpdir(), "bx-interop-"));
  test.after(() => rmSync(root, { recursive: true, force: true }));
  const [home, work, plugins] = ["home", "work", "plugins"].map((name) => join(root, name));
  [home, work, plugins].forEach((folder) => mkdirSync(folder));
  const greeter = join(import.meta.dirname, "../fixtures/abi_v1/greeter.c");
  return {
    work,
    env: { PATH: process.env.PATH, HOME: home, MCP_PLUGIN_DIR: plugins, MCP_WORK_DIR: work },
    /** Drops in a C plugin whose tool `greet` is served under every type. */
    addGreeter: () => execFileSync("cc", ["-shared", "-fPIC", "-o", join(plugins, "libgreeter.so"), greeter]),
  };
}
