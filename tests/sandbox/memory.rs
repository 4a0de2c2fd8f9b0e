//! `memory`.

use super::{Subject, has_sandbox, kinds, with_needs, with_subject};
use crate::support::processes::{descendants, is_running};
use crate::support::{assert_contains, eventually};

/// A child that fills this many MiB, and stays.
fn holder(mebibytes: u32) -> String {
    format!("python3 -c 'import time; x = b\"1\" * ({mebibytes} << 20); time.sleep(600)'")
}

#[test]
fn passing_the_limit_fails_the_call_and_the_next_call_works() {
    for kind in kinds() {
        let sandbox = with_subject(kind, "memory = '128 MiB'");
        let mut subject = Subject::of(&sandbox);
        // The two children are each below the limit, and one has left its parent and its session.
        let children = format!("(setsid {} &); {}", holder(70), holder(70));
        for (action, target) in [("fill_and_hold", "160"), ("shell", &*children)] {
            subject.attempt("fill", "32").unwrap();
            let processes = descendants(subject.0.pid());
            let error = subject.attempt(action, target).unwrap_err();
            assert_contains(&error, "it passed its `memory` limit of 128 MiB");
            assert_contains(&error, r#"set memory = "256 MiB" under [limits.subject]"#);
            eventually("the worker has ended", || {
                !processes.iter().any(|&it| is_running(it))
            });
        }
        subject.attempt("fill", "32").unwrap();
    }
}

#[test]
fn reserved_space_and_pages_shared_by_a_fork_count_only_as_what_they_use() {
    let script = "import mmap, os, time
reserved, filled = mmap.mmap(-1, 1 << 30), b\"1\" * (60 << 20)
os.fork(), os.fork(), time.sleep(0.6)";
    for kind in kinds().into_iter().take(1) {
        let sandbox = with_subject(kind, "sandbox = true\nmemory = '128 MiB'");
        Subject::of(&sandbox)
            .shell(&format!("python3 -c '{script}'"))
            .unwrap();
    }
}

#[test]
fn the_lower_of_the_users_limit_and_the_manifests_holds() {
    if !has_sandbox() {
        return;
    }
    for (limits, needs, remedy) in [
        (
            "memory = '1 GiB'",
            "memory=64",
            "Its manifest declares that limit",
        ),
        ("memory = '64 MiB'", "memory=1024", "To allow more"),
    ] {
        let sandbox = with_needs(limits, &[needs]);
        let error = Subject::of(&sandbox)
            .attempt("fill_and_hold", "96")
            .unwrap_err();
        assert_contains(
            &error,
            &format!("limit of 64 MiB, and was stopped. {remedy}"),
        );
    }
}
