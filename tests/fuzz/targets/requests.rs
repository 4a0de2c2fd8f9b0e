//! Whatever a client sends is parsed and served without a panic, and gets only well-formed replies.
#![no_main]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bx_core::{Caller, Dispatcher, Session, Settings};
use bx_protocol::memory::Reservation;
use bx_protocol::{Connection, Options, Payload};
use serde_json::Value;

async fn serve(input: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let dispatcher = Dispatcher {
        settings: tokio::sync::watch::channel(Settings {
            call_timeout: Duration::from_secs(1),
            task_timeout: Duration::from_secs(1),
            late_tools: true,
            late_tools_only: false,
            read_only: false,
        })
        .1,
        catalog: tokio::sync::watch::channel(Arc::default()).1,
        registry: Arc::default(),
    };
    let session = Session::new(
        dispatcher.into(),
        Caller::LOCAL.into(),
        Path::new("/").into(),
    );
    let connection = Connection::new(session, Options::default());
    for line in input.split(|byte| *byte == b'\n') {
        let payload = Payload::parse(line, Reservation::default()).await;
        let (id, is_request) = (payload.id(), payload.request().is_some());
        let Some(reply) = connection.submit(payload, None).await else {
            assert!(!is_request);
            continue;
        };
        let bytes = reply
            .into_chunks("", "")
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        assert!(!bytes.contains(&b'\n'));
        let reply: Value = serde_json::from_slice(&bytes)?;
        assert_eq!(reply["id"], serde_json::json!(id));
        for reply in reply
            .as_array()
            .map_or(std::slice::from_ref(&reply), Vec::as_slice)
        {
            assert!(
                reply["jsonrpc"] == "2.0"
                    && reply["result"].is_object() != reply["error"].is_object()
            );
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    let outcome = runtime.map(|runtime| runtime.block_on(serve(input)));
    assert!(matches!(outcome, Ok(Ok(()))), "{outcome:?}");
});
