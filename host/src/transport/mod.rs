//! Moves messages between clients and `mcp`.

pub mod stdio;
