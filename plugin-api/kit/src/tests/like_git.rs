//! A walk finds the files that `git ls-files` lists, however the repository is laid out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tempfile::TempDir;

use super::seeded;
use crate::Root;

const FOLDERS: &[&str] = &["", "", "lib", "lib/deep", "Build", "a b", "lib-2", "中"];
const NAMES: &[&str] = &[
    "a.js",
    "b.map",
    "c.py",
    "D.PY",
    "e.log",
    "#f",
    "!g",
    "h ",
    "i.{js,map}",
    "[j]",
    "$k",
    "é",
    "build.rs",
];
const PATTERNS: &[&str] = &[
    "*.{js,map}",
    "*.py{}",
    "*.py",
    "*.PY",
    "!c.py",
    "*.log",
    "!e.log",
    "lib/",
    "/lib",
    "!lib/",
    "deep",
    "lib/*",
    "!lib/deep",
    "lib/**",
    "**/deep/*.js",
    "lib/**/c.py",
    "build/",
    "*",
    "!*/",
    "/*",
    "\\#f",
    "#f",
    "\\!g",
    "h\\ ",
    "a.js  ",
    "[a-c].*",
    "[!a].??",
    "\\[j]",
    "[j",
    "[[:upper:]]*",
    "$k",
    "?",
    "??",
    "a b/",
    "中/é",
    "*/a.js",
    "**",
    "l*/**/*.map",
    "a.js\\",
    "a.js/",
    "b.map\r",
    ".gitignore",
    "inner",
];

#[derive(Clone, Copy, Debug)]
enum Layout {
    Plain,
    /// The walk's root lies below the repository's top.
    Subfolder,
    LinkedWorktree,
    WorktreeOfBare,
    SeparateGitDir,
    CoreWorktree,
    Submodule,
    Nested,
}

#[derive(Clone, Copy, Debug)]
enum IndexForm {
    Whole,
    Split,
    Sparse,
    /// Flags that only version 3 and later can hold.
    IntentToAdd,
}

/// Where `core.excludesFile` is set.
#[derive(Clone, Copy, Debug)]
enum Excludes {
    Default,
    User,
    Included,
    IncludedIf(&'static str),
    Repository,
    Worktree,
}

#[derive(Debug)]
struct Case {
    layout: Layout,
    form: IndexForm,
    version: u8,
    sha256: bool,
    ignore_case: bool,
    excludes: Excludes,
    /// Each with its folder, and whether git tracks it.
    files: Vec<(&'static str, &'static str, bool)>,
    gitignores: Vec<(&'static str, String)>,
    info_exclude: String,
    user_exclude: String,
}

fn patterns() -> impl Strategy<Value = String> {
    vec(select(PATTERNS), 0..5).prop_map(|lines| lines.join("\n"))
}

fn cases(layout: Layout, form: IndexForm) -> impl Strategy<Value = Case> {
    let excludes = select(vec![
        Excludes::Default,
        Excludes::User,
        Excludes::Included,
        Excludes::IncludedIf("gitdir:~/"),
        Excludes::IncludedIf("gitdir:elsewhere/"),
        Excludes::IncludedIf("gitdir/i:TOP/"),
        Excludes::IncludedIf("onbranch:ma*"),
        Excludes::IncludedIf("hasconfig:remote.*.url:https://example.com/**"),
        Excludes::Repository,
        Excludes::Worktree,
    ]);
    let settings = (2..=4_u8, any::<bool>(), any::<bool>(), excludes);
    let files = vec(
        (select(FOLDERS), select(NAMES), prop::bool::weighted(0.4)),
        30..90,
    );
    let gitignores = vec((select(FOLDERS), patterns()), 1..5);
    (settings, files, gitignores, patterns(), patterns()).prop_map(
        move |(
            (version, sha256, ignore_case, excludes),
            files,
            gitignores,
            info_exclude,
            user_exclude,
        )| Case {
            layout,
            form,
            version,
            sha256,
            ignore_case,
            excludes,
            files,
            gitignores,
            info_exclude,
            user_exclude,
        },
    )
}

fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    command.args([
        "--literal-pathspecs",
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@example.com",
    ]);
    let Output {
        status,
        stdout,
        stderr,
    } = command
        .args(arguments)
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(
        status.success(),
        "git {arguments:?}: {}",
        String::from_utf8_lossy(&stderr)
    );
    String::from_utf8(stdout).unwrap()
}

fn write(path: impl AsRef<Path>, content: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

impl Case {
    /// Lays the case out in `home`, and gives the folder to walk.
    fn build(&self, home: &Path) -> PathBuf {
        let (top, inner) = (home.join("top"), home.join("top/inner"));
        let commit = |folder: &Path| git(folder, &["commit", "--allow-empty", "-m", "a"]);
        let mut start = top.clone();
        match self.layout {
            Layout::Plain | Layout::Submodule | Layout::Nested => self.init(home, &["top"]),
            Layout::Subfolder => {
                self.init(home, &["top"]);
                start = top.join("lib");
            }
            Layout::SeparateGitDir => self.init(home, &["--separate-git-dir=store", "top"]),
            Layout::CoreWorktree => {
                self.init(home, &["."]);
                fs::create_dir(&top).unwrap();
                git(home, &["config", "core.worktree", "../top"]);
                write(home.join(".gitignore"), "*.js");
            }
            Layout::LinkedWorktree | Layout::WorktreeOfBare => {
                self.init(home, &["first"]);
                let mut first = home.join("first");
                commit(&first);
                if let Layout::WorktreeOfBare = self.layout {
                    git(home, &["clone", "--bare", "first", "bare"]);
                    first = home.join("bare");
                }
                git(&first, &["worktree", "add", "../top"]);
            }
        }
        self.fill(home, &top);
        if let Layout::Submodule | Layout::Nested = self.layout {
            self.init(&top, &["inner"]);
            self.fill(home, &inner);
        }
        if let Layout::Submodule = self.layout {
            git(&top, &["submodule", "add", "--force", "./inner", "inner"]);
            git(&top, &["submodule", "absorbgitdirs"]);
        }
        fs::create_dir_all(&start).unwrap();
        start
    }

    fn init(&self, folder: &Path, arguments: &[&str]) {
        let format = ["--object-format=sha1", "--object-format=sha256"][usize::from(self.sha256)];
        git(
            folder,
            &[&["init", "--initial-branch=main", format], arguments].concat(),
        );
    }

    fn fill(&self, home: &Path, top: &Path) {
        let paths = self
            .files
            .iter()
            .map(|(folder, name, _)| Path::new(folder).join(name));
        let paths: Vec<_> = paths
            .map(|path| path.to_str().unwrap().to_owned())
            .collect();
        let tracked = paths.iter().zip(&self.files).filter(|(_, file)| file.2);
        let tracked: Vec<&str> = tracked.map(|(path, _)| &**path).collect();
        let (early, late) = tracked.split_at(tracked.len() * 3 / 4);
        let run = |command: &[&str], paths: &[&str]| git(top, &[command, paths].concat());

        early.iter().for_each(|path| write(top.join(path), ""));
        run(&["add", "--force", "--"], early);
        run(&["commit", "--allow-empty", "-m", "a"], &[]);
        run(
            &["update-index", &format!("--index-version={}", self.version)],
            &[],
        );
        let mut is_in_cone: fn(&&String) -> bool = |_| true;
        if let IndexForm::Sparse = self.form {
            run(
                &["sparse-checkout", "set", "--sparse-index", "lib", "inner"],
                &[],
            );
            is_in_cone = |path| path.starts_with("lib/") || !path.contains('/');
        }
        paths
            .iter()
            .filter(is_in_cone)
            .for_each(|path| write(top.join(path), ""));
        match self.form {
            IndexForm::Whole => _ = run(&["add", "--force", "--"], late),
            IndexForm::IntentToAdd => _ = run(&["add", "--force", "--intent-to-add", "--"], late),
            IndexForm::Split => {
                run(&["config", "splitIndex.maxPercentChange", "100"], &[]);
                run(&["update-index", "--split-index"], &[]);
                let (removed, changed) = early.split_at(early.len() / 2);
                changed
                    .iter()
                    .for_each(|path| write(top.join(path), "changed"));
                run(&["add", "--force", "--"], &[changed, late].concat());
                run(&["update-index", "--force-remove", "--"], removed);
            }
            IndexForm::Sparse => {}
        }
        for (folder, patterns) in &self.gitignores {
            write(top.join(folder).join(".gitignore"), patterns);
        }
        self.configure(home, top);
    }

    fn configure(&self, home: &Path, top: &Path) {
        let info_exclude = git(top, &["rev-parse", "--git-path", "info/exclude"]);
        write(top.join(info_exclude.trim_end()), &self.info_exclude);
        git(
            top,
            &["config", "core.ignoreCase", &self.ignore_case.to_string()],
        );
        git(
            top,
            &["config", "remote.origin.url", "https://example.com/a/b"],
        );

        write(home.join("my #excludes"), &self.user_exclude);
        write(home.join(".config/git/ignore"), "*.map");
        let setting =
            "\u{FEFF}; a comment\r\n[Core] excludesfile = ~/m\\\r\ny\" #\"excludes  # why\r\n";
        write(home.join("more/settings"), setting);
        let set_in = |scope| {
            _ = git(
                top,
                &["config", scope, "core.excludesFile", "~/my #excludes"],
            )
        };
        match self.excludes {
            Excludes::Default => {}
            Excludes::User => write(home.join(".gitconfig"), setting),
            Excludes::Included => write(
                home.join(".config/git/config"),
                "[include]\npath=../../more/settings",
            ),
            Excludes::IncludedIf(condition) => {
                write(
                    home.join(".gitconfig"),
                    &format!("[includeIf \"{condition}\"]\n\tpath = ~/more/settings\n"),
                );
            }
            Excludes::Repository => set_in("--local"),
            // Each worktree of a bare repository would then count as bare itself.
            Excludes::Worktree if matches!(self.layout, Layout::WorktreeOfBare) => {}
            Excludes::Worktree => {
                git(top, &["config", "extensions.worktreeConfig", "true"]);
                set_in("--worktree");
            }
        }
    }
}

/// The files on disk that git lists in `folder`, and in the repositories that it lists there.
fn listed_by_git(folder: &Path) -> BTreeSet<PathBuf> {
    let listing = git(
        folder,
        &[
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ],
    );
    let mut files = BTreeSet::new();
    for path in listing.split_terminator('\0').map(|path| folder.join(path)) {
        if path.join(".git").exists() {
            files.extend(listed_by_git(&path));
        } else if path.is_file() {
            files.insert(path);
        }
    }
    files
}

/// A root that is itself ignored is walked all the same, which git does not do.
fn is_ignored(folder: &Path) -> bool {
    let name = folder.file_name().unwrap();
    let mut check = Command::new("git");
    check
        .args(["check-ignore", "--quiet", "--no-index"])
        .arg(name);
    check
        .current_dir(folder.parent().unwrap())
        .status()
        .unwrap()
        .success()
}

fn compare(case: &Case, home: &Path) -> Result<(), TestCaseError> {
    _ = fs::remove_dir_all(home);
    fs::create_dir(home).unwrap();
    let start = case.build(home);
    let root = Root::open(&start).unwrap();
    let walked = root
        .resolve(".")
        .unwrap()
        .walk()
        .run(|| (), |(), _| Ok(Some(())))
        .unwrap();
    prop_assert_eq!(walked.note(), None);
    let ours: BTreeSet<_> = walked
        .found
        .iter()
        .map(|(path, ())| start.join(path))
        .collect();
    let of_git = listed_by_git(&start);
    let missing: Vec<_> = of_git.difference(&ours).collect();
    prop_assert!(missing.is_empty(), "missing: {missing:?}");
    if !(matches!(case.layout, Layout::Subfolder) && is_ignored(&start)) {
        let extra: Vec<_> = ours.difference(&of_git).collect();
        prop_assert!(extra.is_empty(), "extra: {extra:?}");
    }
    Ok(())
}

/// Some of the layouts and settings came with git 2.37.
fn has_recent_git() -> bool {
    if !bx_test_support::has_program("git") {
        return false;
    }
    let version = git(&std::env::temp_dir(), &["version"]);
    let numbers = version
        .split([' ', '.'])
        .filter_map(|part| part.parse().ok());
    let is_recent = numbers.collect::<Vec<u32>>() >= vec![2, 37];
    if !is_recent {
        bx_test_support::skip("git is older than 2.37");
    }
    is_recent
}

/// Git's settings come from the environment, so the test runs itself again with a home of its own.
#[test]
fn a_walk_finds_the_files_that_git_lists() {
    const MARK: &str = "BX_TEST_GIT_HOME";
    let Some(home) = std::env::var_os(MARK) else {
        if has_recent_git() {
            let folder = TempDir::new().unwrap();
            let home = folder.path().canonicalize().unwrap().join("home");
            let mut again = Command::new(std::env::current_exe().unwrap());
            again
                .arg("a_walk_finds_the_files_that_git_lists")
                .env_clear();
            again.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == ROUNDS));
            again
                .env("GIT_CONFIG_NOSYSTEM", "1")
                .env("HOME", &home)
                .env(MARK, &home);
            let output = again.output().unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            assert!(report.contains("ok. 1 passed"), "{report}");
        }
        return;
    };
    let rounds = std::env::var(ROUNDS).map_or(3, |rounds| rounds.parse().unwrap());
    let mut runner = TestRunner::new(seeded(1));
    for layout in [
        Layout::Plain,
        Layout::Subfolder,
        Layout::LinkedWorktree,
        Layout::WorktreeOfBare,
        Layout::SeparateGitDir,
        Layout::CoreWorktree,
        Layout::Submodule,
        Layout::Nested,
    ] {
        for form in [
            IndexForm::Whole,
            IndexForm::Split,
            IndexForm::Sparse,
            IndexForm::IntentToAdd,
        ] {
            for _ in 0..rounds {
                let case = cases(layout, form).new_tree(&mut runner).unwrap().current();
                if let Err(difference) = compare(&case, home.as_ref()) {
                    panic!("{difference}\n{case:?}");
                }
            }
        }
    }
}

/// Set this variable to try more than three repositories of each layout and form.
const ROUNDS: &str = "BX_TEST_ROUNDS";
