//! `reads` and `writes`.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;

use serde_json::json;

use super::{ATTEMPT, Kind, Subject, has_sandbox, kinds, user, with_needs, with_subject};
use crate::support::{Finished, Sandbox, assert_contains};

const STORE: &str = "home/.local/share/bx-mcp/secrets.json";
const KEYS: &str = "home/.local/share/bx-mcp/keys.json";

#[test]
fn a_sandbox_opens_what_was_given_and_nothing_else() {
    for kind in kinds() {
        let limits = "sandbox = true\nreads = ['~/笔 记', 'ROOT/one.txt']\nwrites = ['work_dir/build', 'ROOT/out']";
        let sandbox = with_subject(kind, limits);
        let given = ["home/笔 记/a.txt", "one.txt"].map(|it| sandbox.write(it, it));
        let others = [
            "home/.ssh/id",
            "work/a.txt",
            "two.txt",
            "tmp/shared",
            "home/servers/.env",
        ];
        let others = others.map(|it| sandbox.write(it, it));
        let mut subject = Subject::of(&sandbox);
        for path in &given {
            subject.can("read", path);
            subject.cannot("write", path);
        }
        for path in ["work/build/new", "out/new"].map(|it| sandbox.path(it)) {
            subject.can("write", &path);
            subject.can("read", &path);
        }
        for path in &others {
            subject.cannot("read", path);
            subject.cannot("write", path);
            subject.cannot("write", path.with_file_name("new"));
        }
        let [secret, out] = [&others[0], &sandbox.path("out")].map(|it| it.display().to_string());
        for command in [
            "ls ROOT",
            "ln SECRET OUT/hard",
            "mv SECRET OUT",
            "ln -s SECRET OUT/soft && cat OUT/soft",
        ] {
            let command = command.replace("ROOT", sandbox.path("home").to_str().unwrap());
            subject
                .shell(&command.replace("SECRET", &secret).replace("OUT", &out))
                .unwrap_err();
        }
        let own = "mkdir -p ~/.cache && echo x > ~/.cache/a && mv ~/.cache/a $TMPDIR && cat $TMPDIR/a ~/笔\\ 记/a.txt";
        assert_eq!(subject.shell(own).unwrap(), "x\nhome/笔 记/a.txt");
        assert!(
            sandbox
                .path("home/.local/share/bx-mcp/home/subject/.cache")
                .is_dir()
        );
        assert!(!subject.shell("id -u").unwrap().starts_with('0'));
    }
}

#[test]
fn each_key_works_without_the_others() {
    for kind in kinds() {
        let sandbox = with_subject(kind, "reads = ['work_dir']");
        let [inside, outside] = ["work/a", "home/a"].map(|it| sandbox.write(it, it));
        let mut subject = Subject::of(&sandbox);
        subject.can("read", &inside);
        subject.cannot("read", &outside);
        subject.can("write", &outside);

        let sandbox = with_subject(kind, "writes = ['~/out', '~/log.txt']");
        let [log, other] = ["home/log.txt", "home/a"].map(|it| sandbox.write(it, it));
        let mut subject = Subject::of(&sandbox);
        subject.can("write", sandbox.path("home/out/new"));
        subject.can("write", log);
        subject.cannot("write", &other);
        subject.can("read", &other);
        assert_eq!(
            subject.attempt("variable", "HOME").unwrap(),
            sandbox.path("home").to_str().unwrap()
        );
    }
}

#[test]
fn a_denial_gives_the_line_that_lifts_it() {
    for kind in kinds() {
        let sandbox = with_subject(kind, "sandbox = true\nreads = ['work_dir']");
        let notes = sandbox.write("home/my notes/a.txt", "notes");
        let mut subject = Subject::of(&sandbox);
        let lines = [
            r#"reads = ["work_dir", "~/my notes/a.txt"]"#,
            r#"writes = ["work_dir"]"#,
        ];
        let advice =
            lines.map(|it| format!("To allow it, set {it} under [limits.subject] in bx-mcp.toml."));
        for error in subject.cannot("read", &notes) {
            assert_contains(
                &error,
                &format!("may not read {}. {}", notes.display(), advice[0]),
            );
        }
        for error in subject.cannot("write", sandbox.path("work/new")) {
            assert_contains(&error, &advice[1]);
        }
        subject.0.log.wait_for(&advice[0]);
        let error = subject
            .shell("echo Permission denied >&2; false")
            .unwrap_err();
        assert_contains(
            &error,
            "may be the limits of the plugin subject: sandbox; reads only",
        );

        // A file that is closed to the user is not the sandbox's doing.
        Finished::of(std::process::Command::new("chmod").arg("0").arg(&notes)).success();
        let error = subject
            .attempt("read", notes.to_str().unwrap())
            .unwrap_err();
        assert!(!error.contains("limits"), "{error}");

        let sandbox = with_subject(kind, &format!("sandbox = true\n{}", lines.join("\n")));
        let notes = sandbox.write("home/my notes/a.txt", "notes");
        let mut subject = Subject::of(&sandbox);
        subject.can("read", notes);
        subject.can("write", sandbox.path("work/new"));
    }
}

#[test]
fn the_home_folder_is_given_without_the_secrets_keys_and_settings() {
    for kind in kinds() {
        let limits =
            "sandbox = true\nwrites = ['~']\nreads = ['~/.local/share/bx-mcp/secrets.json']";
        let sandbox = with_subject(kind, limits);
        let closed = [STORE, KEYS, "home/.local/share/bx-mcp/data/other/a"]
            .map(|it| sandbox.write(it, "{}"));
        let open = ["home/a", "home/project/a", "home/.local/share/other/a"]
            .map(|it| sandbox.write(it, it));
        let mut subject = Subject::of(&sandbox);
        for path in &open {
            subject.can("read", path);
            subject.can("write", path);
        }
        subject.can("write", sandbox.path("home/project/new"));
        for path in closed
            .iter()
            .chain([&sandbox.path("home/.config/bx-mcp/bx-mcp.toml")])
        {
            subject.cannot("read", path);
            subject.cannot("write", path);
        }
        assert_contains(
            &subject.cannot("read", &closed[0])[0],
            "no setting opens it",
        );
        let home = sandbox.path("home").display().to_string();
        assert_contains(&subject.shell(&format!("ls {home}")).unwrap(), "project");
        subject
            .shell(&format!("mv {home}/.local {home}/project"))
            .unwrap_err();
        subject
            .shell(&format!("mv {home}/.local {home}/moved"))
            .unwrap_err();
    }
}

#[test]
fn a_link_that_the_plugin_left_grants_nothing_at_its_next_start() {
    if !has_sandbox() {
        return;
    }
    let limits = "sandbox = true\nwrites = ['work_dir', 'work_dir/out']\nreads = ['work_dir/docs', '~/linked']";
    let sandbox = with_subject(Kind::Library, limits);
    let [secret, linked] = ["home/.ssh/id", "elsewhere/a"].map(|it| sandbox.write(it, it));
    fs::create_dir_all(sandbox.path("work/venv/bin")).unwrap();
    for link in ["work/out", "work/docs", "work/venv/lib"] {
        symlink(sandbox.path("home/.ssh"), sandbox.path(link)).unwrap();
    }
    symlink(sandbox.path("elsewhere"), sandbox.path("home/linked")).unwrap();
    let path = format!("{}:/usr/bin:/bin", sandbox.path("work/venv/bin").display());
    let mut subject = Subject::with_variables(&sandbox, &[("PATH", &path)]);
    subject.cannot("read", &secret);
    subject.cannot("write", &secret);
    subject.can("read", linked);
    subject
        .0
        .log
        .wait_for("is not given work_dir/out, which is a link");
}

#[test]
fn a_given_file_stays_readable_when_it_is_replaced_or_comes_later() {
    for kind in kinds() {
        let sandbox = with_subject(kind, "sandbox = true\nreads = ['~/a']");
        let mut subject = Subject::of(&sandbox);
        for content in ["first", "second"] {
            subject.can("read", sandbox.write("home/a", content));
        }
    }
}

#[test]
fn a_manifest_declares_the_same_and_cannot_widen_the_users_limits() {
    if !has_sandbox() {
        return;
    }
    let needs = ["sandbox", "read=~/a", "read=~/b", "write=~/out"];
    for (limits, may_read_b, shown) in [
        (
            "",
            true,
            "the system, ~/a, ~/b and ~/out; writes only in ~/out; no network;",
        ),
        (
            "sandbox = true\nreads = ['~/a', '~/c']\nwrites = ['~/out']",
            false,
            "the system, ~/a and ~/out;",
        ),
        (
            "writes = ['~/out', 'work_dir']",
            true,
            "; writes only in ~/out;",
        ),
    ] {
        let sandbox = with_needs(limits, &needs);
        let [a, b, c] = ["home/a", "home/b", "home/c"].map(|it| sandbox.write(it, it));
        let mut subject = Subject::of(&sandbox);
        subject.can("read", a);
        assert_eq!(
            subject.attempt("read", b.to_str().unwrap()).is_ok(),
            may_read_b
        );
        assert_contains(
            &subject.cannot("read", c)[0],
            "not among the `reads` that its manifest declares",
        );
        subject.can("write", sandbox.path("home/out/new"));
        subject.cannot("write", sandbox.path("work/new"));
        subject.shell("touch ~/own").unwrap();
        let list = Finished::of(&mut user::command(
            &sandbox,
            &["plugin", "list", "--type", "test"],
        ));
        assert_contains(&list.success(), shown);
    }
}

#[test]
fn a_file_that_the_server_was_started_with_is_closed() {
    for kind in kinds() {
        for (limits, is_open) in [("", true), ("sandbox = true", false)] {
            let sandbox = with_subject(kind, limits);
            let file = fs::File::open(sandbox.write("home/secret", "hunter2")).unwrap();
            let mut command = user::command(&sandbox, &["start", "--stdio", "--type", "test"]);
            #[allow(unsafe_code, reason = "pre_exec")]
            // SAFETY: the closure makes two system calls, and leaves the copy open on purpose.
            unsafe {
                command.pre_exec(move || {
                    let copy = rustix::io::fcntl_dupfd_cloexec(&file, 200)?;
                    rustix::io::fcntl_setfd(&copy, rustix::io::FdFlags::empty())?;
                    std::mem::forget(copy);
                    Ok(())
                })
            };
            // Python closes such descriptors in its children, so this looks at the plugin's own.
            let open = Subject::start(&mut command)
                .shell("ls -l /proc/$PPID/fd")
                .unwrap();
            assert_eq!(open.contains("home/secret"), is_open, "{open}");
        }
    }
}

#[test]
fn under_read_only_what_was_writable_can_be_read_and_its_links_give_nothing() {
    if !has_sandbox() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.configure("[limits.codex]\nsandbox = true\nwrites = ['work_dir', 'data_dir']");
    sandbox.write("work/notes.txt", "milk");
    let read = sandbox.run(&["call", "read_file", "path=notes.txt", "--read-only"]);
    assert_contains(&read.success(), "milk");

    let tool = "TOOL_DEFINITION['annotations'] = {'readOnlyHint': True}";
    let sandbox = with_subject(
        Kind::Python,
        "sandbox = true\nwrites = ['work_dir', 'work_dir/out']",
    );
    sandbox.write("plugins/test/subject.py", format!("{ATTEMPT}\n{tool}"));
    let [notes, secret] = ["work/notes", "home/.ssh/id"].map(|it| sandbox.write(it, it));
    symlink(sandbox.path("home/.ssh"), sandbox.path("work/out")).unwrap();
    let flags = ["start", "--stdio", "--type", "test", "--read-only"];
    let mut subject = Subject::start(&mut user::command(&sandbox, &flags));
    subject.can("read", &notes);
    subject.cannot("write", notes);
    subject.cannot("read", secret);
}

#[test]
fn the_shared_temp_folder_is_given_without_other_plugins_own() {
    if !has_sandbox() {
        return;
    }
    let sandbox = with_subject(Kind::Library, "sandbox = true\nwrites = ['ROOT/tmp']");
    let flags = ["start", "--stdio", "--type", "test,terminal"];
    let mut subject = Subject::start(&mut user::command(&sandbox, &flags));
    let command = json!({"command": "echo own > $TMPDIR/file; printf %s $TMPDIR/file > name"});
    subject.0.call("run_terminal_command", command);
    let others = fs::read_to_string(sandbox.path("work/name")).unwrap();
    subject.cannot("read", &others);
    subject.cannot("write", &others);
    subject.can("write", sandbox.path("tmp/new"));
    subject.shell("touch $TMPDIR/own").unwrap();
    subject
        .0
        .log
        .wait_for("the temp files of your other programs");
}
