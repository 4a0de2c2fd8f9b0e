//! Tests that drive the real binary. They are one program, so that they link once.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod aliases;
mod authoring;
mod client_config;
mod codex;
mod commands;
mod compiling;
mod confinement;
mod console;
mod containment;
mod doctor;
mod hosts;
mod http;
mod lazy;
mod load;
mod loading;
mod old;
mod packs;
mod platforms;
mod protocol;
mod python;
mod record;
mod recovery;
mod reference;
mod relay;
mod reload;
mod results;
mod sandbox;
mod secrets;
mod servers;
mod sharing;
mod specification;
mod stdio;
mod support;
mod terminal;
mod tool_search;
mod workflow;
