//! Sends spans to an OpenTelemetry collector, over OTLP/HTTP. Unlike the audit file, it drops what
//! it cannot deliver, and never holds up a call.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use bx_core::{Event, Observer, Registry, Subscription};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, redirect};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use super::span;

const HEADERS_VARIABLE: &str = "OTEL_EXPORTER_OTLP_HEADERS";
const MAX_QUEUED: usize = 8192;
const MAX_BATCH: usize = 512;
/// How long a span waits for others to join its batch.
const BATCH_DELAY: Duration = Duration::from_millis(200);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// How long the last spans may take, once the exporter is dropped.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// After it is dropped, its thread still sends the spans that wait.
pub struct Exporter {
    pub endpoint: Url,
    running: (Subscription, DropGuard),
    thread: thread::JoinHandle<()>,
}

struct Queue {
    spans: mpsc::Sender<String>,
    dropped: Arc<AtomicUsize>,
}

struct Collector {
    client: Client,
    url: Url,
    dropped: Arc<AtomicUsize>,
    /// A collector that is down is reported once.
    is_down: bool,
}

impl Exporter {
    pub fn start(endpoint: &Url) -> Result<Self> {
        let dropped = Arc::<AtomicUsize>::default();
        let mut collector = Collector::new(endpoint, dropped.clone())?;
        let ((spans, mut queued), closing) = (mpsc::channel(MAX_QUEUED), CancellationToken::new());
        let guard = closing.clone().drop_guard();
        // The last spans come as the server's runtime ends, so the exporter has its own.
        let thread = thread::Builder::new().name("otlp".into()).spawn(move || {
            let send = async {
                let mut batch = Vec::new();
                while queued.recv_many(&mut batch, MAX_BATCH).await > 0 {
                    if batch.len() < MAX_BATCH {
                        let _ = timeout(BATCH_DELAY, closing.cancelled()).await;
                        let more = std::iter::from_fn(|| queued.try_recv().ok());
                        batch.extend(more.take(MAX_BATCH - batch.len()));
                    }
                    collector
                        .export(&std::mem::take(&mut batch), &closing)
                        .await;
                }
            };
            let work = async {
                tokio::select! {
                    () = send => {}
                    () = async { closing.cancelled().await; sleep(CLOSE_TIMEOUT).await } => {
                        tracing::warn!("the last spans could not be exported in time");
                    }
                }
            };
            match tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
            {
                Ok(runtime) => {
                    runtime.block_on(work);
                    // A lookup of the collector's name may still be running.
                    runtime.shutdown_background();
                }
                Err(error) => tracing::error!("cannot export spans: {error}"),
            }
        })?;
        let subscription = Registry::global().subscribe(Arc::new(Queue { spans, dropped }));
        Ok(Self {
            endpoint: endpoint.clone(),
            running: (subscription, guard),
            thread,
        })
    }

    /// Waits until the last spans have been sent or given up.
    pub fn finish(self) {
        drop(self.running);
        let _ = self.thread.join();
    }
}

impl Observer for Queue {
    fn observe(&self, event: Event<'_>) {
        let Event::CallEnded(ended) = event else {
            return;
        };
        let Some(span) = ended.call.span.as_ref().filter(|it| it.is_sampled()) else {
            return;
        };
        let Ok(permit) = self.spans.try_reserve() else {
            self.dropped.fetch_add(1, Relaxed);
            return;
        };
        permit.send(span::encode(ended, span).to_string());
    }

    fn needs_spans(&self) -> bool {
        true
    }
}

impl Collector {
    fn new(endpoint: &Url, dropped: Arc<AtomicUsize>) -> Result<Self> {
        ensure!(
            matches!(endpoint.scheme(), "http" | "https"),
            "it must be an OTLP/HTTP address, such as http://localhost:4318"
        );
        let mut url = endpoint.clone();
        let base = endpoint.path().trim_end_matches('/');
        url.set_path(&format!(
            "{}/v1/traces",
            base.trim_end_matches("/v1/traces")
        ));
        let headers =
            headers(&env::var(HEADERS_VARIABLE).unwrap_or_default()).with_context(|| {
                format!("{HEADERS_VARIABLE} must be NAME=VALUE pairs, between commas")
            })?;
        let mut client = bx_client::http_client_builder()
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .timeout(REQUEST_TIMEOUT);
        if bx_client::is_loopback(&url) {
            client = client.no_proxy();
        }
        Ok(Self {
            client: client.build()?,
            url,
            dropped,
            is_down: false,
        })
    }

    async fn export(&mut self, spans: &[String], closing: &CancellationToken) {
        let (body, mut delays) = (request_body(spans), RETRY_DELAYS.into_iter());
        let is_sent = loop {
            let request = self.client.post(self.url.clone()).body(body.clone());
            let sent = request
                .header("Content-Type", "application/json")
                .send()
                .await;
            let (cause, may_pass) = match sent.map(|response| response.status()) {
                Ok(status) if status.is_success() => break true,
                Ok(status) => {
                    let may_pass = matches!(status.as_u16(), 429 | 502..=504);
                    (format!("it answered {status}"), may_pass)
                }
                Err(error) => (
                    format!("{:#}", anyhow::Error::from(error.without_url())),
                    true,
                ),
            };
            if !std::mem::replace(&mut self.is_down, true) {
                tracing::warn!("cannot export spans to otlp_endpoint: {cause}");
            }
            match delays
                .next()
                .filter(|_| may_pass && !closing.is_cancelled())
            {
                Some(delay) => drop(timeout(delay, closing.cancelled()).await),
                None => break false,
            }
        };
        if !is_sent {
            self.dropped.fetch_add(spans.len(), Relaxed);
            return;
        }
        self.is_down = false;
        if let dropped @ 1.. = self.dropped.swap(0, Relaxed) {
            tracing::warn!(
                "{dropped} spans were dropped, since otlp_endpoint did not take them in time"
            );
        }
    }
}

fn request_body(spans: &[String]) -> String {
    let (service, version) = (
        env::var("OTEL_SERVICE_NAME").ok(),
        env!("CARGO_PKG_VERSION"),
    );
    let service = service
        .as_deref()
        .filter(|it| !it.is_empty())
        .or(Some("bx-mcp"));
    let attributes = span::attributes([
        ("service.name", service),
        ("service.version", Some(version)),
    ]);
    let resource = json!({"attributes": attributes});
    let scope = json!({"name": "bx-mcp", "version": version});
    let spans = spans.join(",");
    format!(
        r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":[{spans}]}}]}}]}}"#
    )
}

/// The values are credentials, so no error may quote them.
fn headers(list: &str) -> Option<HeaderMap> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let mut value =
            HeaderValue::try_from(Vec::from_iter(percent_decode_str(value.trim()))).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name.trim()).ok()?, value))
    };
    list.split(',')
        .filter(|pair| !pair.trim().is_empty())
        .map(header)
        .collect()
}
