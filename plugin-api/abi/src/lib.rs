//! The bx-mcp plugin ABI.
