//! Confined files, walks, text and child processes for bx-mcp plugins.

pub mod process;
