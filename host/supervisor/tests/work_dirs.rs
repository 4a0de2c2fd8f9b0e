//! Runs a plugin in two work dirs. It has a `main` of its own, since workers are this program again.
#![allow(clippy::unwrap_used, reason = "this is a test")]

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, io};

use bx_core::{Backend, Conversation, Invocation, PluginRequest};
use bx_supervisor::{Limits, Place, Settings, load_file, worker};
use serde_json::{Map, Value, json};

/// It reports each work dir that its process has been told of, or has been in.
const TOOL: &str = r#"
import os
TOOL_DEFINITION = {"name": "where", "inputSchema": {"type": "object"}}
seen = {os.getcwd()}

def handle(req_id, arguments, work_dir):
    seen.update([work_dir, os.getcwd()])
    open("written", "w").close()
    return {"pid": os.getpid(), "seen": sorted(seen)}
"#;

fn main() -> io::Result<ExitCode> {
    if env::args().nth(1).as_deref() == Some(worker::COMMAND) {
        return worker::main();
    }
    let root = tempfile::tempdir()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(each_work_dir_has_one_process(&root.path().canonicalize()?));
    drop(runtime);
    bx_supervisor::wait_for_keepers();
    Ok(ExitCode::SUCCESS)
}

async fn each_work_dir_has_one_process(root: &Path) {
    let [first, second, tool] = ["first", "second", "where.py"].map(|name| root.join(name));
    fs::create_dir(&first).unwrap();
    fs::create_dir(&second).unwrap();
    fs::write(&tool, TOOL).unwrap();
    let limits = Limits {
        writes: Some(vec![Place::WorkDir]),
        network: None,
    };
    let settings = Settings {
        work_dir: first.clone(),
        plugin_dirs: Vec::new(),
        data_dir: root.join("data"),
        cache_dir: None,
        protected_paths: Vec::new(),
        load_timeout: Duration::from_secs(60),
        tool_filter: Default::default(),
        require_confinement: false,
        lazy: false,
        python: "python3".into(),
        plugin_settings: Default::default(),
        limits: [("where".into(), limits)].into(),
        bundled: Vec::new(),
        check_definition: |_, _| Ok(()),
    };
    let loaded = load_file(&tool, &settings).await.unwrap().1.unwrap();
    let backend = &*loaded.plugin.backend;

    let mut pids = Vec::new();
    for work_dir in [&second, &first, &second, &first] {
        let (one, other) = tokio::join!(call(backend, work_dir), call(backend, work_dir));
        assert_eq!(one, other);
        assert_eq!(one["seen"], json!([work_dir]));
        assert!(work_dir.join("written").exists());
        pids.push(one["pid"].clone());
    }
    assert_ne!(pids[0], pids[1]);
    assert_eq!(pids[..2], pids[2..]);
}

async fn call(backend: &dyn Backend, work_dir: &Path) -> Value {
    let invocation = Invocation {
        request: PluginRequest {
            method: "tools/call",
            name: "where",
            arguments: &json!({}),
            caller: None,
            uri: None,
            conversation: &Conversation::default(),
            completion: None,
        },
        work_dir,
        meta: &Map::new(),
        notices: None,
    };
    serde_json::from_slice(&backend.call(invocation).await.unwrap()).unwrap()
}
