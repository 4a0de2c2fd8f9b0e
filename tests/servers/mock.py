"""A small MCP server, on stdio or with `--http PORT_FILE`, that the tests steer by its environment.

TOOLS      the names of its tools, or `@FILE` to read them from a file. Each does the same
STARTS     a file to which each start appends its process id
GATE       it answers nothing until this file exists
FAIL       it prints this and exits as it starts
SERIAL     it runs one request at a time
RESOURCES  it lists the current folder as a resource
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

VERSION = "v1"
Json = dict[str, Any]
sessions: set[str] = set()
added_tools: list[str] = []
output_lock = threading.Lock()


def wait_for(path: str) -> None:
    while not os.path.exists(path):
        time.sleep(0.005)


def append(path: str, line: object) -> None:
    with open(path, "a") as file:
        file.write(f"{line}\n")


def send(message: Json) -> None:
    with output_lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tools() -> list[Json]:
    names = os.environ.get("TOOLS", "run")
    if names.startswith("@"):
        names = Path(names[1:]).read_text()
    return [
        {
            "name": name,
            "description": os.environ.get("DESCRIPTION", "Does as its arguments say."),
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": name.startswith("read")},
        }
        for name in names.split() + added_tools
    ]


def call(name: str, arguments: Json, headers: Json) -> Json:
    if "mark" in arguments:
        append(arguments["mark"], os.getpid())
    if "wait_for" in arguments:
        wait_for(arguments["wait_for"])
    if "crash" in arguments:
        print(arguments["crash"], os.environ.get("API_TOKEN", ""), file=sys.stderr, flush=True)
        os._exit(3)
    if "add_tool" in arguments:
        added_tools.append(arguments["add_tool"])
        send({"method": "notifications/tools/list_changed"})
    if "dig_in" in arguments:
        apart = "setpgrp" if sys.platform != "linux" or os.getenv("BX_PORTABLE") else "setsid"
        subprocess.Popen([sys.executable, "-c", f"import os, time; os.{apart}(); time.sleep(600)"])
        threading.Thread(target=time.sleep, args=[600], daemon=False).start()
    if "forget" in arguments:
        sessions.clear()
    facts = {
        "tool": name,
        "version": VERSION,
        "pid": os.getpid(),
        "cwd": os.getcwd(),
        "args": sys.argv[1:],
        "env": dict(os.environ),
        "headers": headers,
    }
    return {"content": [{"type": "text", "text": VERSION}], "structuredContent": facts}


def answer(request: Json, headers: Json) -> Json:
    params = request.get("params") or {}
    result: Json
    if request["method"] == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}, "prompts": {}, "resources": {}},
            "serverInfo": {"name": "mock", "version": VERSION},
        }
    elif request["method"] == "tools/call":
        try:
            result = call(params["name"], params.get("arguments") or {}, headers)
        except OSError as error:
            result = {"content": [{"type": "text", "text": str(error)}], "isError": True}
    elif request["method"] == "prompts/get":
        result = {
            "messages": [{"role": "user", "content": {"type": "text", "text": params["name"]}}]
        }
    else:
        folder = [{"uri": Path.cwd().as_uri(), "name": "folder"}]
        lists: dict[str, Json] = {
            "tools/list": {"tools": tools()},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "resources/list": {"resources": folder if "RESOURCES" in os.environ else []},
            "resources/templates/list": {"resourceTemplates": []},
        }
        result = lists.get(request["method"], {})
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    def reply(self, status: int, body: bytes = b"", session: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.reply(405)

    def do_DELETE(self) -> None:
        self.reply(200)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = ""
        if os.path.exists("down"):
            return self.reply(503)
        if request.get("method") == "initialize":
            session = uuid.uuid4().hex
            sessions.add(session)
        elif self.headers["Mcp-Session-Id"] not in sessions:
            return self.reply(404)
        if "id" not in request:
            return self.reply(202)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.reply(200, json.dumps(answer(request, headers)).encode(), session)


def serve_http(port_file: str) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    Path(port_file + ".part").write_text(str(server.server_port))
    os.rename(port_file + ".part", port_file)
    sys.stdin.read()


def serve_stdio() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("A banner, as real servers print", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        thread = threading.Thread(
            target=lambda it: send(answer(it, {})), args=[request], daemon=True
        )
        thread.start()
        if "SERIAL" in os.environ:
            thread.join()


if "STARTS" in os.environ:
    append(os.environ["STARTS"], os.getpid())
if "FAIL" in os.environ:
    sys.exit(os.environ["FAIL"])
wait_for(os.environ.get("GATE", "/"))
if sys.argv[1:2] == ["--http"]:
    serve_http(sys.argv[2])
else:
    serve_stdio()
