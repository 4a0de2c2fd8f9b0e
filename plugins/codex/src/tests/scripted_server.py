"""A language server for a toy reading of Python, steered by the JSON object in its argument.

Two words are one symbol if they are spelled alike and their lines end with the same `# tag`.
The word BAD is an error, and so is calling a `lib_` function that no file defines.
It reads a file from disk only at the start, and when the client says that it changed.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import unquote

script = json.loads(sys.argv[1])
codec, unit = {"utf-8": ("utf-8", 1), "utf-32": ("utf-32-le", 4)}.get(
    script.get("encoding"), ("utf-16-le", 2)
)
notes = Path.cwd().parent
on_disk = {path: path.read_text("utf-8-sig") for path in Path.cwd().rglob("*.py")}
opened = {}


def log(line):
    with open(notes / "log", "a") as file:
        print(line, file=file)


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def path_of(document):
    return Path(unquote(document["uri"].removeprefix("file://")))


def words(only=None):
    for path, text in sorted((on_disk | opened).items()):
        for number, line in enumerate(text.splitlines() if only in (None, path) else []):
            code, _, tag = line.partition("#")
            for word in re.finditer(r"\w+", code):
                start, end = (len(line[:at].encode(codec)) // unit for at in word.span())
                yield {
                    "uri": path.as_uri(),
                    "range": {
                        "start": {"line": number, "character": start},
                        "end": {"line": number, "character": end},
                    },
                    "symbol": (word[0], tag.strip()),
                    "defines": code[: word.start()].endswith("def "),
                }


def uses(params):
    for word in words(path_of(params["textDocument"])):
        if word["range"]["start"] == params["position"] and word["symbol"][1]:
            return [other for other in words() if other["symbol"] == word["symbol"]]
    return []


def diagnostics(path):
    defined = {word["symbol"][0] for word in words() if word["defines"]}
    return [
        {"range": word["range"], "message": f"no {name}", "severity": 2 if name == "ODD" else 1}
        for word in words(path)
        if (name := word["symbol"][0]) in ("BAD", "ODD")
        or (name.startswith("lib_") and name not in defined)
    ]


def answer(method, params):
    if method == "initialize":
        capabilities = {"positionEncoding": script.get("encoding")}
        if not script.get("push"):
            capabilities["diagnosticProvider"] = {}
        return {"capabilities": capabilities}
    if method == "textDocument/diagnostic":
        return {"kind": "full", "items": diagnostics(path_of(params["textDocument"]))}
    if method == "textDocument/definition":
        return [word for word in uses(params) if word["defines"]]
    if method == "textDocument/references":
        return uses(params)
    if method == "textDocument/hover":
        return {"contents": f"a method of {uses(params)[0]['symbol'][1]}"} if uses(params) else None
    if method == "textDocument/rename":
        changes = {}
        for word in uses(params):
            edit = {"range": word["range"], "newText": params["newName"]}
            changes.setdefault(word["uri"], []).append(edit)
        return {"changes": changes}
    return None


def take_note(method, params):
    if method == "workspace/didChangeWatchedFiles":
        for change in params["changes"]:
            path = path_of(change)
            on_disk.pop(path, None)
            if change["type"] != 3 and path.suffix == ".py":
                on_disk[path] = path.read_text("utf-8-sig")
    elif method == "textDocument/didClose":
        del opened[path_of(params["textDocument"])]
    elif method in ("textDocument/didOpen", "textDocument/didChange"):
        document = params["textDocument"]
        opened[path_of(document)] = params.get("contentChanges", [document])[0]["text"]
        if script.get("push"):
            # An answer for an older version comes first, as it can from a real server.
            for age, found in [(1, []), (0, diagnostics(path_of(document)))]:
                published = {"uri": document["uri"], "version": document["version"] - age}
                published["diagnostics"] = found
                send(method="textDocument/publishDiagnostics", params=published)
    elif method == "exit":
        sys.exit()


log(f"start {os.getpid()}")
print("A banner, which is no message", flush=True)
if script.get("child"):
    # The portable back end follows a process into another group, but not out of its session.
    apart = "setpgrp" if sys.platform != "linux" or os.getenv("BX_PORTABLE") else "setsid"
    code = f"import os, time; os.{apart}(); time.sleep(600)"
    log(f"child {subprocess.Popen([sys.executable, '-c', code]).pid}")
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    method = message.get("method")
    if method is None:
        log(f"reply {json.dumps(message['result'])}")
        continue
    is_released = (notes / "release").exists
    while method == script.get("hang") and not is_released():
        time.sleep(0.01)
    if method == script.get("crash") and not is_released():
        sys.exit("out of luck")
    if method == "initialized" and "apply" in script:
        send(id="own", method="workspace/applyEdit", params={"edit": script["apply"]})
    if "id" not in message:
        take_note(method, message.get("params"))
    elif method in script:
        send(id=message["id"], **script[method])
    else:
        send(id=message["id"], result=answer(method, message.get("params")))
