"""Real language servers, through the real binary.

Each project has two classes with a method `stop`. `pick()` returns the first, which syntax cannot
show, so only a server renames that call. Text outside ASCII stands before the symbol.
"""

import contextlib
import os
from dataclasses import dataclass

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

pytestmark = pytest.mark.anyio


@dataclass
class Project:
    """In the files, `€` stands for each `stop` that is `Engine.stop`."""

    server: str
    library: tuple[str, str]
    user: tuple[str, str]
    others: dict[str, str]
    # An edit of the library that breaks the user, and one of the user that breaks itself.
    new_signature: tuple[str, str]
    type_error: tuple[str, str]

    def files(self, name):
        files = dict([self.library, self.user]) | self.others
        return {path: text.replace("€", name) for path, text in files.items()}

    def line(self, text):
        return self.user[1][: self.user[1].index(text)].count("\n") + 1


PYTHON = Project(
    "ty",
    library=(
        "cars.py",
        """class Engine:
    def €(self) -> int:
        return 1
class Turbo(Engine):
    def €(self) -> int:
        return 3
class Radio:
    def stop(self) -> int:
        return 2
def pick() -> Engine:
    return Engine()
""",
    ),
    user=(
        "用 户.py",
        """from cars import Radio, pick
old: int = "old"
pair = ("é中😀", pick().€(), Radio().stop())
count: int = 0
""",
    ),
    others={},
    new_signature=("def pick()", "def pick(size: int)"),
    type_error=("count: int = 0", "count: int = []"),
)

TYPESCRIPT = Project(
    "typescript-language-server",
    library=(
        "cars.ts",
        """export class Engine { €(): number { return 1; } }
export class Turbo extends Engine { €(): number { return 3; } }
export class Radio { stop(): number { return 2; } }
export function pick(): Engine { return new Engine(); }
""",
    ),
    user=(
        "用 户.ts",
        """import { Radio, pick } from "./cars";
const old: number = "old";
const pair = ["é中😀", pick().€(), new Radio().stop()];
const count: number = 0;
""",
    ),
    others={"tsconfig.json": '{"compilerOptions": {"strict": true}}'},
    new_signature=("function pick()", "function pick(size: number)"),
    type_error=("count: number = 0", "count: number = []"),
)

GO = Project(
    "gopls",
    library=(
        "cars.go",
        """package cars
type Engine struct{}
func (Engine) €() int { return 1 }
type Radio struct{}
func (Radio) stop() int { return 2 }
func pick() Engine { return Engine{} }
""",
    ),
    user=(
        "用 户.go",
        """package cars
var old int = "old"
var pair = []any{"é中😀", pick().€(), Radio{}.stop()}
var count int = 0
""",
    ),
    others={"go.mod": "module example.com/cars\n\ngo 1.21\n"},
    new_signature=("func pick()", "func pick(size int)"),
    type_error=("count int = 0", "count int = true"),
)

CPP = Project(
    "clangd",
    library=(
        "cars.hpp",
        """struct Engine { virtual int €() { return 1; } };
struct Turbo : Engine { int €() override { return 3; } };
struct Radio { int stop() { return 2; } };
Engine pick();
""",
    ),
    user=(
        "用 户.cpp",
        """#include "cars.hpp"
int old = "old";
int pair = sizeof("é中😀") + pick().€() + Radio().stop();
int count = 0;
""",
    ),
    others={},
    new_signature=("Engine pick()", "Engine pick(int size)"),
    type_error=("count = 0", "count = nullptr"),
)


@pytest.fixture(params=[PYTHON, TYPESCRIPT, GO, CPP], ids=lambda project: project.server)
def project(request):
    return request.param


def saved(text):
    """As Notepad saves it."""
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@contextlib.asynccontextmanager
async def serve(sandbox, files):
    for path, text in files.items():
        content = text.encode() if path == "go.mod" else saved(text)
        (sandbox.work / path).write_bytes(content)
    config = sandbox.root / "bx-mcp.toml"
    config.write_text(
        '[plugins.codex]\nlanguage_servers = "auto"\n'
        "language_server_timeout = 120\nlanguage_server_edit_timeout = 120\n"
    )
    sandbox.install("codex")
    parameters = StdioServerParameters(
        command=sandbox.binary,
        args=["start", "--stdio", "--type", "test", "--config", str(config)],
        env=sandbox.env | {"GOPROXY": "off", "GOTOOLCHAIN": "local"},
    )
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool, **arguments):
            return (await session.call_tool(tool, arguments)).content[0].text

        yield call


def without_errors(files):
    """gopls renames nothing in a package that has errors."""
    return {path: text.replace('"old"', "0") for path, text in files.items()}


async def test_one_of_two_methods_with_one_name_is_renamed(sandbox, project):
    files = without_errors(project.files("stop"))
    async with serve(sandbox, files) as call:
        result = await call(
            "refactor_code", operation="rename", symbol="Engine.stop", new_name="halt"
        )

    assert f"by the language server {project.server}:" in result
    assert "NOT renamed" not in result
    assert f"[{project.server} found no new errors in 2 files]" in result
    expected = without_errors(project.files("halt"))
    for path, _ in (project.library, project.user):
        assert (sandbox.work / path).read_bytes() == saved(expected[path])
    assert sorted(os.listdir(sandbox.work)) == sorted(files)


async def test_a_use_leads_to_its_definition_and_sees_a_change_on_disk(sandbox, project):
    files = project.files("stop")
    (library, _), (user, _) = project.library, project.user
    line = project.line("€")
    later = "later" + os.path.splitext(user)[1]
    text = files[user].replace("old", "a").replace("pair", "b").replace("count", "c")
    async with serve(sandbox, files) as call:
        found = await call("find_symbol", name="stop", path=user, line=line)
        before = await call("find_symbol", name="Radio.stop", references=True)
        (sandbox.work / user).unlink()
        (sandbox.work / later).write_bytes(saved("\n" + text))
        after = await call("find_symbol", name="Radio.stop", references=True)

    definition, signature, *_, note = found.splitlines()
    assert definition.startswith(f"{library}:") and "method Engine.stop" in definition
    assert signature.startswith("type: ") and "stop" in signature
    assert note == f"[By the language server {project.server}]"
    for result, place in [(before, f"{user}:{line}:"), (after, f"{later}:{line + 1}:")]:
        _, _, reference, note = result.splitlines()
        assert reference.startswith(place)
        assert note == f"[By the language server {project.server}]"


async def test_an_edit_reports_the_errors_that_it_added(sandbox, project):
    (library, _), (user, _) = project.library, project.user
    async with serve(sandbox, project.files("stop")) as call:

        async def edit(path, old, new):
            result = await call("edit_file", path=path, old_string=old, new_string=new)
            assert project.server in result.splitlines()[-1] and "Only syntax" not in result
            errors = result.partition("New type errors:\n")[2].splitlines()[:-1]
            return [tuple(error.split(":")[:2]) for error in errors]

        own = await edit(user, *project.type_error)
        harmless = await edit(user, "pair", "both")
        elsewhere = await edit(library, *project.new_signature)
        lint = await call("lint_code", path=user)

    assert own == [(user, str(project.line("count")))]
    assert harmless == []
    assert elsewhere == [(user, str(project.line("€")))]
    for text in ("old", "€", "count"):
        assert f"\n{user}:{project.line(text)}:" in lint


@pytest.mark.parametrize(
    ("project", "call_on_either"),
    [
        (PYTHON, "def park(it: Engine | Radio): it.stop()\n"),
        (TYPESCRIPT, "export const park = (it: Engine | Radio) => it.stop();\n"),
    ],
    ids=["ty", "typescript-language-server"],
)
async def test_a_call_on_either_of_two_types_keeps_their_methods_together(
    sandbox, project, call_on_either
):
    library, _ = project.library
    files = project.files("stop")
    files[library] += call_on_either
    line = files[library].count("\n")
    rename = {"operation": "rename", "new_name": "halt"}
    async with serve(sandbox, files) as call:
        one = await call("refactor_code", **rename, symbol="Engine.stop")
        assert f"{library}:{line} can also mean" in one
        await call("refactor_code", **rename, symbol="stop", path=library, line=line)

    for path, text in files.items():
        assert (sandbox.work / path).read_bytes() == saved(text.replace("stop", "halt"))


async def test_a_change_of_an_inferred_type_is_followed_into_importers(sandbox):
    files = {
        "lib.ts": "function inner() { return 1; }\nexport const outer = () => inner();\n",
        "user.ts": 'import { outer } from "./lib";\nexport const count: number = outer();\n',
    }
    async with serve(sandbox, files | TYPESCRIPT.others) as call:
        result = await call("edit_file", path="lib.ts", old_string="1", new_string='"x"')

    assert "New type errors:\nuser.ts:2:14: " in result
