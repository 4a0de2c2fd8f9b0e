//! Write tools for the bx-mcp server.
