"""The official Python client, over stdio."""

import anyio
import pytest
from mcp import Client, ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client

pytestmark = pytest.mark.anyio


def server(sandbox, tool_set, **env):
    arguments = ["start", "--stdio", "--type", tool_set]
    return StdioServerParameters(command=sandbox.binary, args=arguments, env=sandbox.env | env)


async def test_the_python_scanners_calls_give_its_results(sandbox):
    files = {
        "src/app.py": "# TODO: 读取配置\n" + "\n" * 5 + "# FIXME: 没有处理磁盘已满的情况\n",
        "docs/README.md": "TODO: 补充说明\n",
        "node_modules/x/index.js": "// TODO: not ours\n",
    }
    for name, text in files.items():
        path = sandbox.work / "sample" / name
        path.parent.mkdir(parents=True)
        path.write_text(text, encoding="utf-8")

    parameters = server(sandbox, "todo", TODO_ROOT="sample")
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = await session.list_tools()
        stats = await session.call_tool("todo_stats", {})
        fixmes = await session.call_tool("list_todos", {"kind": "FIXME"})
        bugs = await session.call_tool("list_todos", {"kind": "bug"})

    assert [tool.name for tool in tools.tools] == ["list_todos", "todo_stats"]
    assert stats.structured_content == {
        "docs/README.md": {"TODO": 1, "FIXME": 0},
        "src/app.py": {"TODO": 1, "FIXME": 1},
    }
    fixme = {"file": "src/app.py", "line": 7, "kind": "FIXME", "text": "没有处理磁盘已满的情况"}
    assert fixmes.structured_content == {"result": [fixme]}
    assert bugs.is_error
    assert all(kind in bugs.content[0].text for kind in ("TODO", "FIXME", "ALL"))


async def test_a_dropped_library_becomes_a_tool(sandbox):
    changed = anyio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async with Client(server(sandbox, "todo"), mode="legacy", message_handler=on_message) as client:
        sandbox.add_greeter()
        with anyio.fail_after(60):
            await changed.wait()
        assert (await client.call_tool("greet", {})).content[0].text == "Hello from C"


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_one_plugin_asks_its_questions_on_either_revision(sandbox, mode, revision):
    async def answer(_context, question):
        content = dict.fromkeys(question.requested_schema["properties"], "given")
        return types.ElicitResult(action="accept", content=content)

    sandbox.install("conformance")
    async with Client(server(sandbox, "test"), mode=mode, elicitation_callback=answer) as client:
        assert client.protocol_version == revision
        result = await client.call_tool("test_input_required_result_multi_round", {})
    assert result.content[0].text.count('"given"') == 2
