//! What the host's proxy and the plugins that fetch URLs both know about hosts and addresses.
//!
//! This crate must not know sockets: nothing here touches the network.

mod address;
mod pattern;
mod variables;

pub use address::{is_local_name, restriction};
pub use pattern::{HostPattern, address_of, host_of, parse_host};
pub use variables::{HOST_PROXY_VARIABLE, proxy_for};
