"""An MCP server with the bad habits of real ones: mock.py TRANSPORT REVISION FOLDER.

TRANSPORT is stdio, http or sse. On the last two it prints its URL. Calls leave marks in FOLDER, and
wait for files there.
"""

import json
import queue
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Send = Callable[[Json], None]

TRANSPORT, REVISION, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
IS_STATELESS = REVISION == "2026-07-28"
META = "io.modelcontextprotocol/"
PAGE = 3

TYPED = {
    "name": "typed",
    "inputSchema": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"count": {"$ref": "#/definitions/count"}, "at": {"format": "uri"}},
        "definitions": {"count": {"type": "integer", "minimum": 1}},
    },
    "outputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
    "x-vendor": 1,
}
REMOTE_REF = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
NAMES = ["echo", "raw", "fail", "talk", "ask", "hold", "grow", "touch", "roots"]
LISTS: dict[str, list[Any]] = {
    "tools": [
        *({"name": name, "inputSchema": {"type": "object"}} for name in NAMES),
        TYPED,
        {"name": "remote_ref", "inputSchema": REMOTE_REF},
        {"name": "odd name", "description": None},
        {"name": "echo", "inputSchema": {"type": "object"}},
        {"name": "broken", "inputSchema": {"type": "object"}, "description": 5},
    ],
    "prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}],
    "resources": [{"uri": "mock://note"}],
    "resourceTemplates": [{"name": "item", "uriTemplate": "mock://item/{id}{?q}"}],
}
LIST_METHODS = {f"{key}/list": key for key in LISTS} | {
    "resources/templates/list": "resourceTemplates"
}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {},
    "resources": {"subscribe": True},
    "completions": {},
    "logging": {},
}

ids = count()
answers: dict[int, queue.Queue[Json]] = {}
cancelled: set[int] = set()
listens: dict[int, tuple[Json, Send]] = {}
state: Json = {"level": "info", "roots": None, "subscribed": set()}
unprompted: queue.Queue[Json] = queue.Queue()


class RpcError(Exception):
    pass


def text(value: Any) -> Json:
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def notification(method: str, **params: Any) -> Json:
    return {"method": f"notifications/{method}", "params": params}


def announce(method: str, is_wanted: Callable[[Json], bool], **params: Any) -> None:
    legacy_filter = {"toolsListChanged": True, "resourceSubscriptions": state["subscribed"]}
    if not IS_STATELESS and is_wanted(legacy_filter):
        unprompted.put(notification(method, **params))
    for id, (wanted, send) in list(listens.items()):
        if is_wanted(wanted):
            send(notification(method, **params, _meta={META + "subscriptionId": id}))


def ask(question: Json, name: str, send: Send) -> Json:
    id = next(ids)
    answers[id] = queue.Queue()
    send({"id": id, **question})
    (FOLDER / f"asked-{name}").touch()
    answer = answers[id].get()
    (FOLDER / f"answered-{name}").touch()
    return answer


def hold(id: int, name: str, is_gone: Callable[[], bool]) -> None:
    (FOLDER / f"started-{name}").touch()
    while not (FOLDER / f"release-{name}").exists():
        if id in cancelled or is_gone():
            (FOLDER / f"cancelled-{name}").touch()
            return
        time.sleep(0.005)


def call(id: int, params: Json, send: Send, is_gone: Callable[[], bool]) -> Json:
    name, arguments, meta = params["name"], params["arguments"], params.get("_meta", {})
    if "hold" in arguments:
        hold(id, arguments["hold"], is_gone)
    if "stop_listening" in arguments:
        server.shutdown()
        server.socket.close()
    if name == "raw":
        return dict(arguments["result"])
    if name == "fail":
        raise RpcError(arguments)
    if name == "typed":
        return text(arguments) | {"structuredContent": {"n": "not a number"}}
    if name == "talk":
        for step in range(1, 21):
            send(notification("progress", progressToken=meta["progressToken"], progress=step))
        if (meta.get(META + "logLevel") if IS_STATELESS else state["level"]) == "debug":
            send(notification("message", level="debug", data="detail"))
        send(notification("message", level="warning", logger="db", data={"rows": 2}))
    if name == "ask":
        with (FOLDER / "runs").open("a") as runs:
            runs.write("x")
        if not IS_STATELESS:
            return text(ask(arguments["question"], arguments.get("hold", ""), send))
        if "inputResponses" in params and params["requestState"] == "mine":
            return text({"result": params["inputResponses"]["q"]})
        requests = {"q": arguments["question"]}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": "mine"}
    if name == "grow":
        LISTS["tools"].append({"name": "grown", "inputSchema": {"type": "object"}})
        announce("tools/list_changed", lambda it: "toolsListChanged" in it)
    if name == "touch":
        uri = arguments["uri"]
        announce(
            "resources/updated", lambda it: uri in it.get("resourceSubscriptions", []), uri=uri
        )
    return text(state["roots"] if name == "roots" else params)


def result_of(id: int, method: str, params: Json, send: Send, is_gone: Callable[[], bool]) -> Json:
    if method == "initialize" and not IS_STATELESS:
        info = {"name": "mock", "version": "7"}
        return {"protocolVersion": REVISION, "capabilities": CAPABILITIES, "serverInfo": info}
    if IS_STATELESS != (META + "protocolVersion" in params.get("_meta", {})):
        raise RpcError({"code": -32022, "message": "Unsupported protocol version"})
    if method == "server/discover":
        hints = {"ttlMs": 0, "cacheScope": "private"}
        return {"supportedVersions": [REVISION], "capabilities": CAPABILITIES} | hints
    if key := LIST_METHODS.get(method):
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(LISTS[key]) else {}
        return {key: LISTS[key][start : start + PAGE], **more}
    if method == "tools/call":
        return call(id, params, send, is_gone)
    if method == "prompts/get":
        return {"messages": [{"role": "user", "content": text(params["arguments"])["content"][0]}]}
    if method == "resources/read":
        if params["uri"] == "mock://missing":
            raise RpcError({"code": -32602 if IS_STATELESS else -32002, "message": "No such note"})
        return {"contents": [{"uri": params["uri"], "text": "constant"}]}
    if method == "completion/complete":
        values = [params["argument"]["value"], *params.get("context", {})["arguments"].values()]
        return {"completion": {"values": values, "total": 500, "hasMore": True}}
    if method == "subscriptions/listen":
        listens[id] = (params["notifications"], send)
        meta = {META + "subscriptionId": id}
        send(notification("subscriptions/acknowledged", **params | {"_meta": meta}))
        hold(id, "note" if "resourceSubscriptions" in params["notifications"] else "lists", is_gone)
        del listens[id]
    elif method == "resources/subscribe":
        state["subscribed"].add(params["uri"])
    elif method == "resources/unsubscribe":
        state["subscribed"].remove(params["uri"])
        (FOLDER / "cancelled-note").touch()
    elif method == "logging/setLevel":
        state["level"] = params["level"]
    return {}


def fetch_roots(send: Send) -> None:
    id = next(ids)
    state["roots_request"] = id
    send({"id": id, "method": "roots/list"})


def handle(message: Json, send: Send, is_gone: Callable[[], bool] = lambda: False) -> None:
    method, params = message.get("method"), message.get("params", {})
    if method is None and message["id"] == state.get("roots_request"):
        state["roots"] = message["result"]["roots"]
    elif method is None:
        answers[message["id"]].put(message)
    elif method == "notifications/cancelled":
        cancelled.add(params["requestId"])
    elif method in ("notifications/initialized", "notifications/roots/list_changed"):
        if (FOLDER / "wants-roots").exists():
            fetch_roots(send)
    else:
        try:
            result = result_of(message["id"], method, params, send, is_gone)
            reply = {"result": {"resultType": "complete"} | result if IS_STATELESS else result}
        except RpcError as error:
            reply = {"error": error.args[0]}
        send({"id": message["id"], **reply})


def dispatch(message: Json, send: Send) -> None:
    """Only what can take long gets a thread, so that the rest keeps its order."""
    if message.get("method") in ("tools/call", "subscriptions/listen"):
        threading.Thread(target=handle, args=(message, send), daemon=True).start()
    else:
        handle(message, send)


def encode(message: Json) -> str:
    return json.dumps({"jsonrpc": "2.0", **message})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass

    def begin(self, status: int, media_type: str = "text/event-stream") -> None:
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        if TRANSPORT == "http" and not IS_STATELESS:
            self.send_header("Mcp-Session-Id", "one")
        self.end_headers()

    def write(self, data: str) -> bool:
        try:
            self.wfile.write(data.encode())
        except OSError:
            return False
        return True

    def event(self, message: Json) -> None:
        self.write(f"data: {encode(message)}\n\n")

    def do_GET(self) -> None:
        self.begin(200)
        if TRANSPORT == "sse":
            self.write("event: endpoint\ndata: /messages\n\n")
        while True:
            self.event(unprompted.get())

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message.get("method")
        if TRANSPORT == "sse" and self.path != "/messages":
            self.begin(405)
        elif TRANSPORT == "sse" or method is None or "id" not in message:
            dispatch(message, unprompted.put)
            self.begin(202)
        elif method in ("tools/call", "subscriptions/listen"):
            self.begin(200)
            handle(message, self.event, lambda: IS_STATELESS and not self.write(":\n\n"))
        else:
            replies: list[Json] = []
            handle(message, replies.append)
            self.begin(400 if IS_STATELESS and "error" in replies[0] else 200, "application/json")
            self.write(encode(replies[0]))


def write_lines() -> None:
    while True:
        print(encode(unprompted.get()), flush=True)
        print('{"level": "info", "method": "GET", "id": 1000}', flush=True)


if TRANSPORT == "stdio":
    print('Mock server 7 is starting...\n[1, 2]\n{\n{"error": {"code": 1}}', flush=True)
    threading.Thread(target=write_lines, daemon=True).start()
    for line in sys.stdin:
        dispatch(json.loads(line), unprompted.put)
else:
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever(0.01)
    threading.Event().wait()
