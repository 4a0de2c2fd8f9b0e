"""OAuth on both sides, with a real provider and the official Python client."""

import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote_plus

import anyio
import httpx2
import pytest
from conftest import Sandbox
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BrowserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

pytestmark = pytest.mark.anyio

SECRET = "only for: this+test"
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
TOKEN_SECONDS = "2"
HTTP = httpx2.Client(timeout=60, headers={"Connection": "close"})


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def first_url(process):
    return next(line.split()[-1] for line in process.stdout if "http://127.0.0.1:" in line)


@pytest.fixture(scope="module")
def issuer():
    script = Path(__file__).with_name("oidc_provider.mjs")
    with running(["node", script, TOKEN_SECONDS]) as provider:
        yield first_url(provider)


@pytest.fixture
def server(tmp_path, issuer):
    """The URL of a bx-mcp that the issuer guards."""
    remote = Sandbox(tmp_path / "remote")
    remote.install("probe")
    with socket.socket() as reserved:
        # While it is bound and not listening, bx-mcp may bind the port, and nobody else is given it.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        config = remote.root / "bx-mcp.toml"
        config.write_text(f"""
            port = {port}
            public_url = "http://127.0.0.1:{port}"
            auth_method = "oauth"
            oauth_issuer = "{issuer}"
            oauth_scopes = ["mcp"]
            oauth_allow = ["@dev"]
            oauth_recheck = 3
        """)
        command = [remote.binary, "start", "--type", "test", "--config", config]
        with running(command, env=remote.env) as process:
            yield first_url(process).rstrip("/")


def grants(issuer):
    return HTTP.get(f"{issuer}/grants").json()


async def caller(client):
    result = await client.call_tool("whereabouts", {})
    assert not result.is_error, result
    return result.structured_content["caller"]


async def call_through_refreshes(client, issuer, count):
    before = len(grants(issuer))
    while grants(issuer)[before:].count("refresh_token") < count:
        assert await caller(client) == "ann"
        await anyio.sleep(0.1)
    assert await caller(client) == "ann"
    assert "invalid_grant" not in grants(issuer)[before:]


@pytest.mark.parametrize("transport", ["stateless", "session", "sse"])
async def test_the_official_client_signs_in_and_outlasts_its_token(issuer, server, transport):
    async def browse(url):
        async with httpx2.AsyncClient(follow_redirects=True, timeout=60) as browser:
            await browser.get(url)

    async def open_url(url):
        tasks.start_soon(browse, url)

    auth = BrowserAuth("test", open_url=open_url)
    with anyio.fail_after(120):
        async with anyio.create_task_group() as tasks, httpx2.AsyncClient(auth=auth) as http:
            if transport == "sse":
                streams = sse_client(f"{server}/sse", auth=auth)
            else:
                streams = streamable_http_client(f"{server}/mcp", http_client=http)
            mode = {} if transport == "stateless" else {"mode": "legacy"}
            async with Client(streams, **mode) as client:
                await call_through_refreshes(client, issuer, 1)


async def test_every_algorithm_is_checked_and_the_keys_may_rotate(issuer, server):
    def token(algorithm, **changes):
        form = {"grant_type": "client_credentials", "resource": server, "scope": "mcp"} | changes
        client = (algorithm, quote_plus(SECRET))
        reply = HTTP.post(f"{issuer}/token", data=form, auth=client)
        return reply.json()["access_token"]

    def status(token):
        headers = {"Authorization": f"Bearer {token}"}
        return HTTP.get(f"{server}/status", headers=headers).status_code

    for algorithm in ALGORITHMS:
        good, foreign = token(algorithm), token(algorithm, resource=f"{server}/other")
        forged = good.rsplit(".", 1)[0] + "." + foreign.rsplit(".", 1)[1]
        assert [status(it) for it in (good, foreign, forged)] == [200, 401, 401], algorithm
    assert status(token("RS256", scope="")) == 403

    old = token("ES256")
    HTTP.post(f"{issuer}/rotate")
    with anyio.fail_after(60):
        while status(token("ES256")) != 200:
            await anyio.sleep(0.05)
    assert status(old) == 401


@pytest.mark.parametrize("way", ["browser", "pasted, with a registered client"])
async def test_plugin_login_signs_in_refreshes_and_signs_out(sandbox, issuer, server, way):
    (sandbox.plugins / "test/far.mcp.json").write_text(json.dumps({"url": f"{server}/mcp"}))
    flags = [] if way == "browser" else ["--no-browser", "--client-id", "registered"]
    command = [sandbox.binary, "plugin", "login", "far", *flags]
    env = sandbox.env | {"MCP_CLIENT_SECRET": SECRET}
    with running(command, env=env, stdin=subprocess.PIPE) as login, httpx2.Client() as browser:
        request = browser.build_request("GET", first_url(login))
        while request.url.path != "/callback":
            request = browser.send(request).next_request
        if way == "browser":
            assert "close this tab" in browser.send(request).text
        else:
            print(request.url, file=login.stdin, flush=True)
        assert login.wait(60) == 0

    await anyio.run_process([sandbox.binary, "plugin", "list"], env=sandbox.env)
    arguments = ["start", "--stdio", "--type", "test"]
    local = StdioServerParameters(command=sandbox.binary, args=arguments, env=sandbox.env)
    with anyio.fail_after(120):
        async with Client(local) as first, Client(local, mode="legacy") as second:
            async with anyio.create_task_group() as tasks:
                for client in (first, second):
                    tasks.start_soon(call_through_refreshes, client, issuer, 2)
            await anyio.run_process([sandbox.binary, "plugin", "logout", "far"], env=env)
            assert grants(issuer)[-1] == "revoked"
            refusal = await first.call_tool("whereabouts", {})
            assert "bx-mcp plugin login far" in refusal.content[0].text
