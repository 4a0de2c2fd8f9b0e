import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


class Sandbox:
    """One test's own home, work dir and plugin dir."""

    def __init__(self, root):
        self.binary = os.environ["BX_MCP"]
        self.root = root
        self.work = root / "work"
        self.plugins = root / "plugins"
        for folder in (self.work, self.plugins / "test", root / "home"):
            folder.mkdir(parents=True)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "home"),
            "MCP_PLUGIN_DIR": str(self.plugins),
            "MCP_WORK_DIR": str(self.work),
        }

    def install(self, plugin):
        """Copies one of the workspace's plugins into the set `test`."""
        shutil.copy(Path(self.binary).with_name(f"lib{plugin}.so"), self.plugins / "test")

    def mount(self, name, entry):
        """Mounts a server in the set `test`, and caches its list so that the next start has it."""
        (self.plugins / "test" / f"{name}.mcp.json").write_text(json.dumps(entry))
        subprocess.run([self.binary, "plugin", "list"], env=self.env, check=True, timeout=120)

    def add_greeter(self):
        """Drops in a C plugin whose tool `greet` is served under every type."""
        source = REPOSITORY / "tests/fixtures/abi_v1/greeter.c"
        library = self.plugins / "libgreeter.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def serve_http(sandbox):
    """Starts a server with these variables on a free port, and returns its URL."""
    servers = []

    def start(tool_set="todo", **env):
        command = [sandbox.binary, "start", "--type", tool_set, "--port", "0"]
        servers.append(subprocess.Popen(command, env=sandbox.env | env, stdout=subprocess.PIPE))
        return servers[-1].stdout.readline().split()[-1].decode()

    yield start
    for server in servers:
        server.kill()
        server.communicate()


@pytest.fixture
def anyio_backend():
    return "asyncio"
