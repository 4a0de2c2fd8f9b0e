"""A tool file that names its replica, and writes each run to a ledger that the replicas share."""

import os
import time
from pathlib import Path

TOOL_DEFINITION = {"name": "work", "inputSchema": {"type": "object"}}


def handle(_id, arguments):
    run = f"{arguments['serial']} {os.environ['REPLICA']}"
    with open("ledger", "a") as ledger:
        ledger.write(f"{run}\n")
    while arguments.get("hold") and not Path("released").exists():
        time.sleep(0.01)
    return {"content": [{"type": "text", "text": run}]}
