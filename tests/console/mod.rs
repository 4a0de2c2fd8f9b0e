//! The console's routes and feed. `interop/console.test.mjs` tests the page in a browser.

mod versions;

use serde_json::{Value, json};

use crate::support::http::{Reply, Server};
use crate::support::{Sandbox, assert_contains, eventually};

const FEED: &str = "/console/events";
const TOOLS: &str = include_str!("../fixtures/console_tools.py");

/// Keeps all that it has read, so that a test can say what never came.
struct Feed {
    reply: Reply,
    read: String,
}

impl Feed {
    #[track_caller]
    fn open(server: &Server, key: &str) -> Self {
        let reply = server.get(FEED).bearer(key).send();
        assert_eq!(reply.status, 200);
        let read = String::new();
        Self { reply, read }
    }

    /// The next event of that name that is `wanted`.
    #[track_caller]
    fn until(&mut self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = std::time::Instant::now() + crate::support::PATIENCE;
        while std::time::Instant::now() < deadline {
            let (event, data) = self.reply.event().expect("the feed ended");
            self.read += &data;
            let data = serde_json::from_str(&data).unwrap();
            if event == name && wanted(&data) {
                return data;
            }
        }
        panic!("no such `{name}` came in {}", self.read);
    }
}

fn serve_with_keys(sandbox: &Sandbox) -> Server {
    Server::start(sandbox.http_command().env("MCP_REQUIRE_AUTH", "1"))
}

#[test]
fn the_page_is_open_and_locked_down_and_its_data_needs_what_a_call_does() {
    let sandbox = Sandbox::new();
    let key = sandbox.add_key(&["ann"]);
    let server = serve_with_keys(&sandbox);
    let page = server.get("/console").send();
    assert_eq!(page.status, 200);
    let policy = page.header("content-security-policy").unwrap();
    assert_contains(policy, "default-src 'none'; script-src 'self';");
    assert_contains(policy, "frame-ancestors 'none'");
    let folder = server.get("/console/").send();
    assert_eq!(folder.header("location"), Some("../console"));
    let visit = server.get("/").header("Sec-Fetch-Dest", "document").send();
    assert_eq!(visit.header("location"), Some("console"));
    assert_eq!(server.get("/console/../Cargo.toml").status(), 404);
    assert_eq!(server.get("/console/calls/1").status(), 405);

    let data = [
        server.get(FEED),
        server.request("DELETE", "/console/calls/1"),
    ];
    for request in &data {
        request
            .send()
            .assert_refusal(401, "Authentication required");
    }
    for request in data.iter().chain([&server.get("/console")]) {
        let request = request.bearer(&key);
        for header in ["Host", "Origin"] {
            let refused = request.header(header, "other.example");
            refused.send().assert_refusal(403, header);
        }
    }
}

#[test]
fn every_file_of_the_page_is_served() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let folder = crate::support::plugins::repository().join("host/serve/src/http/console/page");
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let target = format!("/console/{name}").replace("/index.html", "");
        let text = std::fs::read_to_string(entry.path()).unwrap();
        assert_eq!(server.get(&target).send().text(), text, "{name}");
    }
}

#[test]
fn a_caller_sees_and_cancels_only_their_own_calls() {
    let sandbox = Sandbox::with_probe();
    let [ann, bob] = ["ann", "bob"].map(|name| sandbox.add_key(&[name]));
    let server = serve_with_keys(&sandbox);
    let [mut anns, mut bobs] = [&ann, &bob].map(|key| Feed::open(&server, key));
    let held = (server.post().bearer(&ann)).call("hold", json!({"name": "a"}));
    let held = held.start();
    let open = anns.until("calls", |it| it["open"][0]["state"] == "running");
    let cancel = server.request(
        "DELETE",
        &format!("/console/calls/{}", open["open"][0]["id"]),
    );

    assert_eq!(cancel.bearer(&bob).status(), 404);
    let echo = (server.post().bearer(&bob)).call("echo", json!({"text": "hi"}));
    assert_eq!(echo.status(), 200);
    let own = bobs.until("calls", |it| it["ended"][0]["name"] == "echo");
    assert_eq!(
        (&own["open_count"], &own["durations"][0][1]),
        (&json!(0), &json!(1))
    );

    assert_eq!(cancel.bearer(&ann).status(), 204);
    assert_contains(&Reply::read(held).text(), "it was cancelled");
    let ended = anns.until("calls", |it| it["ended"] != json!([]));
    assert_eq!(ended["ended"][0]["name"], "hold");
    assert_eq!(ended["ended"].as_array().unwrap().len(), 1);
}

#[test]
fn a_log_holds_no_secret_and_nothing_of_another_caller() {
    let sandbox = Sandbox::new();
    sandbox.write("plugins/test/tools.py", TOOLS);
    let mut set = sandbox.command(["secret", "set", "token"]);
    let value = std::fs::File::open(sandbox.write("tmp/value", "hunter2-hunter2")).unwrap();
    crate::support::Finished::of(set.stdin(value)).success();
    sandbox.configure("[plugins.tools]\ntoken = '${secret:token}'");
    std::fs::create_dir(sandbox.path("own")).unwrap();
    let [ann, bob] = ["ann", "bob"].map(|name| sandbox.add_key(&[name]));
    let eve = sandbox.add_key(&["eve", "--work-dir", sandbox.path("own").to_str().unwrap()]);
    let server = serve_with_keys(&sandbox);
    let [mut anns, mut bobs, mut eves] = [&ann, &bob, &eve].map(|key| Feed::open(&server, key));
    let say = |key: &str, text: &str| {
        let call = (server.post().bearer(key)).call("say", json!({"text": text}));
        assert_eq!(call.status(), 200);
    };
    let has = |text: &'static str| move |log: &Value| log["lines"].to_string().contains(text);

    say(&ann, "ann-diary");
    anns.until("log", has("ann-diary"));
    bobs.until("log", has(r#""text":null"#));
    say(&bob, "bob-diary");
    anns.until("log", has(r#""text":null"#));
    say(&eve, "eve-diary");
    eves.until("log", has("eve-diary"));
    assert!(!anns.read.contains("hunter2") && !anns.read.contains("bob-diary"));
    assert!(!bobs.read.contains("ann-diary") && !eves.read.contains("ann-diary"));
    assert!(!eves.read.contains(r#""text":null"#));
}

#[test]
fn a_key_for_some_sets_sees_no_other_plugin_and_its_feed_ends_when_it_is_revoked() {
    let sandbox = Sandbox::with_probe();
    sandbox.write("plugins/test/libbroken.so", "not a library");
    let key = sandbox.add_key(&["ann", "--type", "todo"]);
    let mut command = sandbox.command(["start", "--type", "test,todo", "--port", "0"]);
    let server = Server::start(command.env("MCP_REQUIRE_AUTH", "2"));
    let mut feed = Feed::open(&server, &key);
    let plugins = feed.until("plugins", |_| true);
    assert_eq!(plugins.as_array().unwrap().len(), 1);
    assert_eq!(plugins[0]["name"], "todo");
    assert!(!feed.read.contains("whereabouts"));

    sandbox.run(&["key", "revoke", "ann"]).success();
    assert_eq!(feed.until("end", |_| true)["status"], 401);
    assert_eq!(feed.reply.event(), None);
}

#[test]
fn a_feed_with_no_key_ends_when_the_settings_come_to_need_one() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let mut feed = Feed::open(&server, "");
    sandbox.configure("require_auth = 1");
    feed.until("end", |_| true);
    assert_eq!(server.get(FEED).status(), 401);
}

#[test]
fn a_caller_has_a_limited_number_of_feeds_and_a_closed_one_is_freed() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_http();
    let mut feeds = Vec::from_iter((0..16).map(|_| Feed::open(&server, "")));
    (server.get(FEED).send()).assert_refusal(503, "16 consoles");
    feeds.pop();
    eventually("there is room", || server.get(FEED).status() == 200);
}
