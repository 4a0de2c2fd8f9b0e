# /// script
# [tool.bx-mcp]
# version = "0.1.0"
# ///
"""A bx-mcp tool. `bx-mcp plugin dev` puts it in the plugin dir on each save."""

from typing import Any

TOOL_DEFINITION = {
    "name": "count_words",
    "description": "Counts the words in a text.",
    "inputSchema": {
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True},
}


def handle(
    req_id: object, arguments: dict[str, Any], work_dir: str | None = None
) -> dict[str, Any]:
    """The arguments fit the schema. An exception reaches the caller as an error."""
    count = len(arguments["text"].split())
    content = [{"type": "text", "text": str(count)}]
    return {"jsonrpc": "2.0", "id": req_id, "result": {"content": content}}
