//! Applies a plugin's needs to the thread of one call in a test, with Landlock.
//!
//! The host confines a whole process, and adds a proxy and a filter of system calls. A test can only
//! confine a thread, together with the threads and programs that it starts.

use std::path::{Path, PathBuf};
use std::{env, fs};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, path_beneath_rules,
};
use serde_json::{Map, Value};

/// The first version that can deny TCP.
const VERSION: ABI = ABI::V4;

pub fn is_supported() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessNet::from_all(VERSION)).is_ok()
}

/// `folders` has the keys `work_dir` and `data_dir`.
pub fn restrict_this_thread(needs: &Value, folders: &Map<String, Value>) -> Result<(), String> {
    let places = |key: &str| {
        let names = needs[key].as_array().into_iter().flatten();
        Vec::from_iter(names.filter_map(|name| resolve(name.as_str()?, folders)))
    };
    let mut writable = places("writes");
    // A rule needs its folder to exist.
    writable.iter().for_each(|it| drop(fs::create_dir_all(it)));
    writable.push("/dev/null".into());
    let temp_dir = env::temp_dir();
    let mut own_folders = ["work_dir", "data_dir"]
        .iter()
        .filter_map(|it| resolve(it, folders));
    if !own_folders.any(|it| it.starts_with(&temp_dir)) {
        writable.push(temp_dir);
    }
    let readable = match needs["sandbox"] == true || needs.get("reads").is_some() {
        true => [places("reads"), writable.clone(), system_paths()].concat(),
        false => vec!["/".into()],
    };
    let restricted = restrict(&readable, &writable, needs["network"] == false);
    restricted.map_err(|error| format!("it cannot be confined: {error}"))
}

fn restrict(
    readable: &[PathBuf],
    writable: &[PathBuf],
    denies_tcp: bool,
) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(VERSION))?;
    if denies_tcp {
        ruleset = ruleset.handle_access(AccessNet::from_all(VERSION))?;
    }
    let ruleset = ruleset
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(VERSION)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_write(VERSION)))?;
    ruleset.restrict_self().map(drop)
}

fn resolve(place: &str, folders: &Map<String, Value>) -> Option<PathBuf> {
    let (first, rest) = place.split_once('/').unwrap_or((place, ""));
    let start = match first {
        "~" => env::home_dir()?,
        "work_dir" | "data_dir" => folders[first].as_str()?.into(),
        _ => return Some(place.into()),
    };
    Some(start.join(rest))
}

/// The test's own program, and the top-level folders that hold no user's files.
fn system_paths() -> Vec<PathBuf> {
    let names = "bin dev etc gnu lib lib32 lib64 nix opt proc sbin snap sys usr".split(' ');
    let folders = names.map(|name| Path::new("/").join(name));
    folders.chain(env::current_exe()).collect()
}
