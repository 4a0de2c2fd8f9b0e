//! Callers with work dirs of their own, and callers who share one.

use std::fs;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::forgejo::Forgejo;
use crate::support::http::{Request, Server};
use crate::support::processes::{descendants, is_running};
use crate::support::{Sandbox, assert_contains, eventually};

struct Team {
    server: Server,
    sandbox: Sandbox,
}

/// One caller's requests.
struct Member(Request);

impl Team {
    fn new(sets: &str, settings: &str) -> Self {
        let sandbox = Sandbox::with_probe();
        sandbox.configure(settings);
        let mut command = sandbox.command(["start", "--type", sets, "--port", "0"]);
        let server = Server::start(command.env("MCP_REQUIRE_AUTH", "1"));
        Self { server, sandbox }
    }

    /// `folder` is made in the sandbox. Without one, the key works in the server's work dir.
    fn add(&self, name: &str, folder: Option<&str>, flags: &[&str]) -> Member {
        let folder = folder.map(|it| self.path(it).display().to_string());
        let mut arguments = [&[name], flags].concat();
        if let Some(folder) = &folder {
            fs::create_dir_all(folder).unwrap();
            arguments.extend(["--work-dir", folder]);
        }
        Member(self.server.post().bearer(&self.add_key(&arguments)))
    }
}

impl Deref for Team {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Member {
    /// The whole reply, whether the call succeeds or not.
    fn reply(&self, tool: &str, arguments: Value) -> String {
        self.0.call(tool, arguments).send().text()
    }

    #[track_caller]
    fn text(&self, tool: &str, arguments: Value) -> String {
        self.0.call(tool, arguments).send().result().text().into()
    }

    fn shell(&self, command: &str) -> String {
        self.reply(
            "run_terminal_command",
            json!({"command": command, "wait_ms": 30_000}),
        )
    }

    fn whereabouts(&self) -> Value {
        let result = self.0.call("whereabouts", json!({})).send().result();
        result.structured().clone()
    }

    fn worker(&self) -> u32 {
        self.whereabouts()["pid"].as_u64().unwrap() as u32
    }

    /// Starts a command that never ends, and returns its process id.
    fn start_command(&self, sandbox: &Sandbox, pid_file: &str) -> u32 {
        let command = format!(
            "echo $$ > '{}'; exec sleep 600",
            sandbox.path(pid_file).display()
        );
        self.text(
            "run_terminal_command",
            json!({"command": command, "wait_ms": 0}),
        );
        let read = || {
            fs::read_to_string(sandbox.path(pid_file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        eventually("the command runs", || read().is_some());
        read().unwrap()
    }
}

#[test]
fn each_key_works_in_its_own_folder_on_every_transport() {
    let team = Team::new("codex,test", "");
    let (ann, bob) = (
        team.add("ann", Some("项目 a"), &[]),
        team.add("bob", Some("b"), &[]),
    );
    let (cy, dee) = (team.add("cy", Some("b"), &[]), team.add("dee", None, &[]));
    let in_session = Member(
        team.server
            .open_session(ann.0.clone())
            .header("Accept", "*/*"),
    );
    for (member, folder) in [(&in_session, "项目 a"), (&bob, "b"), (&dee, "work")] {
        member.text("write_file", json!({"path": "mine.txt", "content": folder}));
        assert_eq!(
            fs::read_to_string(team.path(folder).join("mine.txt")).unwrap(),
            folder
        );
    }
    assert_contains(
        &ann.reply("delete_file", json!({"path": "../b/mine.txt"})),
        "outside",
    );
    assert!(team.path("b/mine.txt").exists());

    let [ann, bob, cy, dee] = [ann, bob, cy, dee].map(|it| it.whereabouts());
    assert_eq!(
        (&bob["pid"], &bob["data_dir"]),
        (&cy["pid"], &cy["data_dir"])
    );
    assert!(ann["pid"] != bob["pid"] && ann["data_dir"] != bob["data_dir"]);
    // Where the release kept it.
    assert_eq!(
        dee["data_dir"],
        json!(team.path("home/.local/share/bx-mcp/data/probe"))
    );
    assert_eq!(
        team.add("eve", Some("work"), &[]).whereabouts()["pid"],
        dee["pid"]
    );

    let late = team.add("fay", Some("gone"), &[]);
    fs::remove_dir(team.path("gone")).unwrap();
    late.0.ping().send().assert_refusal(503, "gone");
}

#[test]
fn notes_undo_and_the_author_follow_the_caller_in_one_work_dir() {
    let team = Team::new("all,old", "[plugins.git]\nauthor_domain = 'example.com'");
    let (ann, bob) = (
        team.add("ann", Some("shop"), &[]),
        team.add("bob", Some("shop"), &[]),
    );
    ann.text(
        "memory",
        json!({"action": "write", "name": "plan", "content": "secret"}),
    );
    let read = json!({"action": "read", "name": "plan"});
    assert_contains(&bob.reply("memory", read.clone()), "no note named");
    assert_eq!(ann.text("memory", read), "secret");

    ann.text("write_file", json!({"path": "a.txt", "content": "a"}));
    bob.text("write_file", json!({"path": "b.txt", "content": "b"}));
    ann.text("undo", json!({}));
    assert!(!team.path("shop/a.txt").exists() && team.path("shop/b.txt").exists());

    // The server's account has no identity of its own.
    ann.shell("git init -q && git config user.useConfigOnly true");
    bob.text(
        "git_commit",
        json!({"message": "Add b", "files": ["b.txt"]}),
    );
    ann.shell("git -c user.name=server -c user.email=s@example.com commit --allow-empty -m Next");
    let authors = ann.shell("git log --format='%an <%ae> by %cn;' | tr -d '\\n'");
    assert_contains(
        &authors,
        "ann <ann@bx-mcp.invalid> by server;bob <bob@example.com> by bob;",
    );
}

#[test]
fn revoking_a_key_ends_what_runs_for_it_and_rotating_it_does_not() {
    let team = Team::new("terminal,test", "");
    let (ann, bob) = (team.add("ann", None, &[]), team.add("bob", None, &[]));
    let cy = team.add("cy", Some("c"), &[]);
    let session = team.server.open_session(cy.0.clone());
    let [of_ann, of_bob, of_cy] = [(&ann, "a.pid"), (&bob, "b.pid"), (&cy, "c.pid")]
        .map(|(member, file)| member.start_command(&team, file));
    let daemon = cy.0.call("daemonize", json!({})).send().result();
    let daemon = daemon.structured()["result"].as_u64().unwrap() as u32;

    let rotated = team.run(&["key", "rotate", "bob"]).success();
    for name in ["ann", "cy"] {
        team.run(&["key", "revoke", name]).success();
    }
    for pid in [of_ann, of_cy, daemon] {
        eventually("the process ends", || !is_running(pid));
    }
    assert_eq!(session.ping().status(), 401);
    let bob = Member(team.server.post().bearer(rotated.trim()));
    assert_contains(&bob.text("list_sessions", json!({})), "sleep 600");
    assert!(is_running(of_bob));

    // No request tells the server of an expiry.
    team.run(&["key", "rotate", "bob", "--expires", "1s"])
        .success();
    eventually("the expired key's command ends", || !is_running(of_bob));
}

#[test]
fn taking_a_login_off_the_list_ends_their_sessions_and_commands() {
    let (sandbox, forgejo) = (Sandbox::new(), Forgejo::start());
    sandbox.install("terminal", "test");
    let allow = |list| {
        let template = sandbox.path("projects/{name}");
        sandbox.configure(&format!(
            "forgejo_timeout = 600\nforgejo_allow = {list}\nwork_dir_template = {template:?}"
        ));
    };
    allow("['ann', 'bob']");
    let server = Server::start(&mut forgejo.guard(&sandbox));
    let [(ann, of_ann), (bob, of_bob)] = [(1, "ann"), (2, "bob")].map(|(id, name)| {
        forgejo.add_user(name, id, name, &[]);
        let session = server.open_session(server.post().bearer(name));
        let member = Member(session.header("Accept", "*/*"));
        assert_contains(&member.shell("pwd"), &format!("/projects/{name}-"));
        let command = member.start_command(&sandbox, name);
        (member, command)
    });
    allow("['bob']");
    eventually("her command ends", || !is_running(of_ann));
    eventually("her session ends", || ann.0.ping().status() == 404);
    assert_contains(&bob.text("list_sessions", json!({})), "sleep 600");
    assert!(is_running(of_bob));
}

#[test]
fn idle_workers_stop_unless_a_command_is_running() {
    if bx_test_support::skip_if_portable("list of a worker's processes") {
        return;
    }
    let team = Team::new("terminal,test,old", "project_idle_timeout = 0.2");
    let at_start = descendants(team.server.pid()).len();
    let (ann, bob) = (
        team.add("ann", Some("a"), &[]),
        team.add("bob", Some("b"), &[]),
    );
    let command = ann.start_command(&team, "a.pid");
    let session = Member(
        team.server
            .open_session(bob.0.clone())
            .header("Accept", "*/*"),
    );
    let _stream = session
        .0
        .method("GET")
        .header("Accept", "text/event-stream")
        .send();
    assert_contains(&session.shell("echo done"), "done");
    for worker in [ann.worker(), session.worker()] {
        eventually("the worker stops", || !is_running(worker));
    }
    assert_contains(&ann.text("list_sessions", json!({})), "sleep 600");
    assert!(is_running(command));
    assert_eq!(session.text("echo", json!({"text": "again"})), "again");

    ann.shell(&format!("kill {command}"));
    eventually("only the server's own workers are left", || {
        descendants(team.server.pid()).len() <= at_start
    });
}

#[test]
fn a_read_only_key_cannot_write_even_with_a_tool_that_lies() {
    let team = Team::new("codex,test", "");
    for (name, folder) in [("a", Some("shop")), ("b", None)] {
        let writer = team.add(name, folder, &[]);
        let reader = team.add(&format!("{name}2"), folder, &["--read-only"]);
        let write = json!({"path": "a.txt", "content": "first"});
        writer.text("write_file", write.clone());
        assert_contains(&reader.text("read_file", json!({"path": "a.txt"})), "first");
        assert!(!reader.0.tool_names().contains(&"write_file".into()));
        assert_contains(&reader.reply("write_file", write), "Unknown tool");
        if crate::sandbox::has_sandbox() {
            let path = json!({"path": team.path(folder.unwrap_or("work")).join("a.txt")});
            assert_contains(&reader.reply("scribble", path.clone()), "Permission denied");
            assert!(!writer.0.call("scribble", path).send().result().is_error());
        }
    }
}

#[test]
fn a_sandboxed_shell_reads_nothing_of_another_project() {
    if !crate::sandbox::has_sandbox() {
        return;
    }
    let limits = "project_idle_timeout = 1\n[limits.terminal]\nsandbox = true\nwrites = ['work_dir', 'data_dir']";
    let team = Team::new("terminal,codex,old", limits);
    let at_start = descendants(team.server.pid()).len();
    let (ann, bob) = (
        team.add("ann", Some("a"), &[]),
        team.add("bob", Some("b"), &[]),
    );
    for content in ["ANN-undo", "ANN-file"] {
        ann.text("write_file", json!({"path": "a.txt", "content": content}));
    }
    ann.text(
        "memory",
        json!({"action": "write", "name": "n", "content": "ANN-note"}),
    );
    assert_contains(
        &ann.shell("echo ANN-home > ~/h && cat a.txt ~/h"),
        "ANN-fileANN-home",
    );

    let files = format!("grep -rl ANN- '{}'", team.path("").display());
    let found = std::process::Command::new("sh")
        .args(["-c", &files])
        .output()
        .unwrap();
    let found = String::from_utf8(found.stdout).unwrap();
    assert!(found.lines().count() >= 4, "{found}");
    let attempt = bob.shell(&format!("cat ~/h '{}'", found.trim().replace('\n', "' '")));
    assert!(!attempt.contains("ANN-"), "{attempt}");
    assert_contains(&attempt, "Permission denied");
    eventually("sandboxed workers stop too", || {
        descendants(team.server.pid()).len() <= at_start
    });
}

#[test]
fn new_settings_and_plugins_reach_open_projects_and_later_ones() {
    let team = Team::new("test", "");
    let (ann, bob) = (
        team.add("ann", Some("a"), &[]),
        team.add("bob", Some("b"), &[]),
    );
    let before = ann.worker();
    team.configure("[plugins.probe]\nattempt = true");
    eventually("the open project follows", || {
        ann.0.tool_names().contains(&"attempt".into())
    });
    assert_ne!(ann.worker(), before);
    assert!(bob.0.tool_names().contains(&"attempt".into()));

    fs::remove_file(team.path("plugins/test/libprobe.so")).unwrap();
    for member in [ann, bob] {
        eventually("the plugin is gone", || member.0.tool_names().is_empty());
    }
}
