"""Two replicas behind a real nginx, with the settings that docs/replicas.md shows."""

import getpass
import itertools
import re
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

pytestmark = pytest.mark.anyio

PAGE = (Path(__file__).resolve().parents[2] / "docs/replicas.md").read_text()
[NGINX] = re.findall(r"```nginx\n(.*?)```", PAGE, re.DOTALL)
[SETTINGS] = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
ADDRESSES = {"a": "10.0.0.1:9191", "b": "10.0.0.2:9191"}
STATELESS = "2026-07-28"
CLIENTS = 8


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def replaced(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


class Cluster:
    """The page's setup on loopback. Only addresses and paths differ from the page."""

    def __init__(self, sandbox, stack, share_key):
        self.sandbox, self.root, self.stack = sandbox, sandbox.root, stack
        # nginx inherits this socket, so no other process can take its port first.
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setblocking(False)
        self.front = f"127.0.0.1:{listener.getsockname()[1]}"
        self.url = f"https://{self.front}/"
        self.tls = self.make_certificate()
        key = subprocess.check_output([sandbox.binary, "key", "add", "ann"], env=sandbox.env)
        self.headers = {"Authorization": f"Bearer {key.decode().strip()}"}
        shutil.copy(Path(__file__).with_name("replica_tool.py"), sandbox.plugins / "test")
        (sandbox.work / "ledger").touch()
        state_key = secrets.token_hex(32)
        self.replicas = {
            name: self.start_replica(name, state_key if share_key else secrets.token_hex(32))
            for name in ADDRESSES
        }
        self.addresses = {
            name: re.search(r"127\.0\.0\.1:\d+", replica.stdout.readline())[0]
            for name, replica in self.replicas.items()
        }
        self.configure_nginx()
        command = ["nginx", "-p", self.root, "-c", "nginx.conf"]
        fd = listener.fileno()
        self.nginx = self.spawn("nginx", command, {"NGINX": f"{fd};"}, pass_fds=[fd])

    def spawn(self, name, command, env, **options):
        with open(self.root / f"{name}.log", "w") as log:
            options |= {"stdout": subprocess.PIPE, "stderr": log, "text": True}
            process = subprocess.Popen(command, env=self.sandbox.env | env, **options)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def make_certificate(self):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
        command += " -addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
        subprocess.run(command.split(), cwd=self.root, check=True, capture_output=True)
        return ssl.create_default_context(cafile=self.root / "fullchain.pem")

    def start_replica(self, name, state_key):
        folder = self.root / name
        folder.mkdir()
        (folder / "state.key").write_text(f"{state_key}\n")
        settings = folder / "bx-mcp.toml"
        settings.write_text(replaced(SETTINGS, {"mcp.example.com": self.front}))
        command = [self.sandbox.binary, "start", "--type", "test", "--port", "0"]
        return self.spawn(name, [*command, "--config", settings], {"REPLICA": name})

    def configure_nginx(self, down=None):
        changes = {"listen 443": f"listen {self.front}", "/etc/ssl/mcp.example.com": str(self.root)}
        for name, address in self.addresses.items():
            changes[ADDRESSES[name]] = f"{address} down" if name == down else address
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (self.root / "nginx.conf").write_text(f"""
            daemon off; pid nginx.pid; error_log stderr notice; user {getpass.getuser()};
            events {{}}
            http {{
                {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
                log_format routes "$http_mcp_method $upstream_addr";
                access_log routes.log routes;
                {replaced(NGINX, changes)}
            }}""")

    @asynccontextmanager
    async def client(self, path="mcp", **options):
        """The official client."""

        def http(**options):
            return httpx2.AsyncClient(verify=self.tls, trust_env=False, **options)

        with anyio.fail_after(60):
            async with http(headers=self.headers, timeout=60) as connection:
                if path == "sse":
                    streams = sse_client(self.url + path, self.headers, httpx_client_factory=http)
                else:
                    streams = streamable_http_client(self.url + path, http_client=connection)
                async with Client(streams, **options) as client:
                    yield client

    def call(self, serial, **arguments):
        """Makes a stateless call, with no retry. Gives the replica that answered, or None."""
        meta = {
            "io.modelcontextprotocol/protocolVersion": STATELESS,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": "work", "arguments": {"serial": serial, **arguments}, "_meta": meta}
        headers = {
            "MCP-Protocol-Version": STATELESS,
            "Mcp-Method": "tools/call",
            "Mcp-Name": "work",
            "Accept": "application/json",
        }
        response = httpx2.post(
            self.url + "mcp",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
            headers=self.headers | headers,
            verify=self.tls,
            trust_env=False,
            timeout=60,
        )
        if response.status_code in (502, 503):
            return None
        answered, replica = response.json()["result"]["content"][0]["text"].split()
        assert answered == serial
        return replica

    def runs(self):
        """The serial and the replica of each run of the tool."""
        ledger = (self.sandbox.work / "ledger").read_text()
        return [tuple(line.split()) for line in ledger.splitlines()]


@pytest.fixture
def start_cluster(sandbox):
    with ExitStack() as stack:
        yield lambda share_key=True: Cluster(sandbox, stack, share_key)


async def test_stateless_calls_reach_both_replicas_and_all_else_keeps_to_one(start_cluster):
    cluster = start_cluster()

    async def replicas(path, mode):
        async with cluster.client(path, mode=mode) as client:
            results = [await client.call_tool("work", {"serial": "0"}) for _ in range(6)]
        return {result.content[0].text.split()[1] for result in results}

    assert await replicas("mcp", "auto") == {"a", "b"}
    own = await replicas("mcp?sticky=1", "auto")
    assert len(own) == 1
    assert await replicas("mcp", "legacy") == own
    assert await replicas("sse", "legacy") == own


async def answer(_context, question):
    content = dict.fromkeys(question.requested_schema["properties"], "given")
    return types.ElicitResult(action="accept", content=content)


async def test_one_replica_asks_and_the_other_takes_the_answer(sandbox, start_cluster):
    sandbox.install("conformance")
    cluster = start_cluster()
    async with cluster.client(elicitation_callback=answer) as client:
        result = await client.call_tool("test_input_required_result_multi_round", {})
    assert result.content[0].text.count('"given"') == 2

    def rounds():
        return re.findall(r"^tools/call (.+)$", cluster.log("routes"), re.MULTILINE)

    eventually(lambda: len(rounds()) == 3)
    assert rounds()[0] != rounds()[1] != rounds()[2]


async def test_a_replica_with_another_key_refuses_the_answer(sandbox, start_cluster):
    sandbox.install("conformance")
    async with start_cluster(share_key=False).client(elicitation_callback=answer) as client:
        with pytest.raises(MCPError, match="requestState"):
            await client.call_tool("test_input_required_result_multi_round", {})


@pytest.mark.parametrize("way", ["as documented", "SIGTERM", "SIGKILL"])
def test_a_replica_stops_under_load(start_cluster, way):
    cluster = start_cluster()
    answers, counts, done = {}, [0] * CLIENTS, threading.Event()

    def hold(serial):
        answers[serial] = cluster.call(serial, hold=True)

    def keep_calling(client):
        for serial in (f"{client}-{number}" for number in itertools.count()):
            answers[serial] = cluster.call(serial)
            counts[client] += 1
            if done.is_set():
                break

    def let_each_client_call():
        goals = [count + 4 for count in counts]
        eventually(lambda: all(count >= goal for count, goal in zip(counts, goals, strict=True)))

    with ThreadPoolExecutor(CLIENTS + 2) as pool:
        try:
            # Each replica gets one call that is still running at the stop.
            work = [pool.submit(hold, f"held-{number}") for number in range(2)]
            eventually(lambda: len(cluster.runs()) == 2)
            held = {replica: serial for serial, replica in cluster.runs()}
            work += [pool.submit(keep_calling, client) for client in range(CLIENTS)]
            let_each_client_call()
            if way == "as documented":
                cluster.configure_nginx(down="a")
                cluster.nginx.send_signal(signal.SIGHUP)
                eventually(lambda: "gracefully shutting down" in cluster.log("nginx"))
                let_each_client_call()
            cluster.replicas["a"].send_signal(getattr(signal, way, signal.SIGTERM))
            if way == "SIGKILL":
                cluster.replicas["a"].wait(60)
            else:
                eventually(lambda: "shutting down" in cluster.log("a"))
            let_each_client_call()
        finally:
            (cluster.sandbox.work / "released").touch()
            done.set()
        for future in work:
            future.result()
    assert cluster.replicas["a"].wait(60) == (-signal.SIGKILL if way == "SIGKILL" else 0)

    runs = dict(cluster.runs())
    assert len(runs) == len(cluster.runs()), "a call ran twice"
    answered = {serial: replica for serial, replica in answers.items() if replica}
    assert min(Counter(answered.values())[name] for name in ADDRESSES) > 1
    assert all(answers[f"{client}-{count - 1}"] == "b" for client, count in enumerate(counts))
    if way == "SIGKILL":
        assert answers[held["a"]] is None
        assert answered.items() <= runs.items()
    else:
        assert answers[held["a"]] == "a"
        assert answered == runs
    if way == "as documented":
        assert answered == answers
