//! The attribute macros of bx-plugin.
