//! The life of a call, on a fake backend and a paused clock.

mod record;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::*;

const TIMEOUT: Duration = Duration::from_secs(300);

/// Hangs or fails if the argument `how` says so. Otherwise it answers with what it was told.
#[derive(Default)]
struct Fake {
    version: u32,
    calls: AtomicUsize,
}

impl Backend for Fake {
    fn call<'a>(&'a self, invocation: Invocation<'a>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        self.calls.fetch_add(1, Relaxed);
        let Invocation {
            request,
            work_dir,
            meta,
            ..
        } = invocation;
        let told = json!({"request": request, "work_dir": work_dir, "meta": meta, "version": self.version});
        async move {
            match request.arguments["how"].as_str() {
                Some("hang") => std::future::pending().await,
                Some("crash") => Err("it crashed".into()),
                Some("garble") => Ok(b"[".into()),
                _ => Ok(json!({"structuredContent": told}).to_string().into()),
            }
        }
        .boxed()
    }

    fn refresh_manifest(&self) {}
}

/// Has one tool and one resource, named like the plugin and its set.
fn plugin(name: &str, backend: Arc<Fake>) -> Plugin {
    let properties = json!({"how": {"type": "string"}, "count": {"type": "integer"}});
    let tool = json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
    let manifest =
        json!({"tools": [tool], "resources": [{"name": name, "uri": format!("fake://{name}")}]});
    Plugin {
        id: PluginId::default(),
        name: name.into(),
        set: Some(name.into()),
        origin: name.into(),
        manifest: Manifest::compile(manifest, |_, _| Ok(())).unwrap().into(),
        backend,
    }
}

/// Serves the plugins `a` and `b`.
struct Host {
    a: Arc<Fake>,
    catalog: watch::Sender<Arc<Catalog>>,
    dispatcher: Arc<Dispatcher>,
}

impl Host {
    fn new() -> Self {
        let catalog = watch::Sender::default();
        let dispatcher = Arc::new(Dispatcher {
            settings: watch::channel(Settings {
                call_timeout: TIMEOUT,
                task_timeout: TIMEOUT * 12,
                late_tools: false,
                late_tools_only: false,
                read_only: false,
            })
            .1,
            catalog: catalog.subscribe(),
            registry: Arc::default(),
        });
        let host = Self {
            a: Arc::default(),
            catalog,
            dispatcher,
        };
        host.publish([plugin("a", host.a.clone()), plugin("b", Arc::default())]);
        host
    }

    fn publish(&self, plugins: impl IntoIterator<Item = Plugin>) {
        let plugins = plugins.into_iter().map(Arc::new).collect();
        let next = Catalog::new(
            plugins,
            Vec::new(),
            &self.catalog.borrow(),
            &ToolFilter::default(),
        );
        self.catalog.send_replace(next.into());
    }

    fn reload_a(&self, version: u32) {
        let id = self.catalog.borrow().plugins[0].id.clone();
        let backend = Arc::new(Fake {
            version,
            ..Fake::default()
        });
        self.publish([Plugin {
            id,
            ..plugin("a", backend)
        }]);
    }

    fn session_of(&self, caller: Caller, work_dir: &str) -> Arc<Session> {
        Session::new(
            self.dispatcher.clone(),
            caller.into(),
            Path::new(work_dir).into(),
        )
        .into()
    }

    fn session(&self) -> Arc<Session> {
        self.session_of(Caller::LOCAL, "/work")
    }
}

fn request(tool: &str, arguments: Value) -> Request {
    Request {
        arguments,
        ..Request::new(Kind::Tool, tool, Default::default())
    }
}

fn start(session: &Arc<Session>, tool: &str, arguments: Value) -> JoinHandle<Value> {
    let (session, request) = (session.clone(), request(tool, arguments));
    tokio::spawn(async move { session.run(&request, None).await.unwrap().0.into_value() })
}

async fn call(session: &Arc<Session>, tool: &str, arguments: Value) -> Value {
    start(session, tool, arguments).await.unwrap()
}

async fn hang(session: &Arc<Session>, count: usize) -> Vec<JoinHandle<Value>> {
    let calls = (0..count)
        .map(|_| start(session, "a", json!({"how": "hang"})))
        .collect();
    sleep(Duration::from_secs(1)).await;
    calls
}

#[track_caller]
fn assert_error(result: &Value, part: &str) {
    let text = result["content"][0]["text"].as_str().unwrap();
    assert!(result["isError"] == true && text.contains(part), "{result}");
}

#[tokio::test]
async fn a_backend_gets_repaired_arguments_the_caller_and_the_sessions_work_dir() {
    let host = Host::new();
    let identity = Some(Identity {
        id: "7".into(),
        name: "ann".into(),
    });
    let ann = host.session_of(
        Caller {
            identity,
            ..Caller::LOCAL
        },
        "/ann",
    );
    let mut traced = request("a", json!({"count": "5"}));
    traced.meta = serde_json::from_value(json!({"traceparent": "t"})).unwrap();
    let result = ann.run(&traced, None).await.unwrap().0.into_value();
    let expected = json!({"method": "tools/call", "name": "a", "arguments": {"count": 5}, "caller": {"id": "7", "name": "ann"}});
    assert_eq!(
        result["structuredContent"],
        json!({"request": expected, "work_dir": "/ann", "meta": {"traceparent": "t"}, "version": 0})
    );
    let other = call(&host.session(), "a", json!({})).await;
    assert_eq!(other["structuredContent"]["work_dir"], "/work");
}

#[tokio::test]
async fn invalid_arguments_and_forbidden_tools_never_reach_a_backend() {
    let host = Host::new();
    assert_error(
        &call(&host.session(), "a", json!({"count": []})).await,
        "`count`",
    );
    let only_b = Caller {
        identity: None,
        sets: Sets::Only(["b".into()].into()),
        ..Caller::LOCAL
    };
    let session = host.session_of(only_b, "/work");
    let result = session.run(&request("a", json!({})), None).await;
    assert!(matches!(result, Err(CallError::Unknown(_))));
    assert_eq!(session.list(Kind::Tool).len(), 1);
    assert_eq!(host.a.calls.load(Relaxed), 0);
}

#[tokio::test]
async fn a_failure_is_a_result_and_marks_the_plugin_until_it_answers_again() {
    let session = Host::new().session();
    assert_error(
        &call(&session, "a", json!({"how": "garble"})).await,
        "not a JSON object",
    );
    assert_error(
        &call(&session, "a", json!({"how": "crash"})).await,
        "The plugin a failed in a: it crashed.",
    );
    assert_eq!(
        session.health()["a"].problem.as_deref(),
        Some("its last call failed: it crashed")
    );
    call(&session, "a", json!({})).await;
    assert_eq!(session.health()["a"], Health::default());
}

#[tokio::test(start_paused = true)]
async fn a_hung_plugin_stalls_only_its_own_calls() {
    let host = Host::new();
    let sessions = [(); 5].map(|()| host.session());
    for session in &sessions {
        hang(session, 300).await;
    }
    let started = Instant::now();
    assert_eq!(
        call(&sessions[0], "b", json!({})).await["isError"],
        Value::Null
    );
    assert_eq!(started.elapsed(), Duration::ZERO);
    let health = sessions[0].health();
    assert_eq!(
        (
            health["a"].running,
            health["a"].waiting,
            health["a"].oldest_seconds
        ),
        (1024, 476, 5)
    );
    assert!(health["a"].problem.is_some() && health["b"].problem.is_none());
}

#[tokio::test(start_paused = true)]
async fn one_session_cannot_keep_another_from_a_plugin() {
    let host = Host::new();
    hang(&host.session(), 2000).await;
    let started = Instant::now();
    call(&host.session(), "a", json!({})).await;
    assert_eq!(started.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn unsent_results_hold_up_a_session_and_waiting_counts_toward_the_timeout() {
    let session = Host::new().session();
    let mut unsent = Vec::new();
    for _ in 0..256 {
        unsent.push(session.run(&request("a", json!({})), None).await.unwrap());
    }
    let started = Instant::now();
    assert_error(&call(&session, "a", json!({})).await, "still waiting");
    assert_eq!(started.elapsed(), TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_runs_on_the_newest_version() {
    let host = Host::new();
    let session = host.session();
    let hung = hang(&session, 256).await;
    let waiting = start(&session, "a", json!({}));
    sleep(Duration::from_secs(1)).await;
    host.reload_a(2);
    hung[0].abort();
    assert_eq!(waiting.await.unwrap()["structuredContent"]["version"], 2);
}

#[tokio::test(start_paused = true)]
async fn the_registry_holds_a_call_until_it_is_cancelled_or_dropped() {
    let host = Host::new();
    let mut hung = hang(&host.session(), 2).await;
    let mut calls = host.dispatcher.registry.calls();
    calls.sort_by_key(|call| call.id);
    assert_eq!(
        (calls.len(), &*calls[0].name, &*calls[0].work_dir),
        (2, "a", Path::new("/work"))
    );
    calls[0].cancel();
    assert_error(&hung.remove(0).await.unwrap(), "cancelled");
    hung[0].abort();
    assert!(hung.remove(0).await.is_err());
    assert!(host.dispatcher.registry.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_watch_reads_only_while_it_is_awaited_and_misses_no_change() {
    let host = Host::new();
    let session = host.session();
    let watches = [
        session.watch_list(&[Kind::Tool]),
        session.watch_resource("fake://a", TIMEOUT).await,
    ];
    sleep(TIMEOUT).await;
    assert_eq!(host.a.calls.load(Relaxed), 1);
    host.reload_a(2);
    for watch in &watches {
        assert!(timeout(TIMEOUT, session.changed(watch)).await.is_ok());
        assert!(
            timeout(Duration::from_secs(2), session.changed(watch))
                .await
                .is_err()
        );
    }
}

#[test]
fn a_name_stays_with_the_plugin_that_had_it() {
    let host = Host::new();
    let holder = Plugin::clone(&host.catalog.borrow().plugins[0]);
    host.publish([
        Plugin {
            origin: "newcomer".into(),
            ..plugin("a", Arc::default())
        },
        holder,
    ]);
    let catalog = host.catalog.borrow();
    assert_eq!(catalog.get(Kind::Tool, "a").unwrap().plugin.origin, "a");
    assert_eq!(catalog.clashes[0].origin, "newcomer");
}
