"""Forgejo tokens against a real Gitea, whose API Forgejo shares."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

PASSWORD = "only-for-this-test"
NOBODY = 65534
CONFIG = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = error
"""


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Gitea:
    def __init__(self, root, port):
        self.url = f"http://127.0.0.1:{port}"
        config = root / "app.ini"
        config.write_text(CONFIG.format(port=port))
        # Gitea refuses to run as root, and another user may be unable to reach the checkout.
        program = shutil.copy(shutil.which("gitea"), root / "gitea")
        self.command = [program, "--work-path", root, "--config", config]
        env = {"HOME": str(root), "PATH": os.defpath, "USER": "gitea"}
        self.options = {"env": env, "cwd": root}
        if os.geteuid() == 0:
            for path in (root, config):
                os.chown(path, NOBODY, NOBODY)
            self.options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def run(self, *arguments):
        subprocess.run([*self.command, *arguments], check=True, **self.options)

    def is_ready(self):
        try:
            return httpx2.get(f"{self.url}/api/healthz").is_success
        except httpx2.TransportError:
            return False

    def api(self, method, path, body=None, user="boss"):
        url = f"{self.url}/api/v1/{path}"
        reply = httpx2.request(method, url, json=body, auth=(user, PASSWORD), timeout=60)
        reply.raise_for_status()
        return reply.json() if reply.content else None

    def add_user(self, login, scope="read:user"):
        """Returns the new user's token, which is named `mcp`."""
        user = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        self.api("POST", "admin/users", user | {"must_change_password": False})
        token = {"name": "mcp", "scopes": [scope]}
        return self.api("POST", f"users/{login}/tokens", token, user=login)["sha1"]

    def add_team(self, organization, name, member):
        """Returns the path of that membership."""
        team = {"name": name, "permission": "read", "units": ["repo.code"]}
        team = self.api("POST", f"orgs/{organization}/teams", team)
        membership = f"teams/{team['id']}/members/{member}"
        self.api("PUT", membership)
        return membership


@pytest.fixture(scope="module")
def gitea():
    with tempfile.TemporaryDirectory() as root, socket.socket() as reserved:
        # While it is bound and not listening, Gitea may bind the port, and nobody else is given it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        gitea = Gitea(Path(root), reserved.getsockname()[1])
        gitea.run("migrate")
        boss = ["--username", "boss", "--email", "boss@example.com", "--password", PASSWORD]
        gitea.run("admin", "user", "create", "--admin", "--must-change-password=false", *boss)
        with subprocess.Popen([*gitea.command, "web"], **gitea.options) as server:
            try:
                eventually(lambda: server.poll() is not None or gitea.is_ready())
                yield gitea
            finally:
                server.kill()


@pytest.fixture
def guarded(sandbox, serve_http, gitea):
    """Starts a server that asks Gitea, and returns a function that posts to it."""
    config = sandbox.root / "home/.config/bx-mcp/bx-mcp.toml"
    config.parent.mkdir(parents=True)
    config.write_text("forgejo_recheck = 0.2\nforgejo_timeout = 60\n")

    def start(**env):
        url = serve_http(MCP_AUTH_METHOD="forgejo", MCP_FORGEJO_SERVER=gitea.url, **env)

        def post(method, token=None, session=None):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            headers |= {"Mcp-Session-Id": session} if session else {}
            message = {"jsonrpc": "2.0", "id": 1, "method": method}
            return httpx2.post(url, json=message, headers=headers, timeout=120)

        return post

    return start


def test_a_token_logs_in_until_it_is_revoked(gitea, guarded):
    post, token = guarded(), gitea.add_user("ann")
    assert post("initialize").json()["error"]["code"] == -32001
    assert post("initialize", "0" * 40).status_code == 401
    unscoped = post("initialize", gitea.add_user("unscoped", "read:issue"))
    assert (unscoped.status_code, "read:user" in unscoped.text) == (403, True)

    session = post("initialize", token).headers["Mcp-Session-Id"]
    assert len(post("tools/list", session=session).json()["result"]["tools"]) == 2
    gitea.api("DELETE", "users/ann/tokens/mcp", user="ann")
    eventually(lambda: post("tools/list", session=session).status_code == 401)
    assert token not in post("initialize", token).text


def test_the_allow_list_takes_logins_organisations_and_teams(gitea, guarded):
    tokens = {login: gitea.add_user(login) for login in ("bob", "cy", "di", "ed", "flo")}
    for organization in ("acme", "lab"):
        gitea.api("POST", "orgs", {"username": organization, "visibility": "private"})
    gitea.add_team("acme", "dev", "cy")
    membership = gitea.add_team("lab", "ops", "di")
    gitea.add_team("lab", "dev", "ed")

    post = guarded(MCP_FORGEJO_ALLOW="Bob,@ACME,@lab/ops")
    statuses = {login: post("ping", token).status_code for login, token in tokens.items()}
    assert statuses == {"bob": 200, "cy": 200, "di": 200, "ed": 403, "flo": 403}
    gitea.api("DELETE", membership)
    eventually(lambda: post("ping", tokens["di"]).status_code == 403)
