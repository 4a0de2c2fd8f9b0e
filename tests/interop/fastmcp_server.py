"""A server on FastMCP. It speaks on stdio or, given `http`, prints its URL and listens there."""

import socket
import sys

import uvicorn
from fastmcp import Context, FastMCP
from pydantic import BaseModel

server = FastMCP("shapes")


class Point(BaseModel):
    x: int
    y: int


@server.tool
async def move(point: Point, by: int, context: Context) -> Point:
    await context.report_progress(1, 2)
    return Point(x=point.x + by, y=point.y + by)


@server.tool
async def greet(context: Context) -> str:
    answer = await context.elicit("Who are you?", str)
    return f"Hello, {answer.data}"


@server.resource("shape://{name}{?sides}")
def shape(name: str, sides: int = 3) -> str:
    return f"{name} has {sides} sides"


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    uvicorn.Server(uvicorn.Config(server.http_app(), log_level="warning")).run([listener])
else:
    server.run(show_banner=False)
