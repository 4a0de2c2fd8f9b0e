"""Real servers, mounted as plugins and used through the official Python client."""

import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters, types

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.parametrize("mode", ["legacy", "auto"]),
    pytest.mark.filterwarnings("ignore:resources/subscribe is removed"),
]

HERE = Path(__file__).parent
EVERYTHING = HERE / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
FILESYSTEM = HERE / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
DOCUMENT = "demo://resource/static/document/features.md"


@pytest.fixture
def listen(sandbox):
    """Starts a server that prints its URL, and returns that."""
    servers = []

    def start(*command):
        with (sandbox.root / "server.log").open("w") as log:
            servers.append(
                subprocess.Popen(command, env=sandbox.env, stdout=subprocess.PIPE, stderr=log)
            )
        lines = (line.decode().strip() for line in servers[-1].stdout)
        return next(line for line in lines if line.startswith("http://"))

    yield start
    for server in servers:
        server.kill()
        server.communicate()


def connect(sandbox, mode, **callbacks):
    arguments = ["start", "--stdio", "--type", "test"]
    host = StdioServerParameters(command=sandbox.binary, args=arguments, env=sandbox.env)
    return Client(host, mode=mode, read_timeout_seconds=60, **callbacks)


def roots_at(folder):
    async def list_roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri=folder.as_uri())])

    return list_roots


async def text_of(client, tool, arguments=None, **options):
    result = await client.call_tool(tool, arguments or {}, **options)
    assert not result.is_error, result
    return "\n".join(block.text for block in result.content if block.type == "text")


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
async def test_server_everything(sandbox, listen, mode, transport):
    entry = {"command": "node", "args": [str(EVERYTHING)]}
    if transport != "stdio":
        url = listen("node", "--import", HERE / "loopback.mjs", EVERYTHING, transport)
        entry = {"url": url + ("sse" if transport == "sse" else "mcp")}
    sandbox.mount("everything", entry)
    progress, updated, logged = [], anyio.Event(), anyio.Event()

    async def on_progress(done, total, _message):
        progress.append((done, total))

    async def on_message(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            updated.set()

    async def on_log(_message):
        logged.set()

    async def sample(_context, _request):
        content = types.TextContent(type="text", text="sampled by the client")
        return types.CreateMessageResult(role="assistant", model="test", content=content)

    async def elicit(_context, _question):
        return types.ElicitResult(action="accept", content={"name": "Ann"})

    async with connect(
        sandbox,
        mode,
        message_handler=on_message,
        logging_callback=on_log,
        sampling_callback=sample,
        elicitation_callback=elicit,
        list_roots_callback=roots_at(sandbox.work),
    ) as client:
        assert await text_of(client, "echo", {"message": "读取"}) == "Echo: 读取"
        image = await client.call_tool("get-tiny-image", {})
        assert [block.type for block in image.content] == ["text", "image", "text"]
        weather = await client.call_tool("get-structured-content", {"location": "Chicago"})
        assert set(weather.structured_content) == {"temperature", "conditions", "humidity"}

        steps = {"duration": 0.3, "steps": 3}
        await text_of(
            client, "trigger-long-running-operation", steps, progress_callback=on_progress
        )
        assert progress == [(1, 3), (2, 3), (3, 3)]
        sampled = await text_of(client, "trigger-sampling-request", {"prompt": "Hi"})
        assert "sampled by the client" in sampled
        assert "Name: Ann" in await text_of(client, "trigger-elicitation-request")
        assert sandbox.work.as_uri() in await text_of(client, "get-roots-list")

        prompt = await client.get_prompt(
            "completable-prompt", {"department": "Sales", "name": "Eve"}
        )
        assert "promote Eve" in prompt.messages[0].content.text
        reference = types.PromptReference(type="ref/prompt", name="completable-prompt")
        names = await client.complete(
            reference, {"name": "name", "value": ""}, {"department": "Sales"}
        )
        assert names.completion.values == ["David", "Eve", "Frank"]
        assert DOCUMENT in [str(it.uri) for it in (await client.list_resources()).resources]
        dynamic = await client.read_resource("demo://resource/dynamic/text/7")
        assert dynamic.contents[0].text.startswith("Resource 7")

        with anyio.fail_after(60):
            if mode == "legacy":
                await client.subscribe_resource(DOCUMENT)
                await text_of(client, "toggle-subscriber-updates")
                await updated.wait()
                await logged.wait()
            else:
                async with client.listen(resource_subscriptions=[DOCUMENT]) as changes:
                    await text_of(client, "toggle-subscriber-updates")
                    assert (await anext(changes)).uri == DOCUMENT


async def test_server_filesystem_keeps_its_folder_unless_the_client_has_roots(sandbox, mode):
    sandbox.mount("files", {"command": "node", "args": [str(FILESYSTEM), "${workspaceFolder}"]})
    note, other = sandbox.work / "note.txt", sandbox.root / "other"
    other.mkdir()
    async with connect(sandbox, mode) as client:
        await text_of(client, "write_file", {"path": str(note), "content": "one\r\n二\n"})
        assert await text_of(client, "read_text_file", {"path": str(note)}) == "one\r\n二\n"
        assert (await client.call_tool("list_directory", {"path": str(other)})).is_error
    async with connect(sandbox, mode, list_roots_callback=roots_at(other)) as client:
        assert await text_of(client, "list_allowed_directories") == f"Allowed directories:\n{other}"


async def test_mcp_server_git(sandbox, mode):
    await anyio.run_process(["git", "init", sandbox.work], env=sandbox.env)
    (sandbox.work / "note.txt").write_text("one\n")
    sandbox.mount("repository", {"command": "mcp-server-git", "prefix": "repo_"})
    here = {"repo_path": str(sandbox.work)}
    async with connect(sandbox, mode) as client:
        await text_of(client, "repo_git_add", here | {"files": ["note.txt"]})
        assert "new file:   note.txt" in await text_of(client, "repo_git_status", here)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_server_on_fastmcp(sandbox, listen, mode, transport):
    sandbox.env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    script = str(HERE / "fastmcp_server.py")
    entry = {"command": sys.executable, "args": [script]}
    if transport == "http":
        entry = {"url": listen(sys.executable, script, "http") + "mcp"}
    sandbox.mount("shapes", entry)
    progress = []

    async def on_progress(done, total, _message):
        progress.append((done, total))

    async def elicit(_context, _question):
        return types.ElicitResult(action="accept", content={"value": "Ann"})

    async with connect(sandbox, mode, elicitation_callback=elicit) as client:
        arguments = {"point": {"x": 1, "y": 2}, "by": "3"}
        moved = await client.call_tool("move", arguments, progress_callback=on_progress)
        assert (moved.structured_content, progress) == ({"x": 4, "y": 5}, [(1, 2)])
        square = await client.read_resource("shape://square?sides=4")
        assert square.contents[0].text == "square has 4 sides"
        greeting = (await client.call_tool("greet", {})).content[0].text
    if (transport, mode) == ("http", "auto"):
        # Here the client is served on 2026-07-28, so it gets what it would without bx-mcp.
        async with Client(entry["url"], elicitation_callback=elicit) as direct:
            assert greeting == (await direct.call_tool("greet", {})).content[0].text
    else:
        assert greeting == "Hello, Ann"
