//! Whatever is done to a tree, undo and restore give back each earlier state exactly.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::Project;

/// Few names, so that operations meet: a file becomes a folder, a moved folder is written in.
fn path() -> impl Strategy<Value = String> {
    vec(prop::sample::select(&["a", "b", "c"][..]), 1..4).prop_map(|names| names.join("/"))
}

fn operations() -> impl Strategy<Value = Vec<(u8, String, String)>> {
    vec((0..6u8, path(), path()), 1..14)
}

/// Does an operation as a command would. Many fail, and so do nothing.
fn by_hand(project: &Project, (kind, path, other): &(u8, String, String)) {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let Ok(path) = project.root.resolve_nofollow(path).map(|it| it.absolute()) else {
        return;
    };
    _ = fs::create_dir_all(path.parent().unwrap());
    _ = match kind {
        0 => fs::write(path, other),
        1 => fs::create_dir(path),
        2 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        3 => fs::rename(path, project.path(other)),
        4 => symlink(other, path),
        _ => fs::set_permissions(path, fs::Permissions::from_mode(0o750)),
    };
}

proptest! {
    #![proptest_config(Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn undo_retraces_the_states(start in operations(), calls in operations(), stride in 1..5usize) {
        let project = Project::new();
        start.iter().for_each(|operation| by_hand(&project, operation));
        let mut states = vec![project.snapshot()];
        for (kind, path, other) in &calls {
            let changed = project.change(None, |recorder| {
                let path = project.root.resolve_nofollow(path)?;
                let to = project.root.resolve_nofollow(other)?;
                match kind {
                    0 | 1 => recorder.remove(&path),
                    2 | 3 => recorder.rename(&path, &to, true),
                    _ => recorder.write(&path, other.as_bytes(), None).map(drop),
                }
            });
            match changed {
                Ok(_) => states.push(project.snapshot()),
                Err(_) => prop_assert_eq!(Some(&project.snapshot()), states.last()),
            }
        }
        while states.len() > 1 {
            states.truncate(states.len() - project.undo(stride).tools.len());
            prop_assert_eq!(Some(&project.snapshot()), states.last());
        }
    }

    #[test]
    fn a_restore_and_its_undo_are_exact(start in operations(), wreck in operations()) {
        let project = Project::new();
        start.iter().for_each(|operation| by_hand(&project, operation));
        let saved = project.snapshot();
        project.history().save(None, &[]).unwrap();
        wreck.iter().for_each(|operation| by_hand(&project, operation));
        let wrecked = project.snapshot();
        project.history().restore(None, &[]).unwrap();
        prop_assert_eq!(&project.snapshot(), &saved);
        if saved != wrecked {
            project.undo(1);
            prop_assert_eq!(project.snapshot(), wrecked);
        }
    }
}
