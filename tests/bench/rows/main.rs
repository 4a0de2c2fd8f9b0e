//! Runs bx-mcp and its peers in turn, checks every answer, and prints the medians as a table.

mod audit;
mod calls;
mod confinement;
mod http;
mod memory;
mod mounts;
mod peers;
mod starts;
mod table;
mod team;
mod trees;
mod undo;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use bx_bench::Flavour;

use self::peers::{Peers, Tree};
use self::table::Row;

type Measure = fn(&Peers) -> Result<Row>;

const ROWS: [(&str, Measure); 33] = [
    ("start", calls::start),
    ("start-call", calls::start_and_call),
    ("start-tarball", starts::tarball),
    ("start-lazy", starts::lazy_plugins),
    ("read", calls::read),
    ("memory", |peers| memory::at_rest(peers, &[])),
    ("memory-all", |peers| {
        memory::at_rest(peers, &["list_sessions", "git_status"])
    }),
    ("grep-go", |peers| {
        trees::grep(peers, Tree::Go, "ErrDeadlineExceeded")
    }),
    ("grep-go-regex", |peers| {
        trees::grep(peers, Tree::Go, r"func \w+Deadline\(")
    }),
    ("grep-linux", |peers| {
        trees::grep(peers, Tree::Linux, "PM_RESUME")
    }),
    ("grep-linux-regex", |peers| {
        trees::grep(peers, Tree::Linux, r"\w+_hibernate\(")
    }),
    ("todo-go", |peers| trees::todo(peers, Tree::Go)),
    ("todo-linux", |peers| trees::todo(peers, Tree::Linux)),
    ("symbol-go", |peers| {
        trees::symbol(peers, Tree::Go, "NewReaderSize", "bufio/bufio.go")
    }),
    ("symbol-linux", |peers| {
        trees::symbol(peers, Tree::Linux, "kobject_rename", "lib/kobject.c")
    }),
    ("symbol-common", trees::common_symbol),
    ("git-status", trees::git_status),
    ("http", |peers| http::plain(peers, Flavour::Session)),
    ("http-stateless", |peers| {
        http::plain(peers, Flavour::Stateless)
    }),
    ("audit", |peers| http::audited(peers, Flavour::Session)),
    ("audit-stateless", |peers| {
        http::audited(peers, Flavour::Stateless)
    }),
    ("team-load", team::load),
    ("team-memory", team::memory),
    ("reload", calls::reload),
    ("mount-read", mounts::read),
    ("mount-start", mounts::start),
    ("mount-memory", mounts::memory),
    ("sandbox-start", confinement::start),
    ("sandbox-call", confinement::call),
    ("undo-edit", undo::edit),
    ("checkpoint", undo::checkpoint),
    // Last, so that the writing of their gigabytes to disk slows no timed row.
    ("memory-slice", memory::slice_of_a_huge_file),
    ("memory-search", memory::millions_of_hits),
];

/// A missed target is a figure in the table. Only a wrong answer is a failure.
fn main() -> Result<ExitCode> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = ROWS.map(|(name, _)| name);
    for prefix in &wanted {
        let is_known = names.iter().any(|name| name.starts_with(prefix));
        ensure!(
            is_known,
            "no row starts with {prefix:?}; they are {}",
            names.join(", ")
        );
    }
    let mut code = ExitCode::SUCCESS;
    println!("{}", table::HEAD);
    for (name, measure) in ROWS {
        if wanted.is_empty() || wanted.iter().any(|prefix| name.starts_with(prefix)) {
            let peers = Peers::new()?;
            match measure(&peers) {
                Ok(row) => println!("| {name} | {row} |"),
                Err(error) => {
                    let logs = peers.sandbox.keep().join("logs");
                    eprintln!("{name} failed: {error:#}\nSee {}", logs.display());
                    code = ExitCode::FAILURE;
                }
            }
        }
    }
    Ok(code)
}
