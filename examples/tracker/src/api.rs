//! The tracker's HTTP API. All calls share one client, with its connections and a cache.

use std::collections::HashMap;

use bx_plugin::{Context, Mutex, Result, json};
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_CACHED: usize = 1000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Issue {
    title: String,
    /// `open` or `closed`.
    state: String,
    body: Option<String>,
}

#[derive(Deserialize)]
struct Comment {
    html_url: String,
}

pub struct Api {
    client: Client,
    issues_url: String,
    token: String,
    /// Each issue that was read, and its ETag. With that, the server can answer "not modified".
    cache: Mutex<HashMap<u32, (HeaderValue, Issue)>>,
}

impl Api {
    pub fn new(url: &Url, repository: &str, token: &str) -> Result<Self> {
        // This fails only if the process already has its cryptography.
        #[allow(
            deprecated,
            reason = "ring builds much faster than the default, aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let url = url.as_str().trim_end_matches('/');
        Ok(Self {
            client: Client::builder().user_agent("bx-tracker").build()?,
            issues_url: format!("{url}/repos/{repository}/issues"),
            token: token.to_owned(),
            cache: Mutex::default(),
        })
    }

    pub async fn issue(&self, number: u32, context: &Context<'_>) -> Result<Issue> {
        // The lock is released before each `.await`, so that a slow request delays no other call.
        let cached = self.cache.lock().get(&number).cloned();
        let mut request = self.client.get(format!("{}/{number}", self.issues_url));
        if let Some((tag, _)) = &cached {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let response = self.send(request, context).await?;
        if let (StatusCode::NOT_MODIFIED, Some((_, issue))) = (response.status(), cached) {
            return Ok(issue);
        }
        let tag = response.headers().get(ETAG).cloned();
        let issue: Issue = response.json().await?;
        if let Some(tag) = tag {
            let mut cache = self.cache.lock();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(number, (tag, issue.clone()));
        }
        Ok(issue)
    }

    pub async fn comment(&self, number: u32, text: &str, context: &Context<'_>) -> Result<String> {
        let url = format!("{}/{number}/comments", self.issues_url);
        let request = self.client.post(url).json(&json!({"body": text}));
        let comment: Comment = self.send(request, context).await?.json().await?;
        Ok(comment.html_url)
    }

    async fn send(&self, mut request: RequestBuilder, context: &Context<'_>) -> Result<Response> {
        for (name, value) in context.trace_headers() {
            request = request.header(name, value);
        }
        let response = request.bearer_auth(&self.token).send().await?;
        Ok(response.error_for_status()?)
    }
}
