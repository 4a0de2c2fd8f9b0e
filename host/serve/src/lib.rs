//! Moves messages between clients and the protocol: over stdio, through a relay to a shared
//! server, and over HTTP with authentication.
//!
//! This crate must not know how plugins are found or run, nor what a message means.

pub mod auth;
mod backlog;
pub mod http;
mod quota;
pub mod shared;
pub mod stdio;
