"""FastMCP's proxy on stdio, in front of the servers of the `mcpServers` file that it is given."""

import json
import sys
from pathlib import Path

from fastmcp.server import create_proxy

proxy = create_proxy(json.loads(Path(sys.argv[1]).read_text()))
# Showing the banner would also ask the network for a newer version.
proxy.run(show_banner=False, log_level="WARNING")
