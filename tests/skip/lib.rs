//! Lets a test skip itself, aloud, when this machine lacks a program or a kernel feature.
//!
//! Rust's test runner has no skipped outcome, so such a test passes and prints a line. Where
//! `BX_TEST_NO_SKIP` is set, as in CI, it fails instead. The one exception is a test of what the
//! portable back end does not promise.

mod platform;

use std::io::{self, Write};
use std::{env, thread};

#[cfg(target_os = "linux")]
pub use platform::deny_calls;
pub use platform::{
    apart, deny_openat2_if_portable, has_apart, is_portable, is_running, make_fifo, switch,
};

/// Reports that the current test is skipped. The caller then returns.
///
/// # Panics
///
/// If `BX_TEST_NO_SKIP` is set.
pub fn skip(reason: &str) {
    assert!(
        env::var_os("BX_TEST_NO_SKIP").is_none(),
        "BX_TEST_NO_SKIP is set, and this test cannot run: {reason}"
    );
    report(reason);
}

/// Whether the portable back end is in use. If so, the current test is reported as skipped, since it
/// needs `what`, which that back end lacks.
#[must_use]
pub fn skip_if_portable(what: &str) -> bool {
    if is_portable() {
        report(&format!("the portable back end has no {what}"));
    }
    is_portable()
}

fn report(reason: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    // The test runner captures `eprintln!`, but not a direct write.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {reason}");
}

/// Whether `name` is on `PATH`. If it is not, the current test is reported as skipped.
#[must_use]
pub fn has_program(name: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|folder| folder.join(name).is_file());
    if !found {
        skip(&format!("{name} is not installed"));
    }
    found
}
