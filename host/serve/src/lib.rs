//! Moves messages between clients and the protocol: over stdio, and over HTTP with authentication.
//!
//! This crate must not know how plugins are found or run, nor what a message means.

pub mod auth;
pub mod http;
mod quota;
pub mod stdio;
