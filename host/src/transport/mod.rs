//! Moves messages between clients and `mcp`.

pub mod http;
pub mod stdio;
