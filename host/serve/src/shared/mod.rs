//! One background server for many stdio clients, each behind a relay.
//!
//! A relay finds or starts the server (`launch`), and the two exchange one line each (`greeting`).
//! From then on the socket carries what stdio would, and the same code serves it.

mod greeting;
mod launch;
mod relay;
mod server;

pub use greeting::{ClientWorkDir, Status};
pub use launch::{Launcher, ServerSettings, running_servers};
pub use relay::relay;
pub use server::serve;
