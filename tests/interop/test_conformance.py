"""The official conformance suite, against an ordinary plugin (`tests/conformance`).

The plugin is served directly, and by a second bx-mcp that is mounted as a server.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

SUITE = Path(__file__).with_name("node_modules") / "@modelcontextprotocol/conformance"

# The suite runs these too, but does not score them.
PENDING = {
    "2025-11-25": {"json-schema-2020-12"},
    "2026-07-28": {
        "json-schema-2020-12",
        "http-header-validation",
        "http-custom-header-server-validation",
    },
}
# The suite skips every check of this one.
SKIPPED_BY_SUITE = {"tasks-status-notifications"}


def mount_the_plugin(sandbox, serve_http, route):
    inner = sandbox.root / "inner"
    shutil.move(sandbox.plugins, inner)
    (sandbox.plugins / "test").mkdir(parents=True)
    env = {"MCP_PLUGIN_DIR": str(inner)}
    entry = {"command": sandbox.binary, "args": ["start", "--stdio", "--type", "test"], "env": env}
    if route == "mounted on HTTP":
        entry = {"url": serve_http("test", **env) + "mcp"}
    sandbox.mount("inner", entry)


@pytest.mark.parametrize("route", ["direct", "mounted on stdio", "mounted on HTTP"])
@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_every_scored_scenario_passes(sandbox, serve_http, revision, count, route):
    requirements = (SUITE / f"requirements/{revision}.yaml").read_text(encoding="utf-8")
    section = requirements.split("\nserver:")[1].split("\nclient:")[0]
    scored = set(re.findall(r"^  - (\S+)", section, re.MULTILINE))
    assert len(scored) == count

    sandbox.install("conformance")
    if route != "direct":
        mount_the_plugin(sandbox, serve_http, route)
    command = ["node", SUITE / "dist/index.js", "server", "--requirements", revision]
    command += ["--url", serve_http("test") + "mcp"]
    run = subprocess.run(command, cwd=sandbox.root, capture_output=True, timeout=600, check=False)
    report = (run.stdout + run.stderr).decode()
    print(report)

    passed = set(re.findall(r"(\S+): [1-9]\d* passed, 0 failed", report))
    assert scored - passed == set()
    if route == "direct":
        tasks = set(re.findall(r"scenario: (tasks-\S+)", requirements)) - SKIPPED_BY_SUITE
        assert len(tasks) == (9 if revision == "2026-07-28" else 0)
        assert (tasks | PENDING[revision]) - passed == set()
    assert run.returncode == 0
