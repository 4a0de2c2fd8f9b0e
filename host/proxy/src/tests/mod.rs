//! No test here asks the system's resolver, or connects to anything but a server that it made.

mod decisions;
mod requests;

use std::cell::RefCell;
use std::io;
use std::net::IpAddr;

use crate::lookup::Resolver;
use crate::{AllowList, HostPattern};

thread_local! {
    /// The environment that the test's allow list sees.
    static VARIABLES: RefCell<Vec<(&'static str, String)>> = RefCell::default();
}

fn set_variable(name: &'static str, value: impl ToString) {
    VARIABLES.with_borrow_mut(|variables| variables.push((name, value.to_string())));
}

fn fake_lookup(name: &str) -> io::Result<Vec<IpAddr>> {
    let addresses = match name.split('.').next().unwrap() {
        "public" => "11.0.0.1",
        "loopback" => "127.0.0.1",
        "mapped" => "::ffff:127.0.0.1",
        "private" => "10.0.0.1",
        "mixed" => "11.0.0.1 10.0.0.1",
        "empty" => "",
        _ => return Err(io::Error::other("the fake resolver has no such name")),
    };
    let addresses = addresses.split_whitespace();
    Ok(addresses.map(|it| it.parse().unwrap()).collect())
}

fn patterns(entries: &str) -> Vec<HostPattern> {
    let entries = entries.split_whitespace();
    entries.map(|entry| entry.parse().unwrap()).collect()
}

/// The list of a plugin `demo` that the user has given these hosts.
fn allowing(entries: &str) -> AllowList {
    let mut list = AllowList::new("demo", Some(patterns(entries)), None);
    list.resolver = Resolver::new(fake_lookup);
    list.variable = |name| {
        VARIABLES
            .with_borrow(|variables| Some(variables.iter().rfind(|it| it.0 == name)?.1.clone()))
    };
    list
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
