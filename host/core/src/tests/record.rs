//! Events, the rate limit, tasks' time limits, and read-only callers.

use parking_lot::Mutex;

use super::*;

#[derive(Default)]
struct Witness {
    seen: Mutex<Vec<String>>,
    is_behind: bool,
}

impl Observer for Witness {
    fn observe(&self, event: Event<'_>) {
        self.seen.lock().push(match event {
            Event::CallBegan(call) => format!("began {}", call.name),
            Event::CallEnded(it) => format!("{} {:?}", it.outcome.name(), it.cause),
            _ => "other".into(),
        });
    }

    fn catch_up(&self) -> Option<CatchUp> {
        let wait = || sleep(Duration::from_secs(7)).map(Ok).boxed();
        self.is_behind.then(wait)
    }
}

fn named(name: &str) -> Caller {
    let (id, name) = (name.into(), name.into());
    Caller {
        identity: Some(Identity { id, name }),
        ..Caller::LOCAL
    }
}

#[tokio::test(start_paused = true)]
async fn an_observer_sees_each_call_begin_and_end_and_only_its_caller_can_cancel_it() {
    let (host, witness) = (Host::new(), Arc::<Witness>::default());
    let registry = &host.dispatcher.registry;
    let subscription = registry.subscribe(witness.clone());
    let ann = host.session_of(named("ann"), "/ann");
    call(&ann, "a", json!({"how": "crash"})).await;
    ann.watch_resource("fake://a", TIMEOUT).await;
    let hung = hang(&ann, 1).await.remove(0);
    let id = registry.calls_by(&named("ann"))[0].id;
    assert!(registry.calls_by(&Caller::LOCAL).is_empty() && !registry.cancel(id, &named("bob")));
    assert!(registry.cancel(id, &named("ann")));
    hung.await.unwrap();
    drop(subscription);
    call(&ann, "b", json!({})).await;
    let failed = r#"failed Some("The plugin a failed in a: it crashed.")"#;
    assert_eq!(
        *witness.seen.lock(),
        ["began a", failed, "began a", "cancelled None"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_an_observer_that_is_behind() {
    let host = Host::new();
    let witness = Witness {
        is_behind: true,
        ..Witness::default()
    };
    let _subscription = host.dispatcher.registry.subscribe(Arc::new(witness));
    let started = Instant::now();
    call(&host.session(), "a", json!({})).await;
    assert_eq!(started.elapsed(), Duration::from_secs(7));
}

#[tokio::test(start_paused = true)]
async fn a_callers_allowance_comes_back_evenly_and_never_grows_past_the_limit() {
    let host = Host::new();
    host.dispatcher
        .registry
        .set_rate_limit("3/min".parse().unwrap());
    let allowed = async |name| {
        let mut count = 0;
        while call(&host.session_of(named(name), "/"), "a", json!({})).await["isError"] != true {
            count += 1;
        }
        count
    };
    assert_eq!((allowed("ann").await, allowed("bob").await), (3, 3));
    sleep(Duration::from_secs(19)).await;
    let refused = call(&host.session_of(named("ann"), "/"), "a", json!({})).await;
    assert_error(&refused, "Try again in 1 s");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(allowed("ann").await, 1);
    sleep(TIMEOUT).await;
    assert_eq!(allowed("ann").await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_task_has_its_own_time_limit_whether_that_is_longer_or_shorter() {
    let session = Host::new().session();
    for limit in [TIMEOUT * 2, TIMEOUT / 2] {
        let (mark, started) = (Arc::new(TaskMark::new(limit)), Instant::now());
        let mut request = request("a", json!({"how": "hang"}));
        request.conversation.task = Some(mark.clone());
        let become_task = sleep(Duration::from_secs(2)).map(|()| mark.begin());
        let (outcome, ()) = tokio::join!(session.run(&request, None), become_task);
        assert_error(&outcome.unwrap().0.into_value(), "task_timeout");
        assert_eq!(started.elapsed(), limit + Duration::from_secs(2));
    }
}

#[tokio::test]
async fn a_read_only_caller_reaches_only_read_only_tools_by_any_route() {
    let host = Host::new();
    let reader = json!({"name": "r", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    let manifest = Manifest::compile(json!({"tools": [reader]}), |_, _| Ok(()));
    let reading = Plugin {
        manifest: manifest.unwrap().into(),
        ..plugin("r", Arc::default())
    };
    host.publish([plugin("a", host.a.clone()), reading]);
    let settings = Settings {
        late_tools: true,
        ..host.dispatcher.settings()
    };
    let dispatcher = Dispatcher {
        settings: watch::channel(settings).1,
        ..Dispatcher::clone(&host.dispatcher)
    };
    let caller = Caller {
        read_only: true,
        ..Caller::LOCAL
    };
    let session = Arc::new(Session::new(
        dispatcher.into(),
        caller.into(),
        Path::new("/").into(),
    ));

    let tools = session.list(Kind::Tool);
    assert!(tools.len() == 3 && tools.iter().all(|tool| tool.is_read_only()));
    let found = call(&session, "bx_list_tools", json!({})).await;
    assert_eq!(found["structuredContent"]["tools"], json!([reader]));
    let direct = session.run(&request("a", json!({})), None).await;
    assert!(matches!(direct, Err(CallError::Unknown(cause)) if cause.contains("read-only")));
    assert_error(
        &call(&session, "bx_call_tool", json!({"name": "a"})).await,
        "read-only",
    );
    assert_eq!(host.a.calls.load(Relaxed), 0);
    assert_eq!(call(&session, "r", json!({})).await["isError"], Value::Null);
    assert_eq!(session.list(Kind::Resource).len(), 1);
}
