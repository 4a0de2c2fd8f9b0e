"""A trivial tool on the official Python SDK, in its quickest form: async, JSON replies, no access log."""

import socket

import uvicorn
from mcp.server import MCPServer

server = MCPServer("trivial", log_level="WARNING")


@server.tool(structured_output=False)
async def scripted() -> str:
    return "EDITION-0000"


app = server.streamable_http_app(json_response=True)
# asyncio sets TCP_NODELAY only on a socket that names its protocol.
listener = socket.socket(proto=socket.IPPROTO_TCP)
listener.bind(("127.0.0.1", 0))
listener.listen(128)
print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
uvicorn.Server(uvicorn.Config(app, access_log=False, timeout_keep_alive=600)).run([listener])
