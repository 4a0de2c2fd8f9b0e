#!/usr/bin/env python3
"""The server of a bundle. Its one tool tells how it was started."""

import json
import os
import pathlib
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    state = {
        "args": sys.argv[1:],
        "env": {name: value for name, value in os.environ.items() if name.startswith("MY_")},
        "data": pathlib.Path("assets/data.txt").read_text(),
    }
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "state", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "state", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [], "structuredContent": state},
    }.get(request["method"])
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)
