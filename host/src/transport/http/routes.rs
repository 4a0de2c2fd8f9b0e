//! The path of every request: the guard, then its route.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderValue, Request, StatusCode, header};
use hyper::body::Incoming;

use super::guard::Guard;
use super::request::Head;
use super::response::{self, Refusal, Response};
use super::upload::Upload;
use super::{Port, monitoring, post, streams};

pub async fn answer(port: &Arc<Port>, peer: IpAddr, request: Request<Incoming>) -> Response {
    let (parts, body) = request.into_parts();
    let upload = Upload::new(Body::new(body));
    let config = &port.site.config;
    let guard = Guard {
        address: port.address,
        hosts: &config.allowed_hosts,
        origins: &config.allowed_origins,
    };
    let is_local = match guard.check(peer, &parts.headers) {
        Ok(is_local) => is_local,
        Err(refusal) => return refusal.into_response(),
    };
    let origin = parts.headers.get(header::ORIGIN).cloned();
    let mut response = route(port, Head::new(parts, is_local), upload)
        .await
        .unwrap_or_else(Refusal::into_response);
    if let Some(origin) = origin {
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate"),
            ),
            (header::VARY, HeaderValue::from_static("Origin")),
        ]);
    }
    response
}

async fn route(port: &Arc<Port>, head: Head, upload: Upload) -> Result<Response, Refusal> {
    let path = head.parts.uri.path();
    let path = path.strip_suffix('/').unwrap_or(path);
    let methods = match path {
        "" | "/mcp" => "GET, POST, DELETE",
        "/sse" | "/healthz" | "/status" | "/metrics" => "GET",
        _ => {
            let routes =
                "There is no such route; MCP is served at / and /mcp, and legacy SSE at /sse";
            return Err(Refusal::invalid(StatusCode::NOT_FOUND, routes));
        }
    };
    let admit = || port.site.gate.admit(head.token.as_ref(), head.is_local);
    match (head.parts.method.as_str(), path, &head.session_id) {
        ("OPTIONS", ..) => Ok(preflight(&head, methods)),
        ("POST", "" | "/mcp", _) => post::answer(port, head, upload).await,
        ("GET", "" | "/mcp", Some(id)) => Ok(streams::listen(port, port.resume(id, &head).await?)),
        ("DELETE", "" | "/mcp", Some(id)) => {
            port.site.sessions.end(&*port.resume(id, &head).await?);
            Ok(response::empty(StatusCode::OK))
        }
        ("GET", "" | "/sse", _) => streams::open_legacy(port, &head).await,
        ("GET" | "HEAD", "/healthz", _) => Ok(monitoring::health()),
        ("GET", "/status", _) => Ok(monitoring::status(port, &admit().await?.caller)),
        ("GET", "/metrics", _) => monitoring::metrics(port, &admit().await?.caller),
        ("GET" | "DELETE", "" | "/mcp", None) => {
            admit().await?;
            Ok(not_allowed(
                "POST",
                "This method needs an Mcp-Session-Id; POST `initialize` to get one",
            ))
        }
        _ => Ok(not_allowed(methods, &format!("This route takes {methods}"))),
    }
}

fn not_allowed(methods: &'static str, advice: &str) -> Response {
    let mut response = Refusal::invalid(StatusCode::METHOD_NOT_ALLOWED, advice).into_response();
    response
        .headers_mut()
        .insert(header::ALLOW, HeaderValue::from_static(methods));
    response
}

/// Only an allowed origin gets this far. Tools name their own `Mcp-Param-` headers, so any header may come.
fn preflight(head: &Head, methods: &'static str) -> Response {
    let mut response = response::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static(methods),
    );
    headers.insert(
        header::ACCESS_CONTROL_MAX_AGE,
        HeaderValue::from_static("600"),
    );
    if let Some(names) = head
        .parts
        .headers
        .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
    {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}
