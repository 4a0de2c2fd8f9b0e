"""Becomes `bx-mcp start --stdio`, which reads MCP_TYPE and MCP_WORK_DIR itself."""

import os
import sys
from importlib import metadata

PROGRAM = "bx-mcp"


def installed_binary() -> str:
    """An editor's PATH seldom has the environment's scripts, so ask the installer."""
    for file in metadata.files(PROGRAM) or []:
        if file.name == PROGRAM:
            return str(file.locate())
    raise FileNotFoundError("the installed package does not list it")


def main() -> None:
    try:
        os.execv(installed_binary(), [PROGRAM, "start", "--stdio", *sys.argv[1:]])
    except (OSError, metadata.PackageNotFoundError) as error:
        sys.exit(f"cannot start {PROGRAM}: {error}; install its wheel again with pip")


if __name__ == "__main__":
    main()
