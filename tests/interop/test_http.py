"""The official Python client, on each HTTP transport."""

import anyio
import httpx2
import pytest
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

pytestmark = pytest.mark.anyio

TRANSPORTS = {
    "streamable at /": streamable_http_client,
    "streamable at /mcp": lambda url: streamable_http_client(url + "mcp"),
    "sse at /": sse_client,
    "sse at /sse": lambda url: sse_client(url + "sse"),
}


async def assert_greets(client):
    assert "greet" in [tool.name for tool in (await client.list_tools()).tools]
    assert (await client.call_tool("greet", {})).content[0].text == "Hello from C"


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_session_sees_a_dropped_library(sandbox, serve_http, transport):
    changed = anyio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    streams = TRANSPORTS[transport](serve_http())
    with anyio.fail_after(60):
        async with Client(streams, mode="legacy", message_handler=on_message) as client:
            assert len((await client.list_tools()).tools) == 2
            sandbox.add_greeter()
            await changed.wait()
            await assert_greets(client)


async def test_a_stateless_client_sees_a_dropped_library(sandbox, serve_http):
    with anyio.fail_after(60):
        async with Client(serve_http()) as client:
            assert client.protocol_version == "2026-07-28"
            assert len((await client.list_tools()).tools) == 2
            async with client.listen(tools_list_changed=True) as changes:
                sandbox.add_greeter()
                await anext(changes)
            await assert_greets(client)


@pytest.mark.parametrize("transport", ["streamable at /", "sse at /sse"])
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_plugin_asks_its_questions(sandbox, serve_http, transport, mode):
    async def answer(_context, question):
        content = dict.fromkeys(question.requested_schema["properties"], "given")
        return types.ElicitResult(action="accept", content=content)

    sandbox.install("conformance")
    streams = TRANSPORTS[transport](serve_http("test"))
    with anyio.fail_after(60):
        async with Client(streams, mode=mode, elicitation_callback=answer) as client:
            result = await client.call_tool("test_input_required_result_multi_round", {})
    assert result.content[0].text.count('"given"') == 2


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_key_in_the_header_lets_the_client_in(sandbox, serve_http, mode):
    key = (await anyio.run_process([sandbox.binary, "key", "add", "ann"], env=sandbox.env)).stdout
    url = serve_http(MCP_REQUIRE_AUTH="1")
    async with (
        httpx2.AsyncClient(headers={"Authorization": b"Bearer " + key.strip()}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        assert not (await client.call_tool("todo_stats", {})).is_error
