"""Serves one Python tool file to the bx-mcp host, in the frames of `frame.rs`.

It starts confined and below a keeper, with requests on stdin and replies on stdout. Beside it lies
the snapshot that `mod.rs` made. It uses only the standard library, of Python 3.10 or later.
"""

import contextlib
import functools
import importlib.abc
import importlib.machinery
import inspect
import json
import os
import struct
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import CancelledError, Future
from types import ModuleType
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

HEADER = struct.Struct("<IBQ")
DESCRIBE, CALL, CANCEL, RESULT, FAILURE, PROGRESS = 2, 3, 4, 5, 6, 7
MAX_RESULT = 8 << 20
MAX_NOTICE = 64 << 10
# Tool files lived in a package in the Python server, so their relative imports must work.
PACKAGE = "bx_tools"

Json = dict[str, Any]


class Snapshot(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the tool file and its helpers as they were when the host copied them."""

    def __init__(self, data: bytes) -> None:
        index_line, _, rest = data.partition(b"\n")
        index = json.loads(index_line)
        self.folder: str = index["folder"]
        # The file's own `version` and `needs`, which the host has read and expects in the manifest.
        own = index["script"]["tool"]["bx-mcp"]
        self.declared: Json = {key: own[key] for key in ("version", "needs") if own[key]}
        # To `import`, the dot in a name such as `tool.v2` would mean a package.
        self.tool: str = index["modules"][0]["name"].replace(".", "-")
        self.modules: dict[str, tuple[str, bytes]] = {}
        for module in index["modules"]:
            path = os.path.join(self.folder, module["file"])
            self.modules[module["name"].replace(".", "-")] = (path, rest[: module["size"]])
            rest = rest[module["size"] :]

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        name = fullname.removeprefix(PACKAGE + ".")
        # A tool called `time.py` or `requests.py` must not hide the library that it wraps.
        would_hide = name == fullname and (name in sys.stdlib_module_names or name == self.tool)
        if would_hide or name not in self.modules:
            return None
        spec = importlib.machinery.ModuleSpec(fullname, self, origin=self.modules[name][0])
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        path, source = self.modules[module.__name__.removeprefix(PACKAGE + ".")]
        exec(compile(source, path, "exec"), vars(module))  # noqa: S102 - running it is the job

    def import_tool(self) -> ModuleType:
        package = ModuleType(PACKAGE)
        package.__path__ = [self.folder]
        sys.modules[PACKAGE] = package
        sys.meta_path.insert(0, self)
        sys.path.append(self.folder)
        return importlib.import_module(f"{PACKAGE}.{self.tool}")


class Worker:
    def __init__(self, replies: BinaryIO, snapshot: Snapshot) -> None:
        self.replies = replies
        self.snapshot = snapshot
        self.sending = threading.Lock()
        self.starting_loop = threading.Lock()
        self.loop: AbstractEventLoop | None = None
        # For each running call, a future that its cancellation resolves.
        self.cancelled: dict[int, Future[None]] = {}

    def serve(self, requests: BinaryIO) -> None:
        while len(header := requests.read(HEADER.size)) == HEADER.size:
            length, kind, call = HEADER.unpack(header)
            request = requests.read(length)
            if kind == DESCRIBE:
                # On the main thread, where a module may install signal handlers.
                self.answer(call, self.describe, request)
            elif kind == CALL:
                self.cancelled[call] = Future()
                job = (call, self.run_tool, request)
                threading.Thread(target=self.answer, args=job, daemon=True).start()
            elif kind == CANCEL and (cancelled := self.cancelled.get(call)):
                cancelled.cancel()

    def answer(self, call: int, work: Callable[[int, Json], Json], request: bytes) -> None:
        try:
            kind, payload = RESULT, encode(work(call, json.loads(request)))
        except BaseException as error:  # noqa: BLE001 - even `sys.exit` ends only this call
            log_traceback(error)
            cause = self.explain(error)
            kind, payload = FAILURE, f"it raised {cause}".encode(errors="replace")[:65536]
        if len(payload) > MAX_RESULT:
            cause = f"its result of {len(payload)} bytes is over the limit of 8 MiB"
            kind, payload = FAILURE, cause.encode()
        self.cancelled.pop(call, None)
        self.send(kind, call, payload)

    def send(self, kind: int, call: int, payload: bytes) -> None:
        with self.sending:
            self.replies.write(HEADER.pack(len(payload), kind, call) + payload)
            self.replies.flush()

    def explain(self, error: BaseException) -> str:
        """One line, with the innermost place in the author's own files."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [it for it in frames if it.filename.startswith(self.snapshot.folder + os.sep)]
        place = f" ({os.path.basename(own[-1].filename)}, line {own[-1].lineno})" if own else ""
        return f"{type(error).__name__}: {error}{place}"

    def describe(self, _call: int, request: Json) -> Json:
        os.chdir(request["work_dir"])
        module = self.snapshot.import_tool()
        if not hasattr(module, "TOOL_DEFINITION"):
            return self.snapshot.declared | {"tools": []}
        declared = self.snapshot.declared
        if isinstance(version := getattr(module, "__version__", None), str):
            declared = {"version": version} | declared
        if (schema := getattr(module, "SETTINGS_SCHEMA", None)) is not None:
            declared = declared | {"settings_schema": schema}
        if not callable(getattr(module, "handle", None)):
            return {"error": {"message": "it has a TOOL_DEFINITION, but no function `handle`"}}
        self.handle: Callable[..., object] = module.handle
        definition = module.TOOL_DEFINITION
        is_list = isinstance(definition, list | tuple)
        tools = list(definition) if is_list else [definition]
        needs = {"name": is_list, "settings": bool(request["settings"])}
        self.keywords = keywords_of(self.handle, tools, {it for it in needs if needs[it]})
        if request["settings"] and "settings" not in self.keywords:
            message = (
                f"unknown setting `{next(iter(request['settings']))}`: its `handle` takes no"
                " settings; give `handle` a parameter named `settings`, or remove the setting"
            )
            return {"error": {"message": message, "settings": True}}
        if len(tools) > 1 and "name" not in self.keywords:
            message = "`handle` cannot tell its tools apart; give it a parameter named `name`"
            return {"error": {"message": message}}
        return declared | {"tools": tools}

    def run_tool(self, call: int, request: Json) -> Json:
        progress = functools.partial(self.report_progress, call)
        values = request | {"progress": progress, "trace_context": request.get("_meta", {})}
        keywords = {name: values.get(name) for name in self.keywords}
        reply = self.handle(call, request["arguments"], **keywords)
        return to_result(self.wait_for(call, reply) if inspect.isawaitable(reply) else reply)

    def report_progress(
        self, call: int, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        payload = encode({"progress": progress, "total": total, "message": message})
        # The host would take a longer one for a malformed frame, and end this process.
        if len(payload) <= MAX_NOTICE:
            self.send(PROGRESS, call, payload)

    def wait_for(self, call: int, awaitable: Awaitable[object]) -> object:
        """All calls share one loop, so that a module's sessions and locks work across them."""
        import asyncio  # Slow to import, and most tools never need it.

        async def run() -> object:
            try:
                return await awaitable
            except SystemExit as error:  # It would stop the loop for every later call.
                raise RuntimeError(f"the tool called sys.exit({error.code!r})") from error

        with self.starting_loop:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                threading.Thread(target=self.loop.run_forever, daemon=True).start()
        future = asyncio.run_coroutine_threadsafe(run(), self.loop)
        self.cancelled[call].add_done_callback(lambda _: future.cancel())
        return future.result()


def keywords_of(handle: Callable[..., object], tools: list[Any], needed: set[str]) -> list[str]:
    """The values that `handle` takes by name.

    A file may use these names for parameters of its own, which must keep their defaults. So a
    parameter with a default is filled in only if it is `needed`, or if the default is None and no
    tool has an argument of that name. For the same reason, `**kwargs` gets only `work_dir`.
    """
    parameters = inspect.signature(handle).parameters
    keywords = []
    if any(it.name == "work_dir" or it.kind is it.VAR_KEYWORD for it in parameters.values()):
        keywords.append("work_dir")
    for name in ("name", "settings", "caller", "data_dir", "progress", "trace_context"):
        if name not in parameters or not accepts_keyword(handle, name):
            continue
        default = parameters[name].default
        is_open = default is None and not any(has_argument(tool, name) for tool in tools)
        if is_open or name in needed or default is inspect.Parameter.empty:
            keywords.append(name)
    return keywords


def accepts_keyword(handle: Callable[..., object], name: str) -> bool:
    """It does not if the name is that of a positional parameter, or if a decorator supplies it."""
    try:
        for follow_wrapped in (True, False):
            signature = inspect.signature(handle, follow_wrapped=follow_wrapped)
            signature.bind_partial(0, {}, **{name: None})
    except (TypeError, ValueError):
        return False
    return True


def has_argument(tool: Any, name: str) -> bool:
    try:
        return name in tool["inputSchema"]["properties"]
    except (KeyError, TypeError):  # The host says what is wrong with a definition.
        return False


def log_traceback(error: BaseException) -> None:
    if not isinstance(error, CancelledError):
        # A tool may have closed stderr, and its call must still be answered.
        with contextlib.suppress(Exception):
            # One write keeps the tracebacks of two calls apart.
            sys.stderr.write("".join(traceback.format_exception(error)))


def to_result(reply: object) -> Json:
    """Takes the JSON-RPC envelope off what `handle` returned."""
    if not isinstance(reply, dict):
        raise TypeError(f"handle must return a JSON-RPC reply, not {type(reply).__name__}")
    if (error := reply.get("error")) is not None:
        message = error.get("message", error) if isinstance(error, dict) else error
        return {"error": {"message": str(message)}}
    result: Json = reply.get("result", reply)
    return result


def encode(value: Json) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")


def main() -> None:
    # The copies are not inherited, so no program that a tool starts can hold them open.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(__file__.removesuffix(".py") + ".snapshot", "rb") as file:
        snapshot = Snapshot(file.read())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - lasts as long as the process
    sys.stdout = sys.stderr
    Worker(replies, snapshot).serve(requests)


if __name__ == "__main__":
    main()
