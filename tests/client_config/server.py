"""An MCP server on stdio. Its one tool, named by its first argument, tells how the server was started."""

import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    seen = {"args": sys.argv[2:], "token": os.environ.get("API_TOKEN", "")[::-1]}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "fixture", "version": "1"},
        },
        "tools/list": {"tools": [{"name": sys.argv[1], "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(seen)}]},
    }
    reply: dict[str, object] = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] in results:
        reply["result"] = results[request["method"]]
    else:
        reply["error"] = {"code": -32601, "message": "Method not found"}
    print(json.dumps(reply), flush=True)
