"""The soak's mounted server: ledger.py TOOL. It does what ledger.c does, in the file $LEDGER."""

import json
import mmap
import os
import sys
import threading

EDITION = "EDITION-0000"
TOOL = sys.argv[1]
HANDSHAKE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": TOOL, "version": EDITION},
}

with open(os.environ["LEDGER"], "r+b") as file:
    ledger = mmap.mmap(file.fileno(), 0)
# The serial of each call that is napping, and the timer that will answer it, by request id.
naps: dict[int, tuple[int, threading.Timer]] = {}


def answer(id: int, result: object) -> None:
    naps.pop(id, None)
    os.write(1, (json.dumps({"jsonrpc": "2.0", "id": id, "result": result}) + "\n").encode())


def call(id: int, serial: int, nap_ms: int) -> None:
    ledger[serial * 2] += 1
    result = {"content": [{"type": "text", "text": f"{EDITION} {os.getpid()} {serial}"}]}
    if nap_ms == 0:
        return answer(id, result)
    timer = threading.Timer(nap_ms / 1000, answer, (id, result))
    timer.daemon = True
    naps[id] = (serial, timer)
    timer.start()


for line in sys.stdin:
    message = json.loads(line)
    match message["method"]:
        case "initialize":
            answer(message["id"], HANDSHAKE)
        case "tools/list":
            answer(message["id"], {"tools": [{"name": TOOL, "inputSchema": {"type": "object"}}]})
        case "tools/call":
            call(message["id"], **message["params"]["arguments"])
        case "notifications/cancelled" if nap := naps.pop(message["params"]["requestId"], None):
            ledger[nap[0] * 2 + 1] += 1
            nap[1].cancel()
