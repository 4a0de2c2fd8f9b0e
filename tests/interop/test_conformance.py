"""The official conformance suite, against an ordinary plugin (`tests/conformance`)."""

import re
import subprocess
from pathlib import Path

import pytest

SUITE = Path(__file__).with_name("node_modules") / "@modelcontextprotocol/conformance"


@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 30), ("2026-07-28", 37)])
def test_every_scored_scenario_passes(sandbox, serve_http, revision, count):
    requirements = (SUITE / f"requirements/{revision}.yaml").read_text(encoding="utf-8")
    section = requirements.split("\nserver:")[1].split("\nclient:")[0]
    scored = set(re.findall(r"^  - (\S+)", section, re.MULTILINE))
    assert len(scored) == count

    sandbox.install("conformance")
    command = ["node", SUITE / "dist/index.js", "server", "--requirements", revision]
    command += ["--url", serve_http("test") + "mcp"]
    run = subprocess.run(command, cwd=sandbox.root, capture_output=True, timeout=600, check=False)
    report = (run.stdout + run.stderr).decode()
    print(report)

    passed = set(re.findall(r"(\S+): [1-9]\d* passed, 0 failed", report))
    assert scored - passed == set()
    assert run.returncode == 0
