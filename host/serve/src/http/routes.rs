//! The path of every request: the guard, then its route.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::http::{HeaderValue, Request, StatusCode, header};

use super::guard::Guard;
use super::head::{self, Head};
use super::response::{self, HttpError, Response, with_header};
use super::upload::Upload;
use super::{Port, monitoring, post, streams};

pub async fn answer(port: &Arc<Port>, peer: IpAddr, request: Request<Incoming>) -> Response {
    let (parts, body) = request.into_parts();
    let upload = Upload::new(body);
    let (settings, revision) = (&port.server.settings, head::revision(&parts));
    let guard = Guard {
        address: port.address,
        hosts: &settings.allowed_hosts,
        origins: &settings.allowed_origins,
    };
    let is_local = match guard.check(peer, &parts.headers) {
        Ok(is_local) => is_local,
        Err(error) => return error.into_response(revision.as_ref()),
    };
    let origin = parts.headers.get(header::ORIGIN).cloned();
    let mut response = route(
        port,
        Head::new(parts, is_local, settings.strict_auth),
        upload,
    )
    .await
    .unwrap_or_else(|error| error.into_response(revision.as_ref()));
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

async fn route(port: &Arc<Port>, head: Head, upload: Upload) -> Result<Response, HttpError> {
    let path = head.parts.uri.path();
    let path = path.strip_suffix('/').unwrap_or(path);
    let methods = match path {
        "" | "/mcp" => "GET, POST, DELETE",
        "/sse" | "/healthz" | "/status" | "/metrics" => "GET",
        _ => {
            let routes =
                "There is no such route; MCP is served at / and /mcp, and legacy SSE at /sse";
            return Err(HttpError::invalid(StatusCode::NOT_FOUND, routes));
        }
    };
    match (head.parts.method.as_str(), path, &head.session_id) {
        ("OPTIONS", ..) => Ok(preflight(&head, methods)),
        ("POST", "" | "/mcp", _) => post::answer(port, head, upload).await,
        ("GET", "" | "/mcp", Some(id)) => {
            Ok(streams::listen(port, port.resume(id, &head).await?, &head))
        }
        ("DELETE", "" | "/mcp", Some(id)) => {
            port.server.sessions.end(&*port.resume(id, &head).await?);
            Ok(response::empty(StatusCode::OK))
        }
        ("GET", "" | "/sse", _) => streams::open_legacy(port, &head).await,
        ("GET" | "HEAD", "/healthz", _) => Ok(monitoring::liveness()),
        ("GET", "/status", _) => Ok(monitoring::status(
            port,
            &port.view(&port.authenticate(&head).await?),
        )),
        ("GET", "/metrics", _) => monitoring::metrics(&port.view(&port.authenticate(&head).await?)),
        ("GET" | "DELETE", "" | "/mcp", None) => {
            port.authenticate(&head).await?;
            Ok(not_allowed(
                "POST",
                "This method needs an Mcp-Session-Id; POST `initialize` to get one",
                &head,
            ))
        }
        _ => Ok(not_allowed(
            methods,
            &format!("This route takes {methods}"),
            &head,
        )),
    }
}

fn not_allowed(methods: &'static str, advice: &str, head: &Head) -> Response {
    let error = HttpError::invalid(StatusCode::METHOD_NOT_ALLOWED, advice);
    with_header(
        error.into_response(head::revision(&head.parts).as_ref()),
        header::ALLOW,
        methods,
    )
}

/// Only an allowed origin gets this far. Tools name their own `Mcp-Param-` headers, so any header may come.
fn preflight(head: &Head, methods: &'static str) -> Response {
    let response = response::empty(StatusCode::NO_CONTENT);
    let response = with_header(response, header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    let mut response = with_header(response, header::ACCESS_CONTROL_MAX_AGE, "600");
    let wanted = head
        .parts
        .headers
        .get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = wanted.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone()));
    response.headers_mut().extend(allowed);
    response
}
