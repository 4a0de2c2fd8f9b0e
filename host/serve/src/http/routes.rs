//! The path of every request: the guard, then its route.

use std::net::IpAddr;
use std::sync::Arc;

use bx_core::{Event, Registry};
use hyper::body::Incoming;
use hyper::http::{HeaderValue, Request, StatusCode, header};

use super::guard::Guard;
use super::head::{self, Head};
use super::response::{self, HttpError, Response, with_header};
use super::upload::Upload;
use super::{Port, console, monitoring, post, streams};
use crate::auth::METADATA_PATH;

const ROUTES: &str = "There is no such route; MCP is served at / and /mcp, and legacy SSE at /sse. The console is at /console";

pub async fn answer(port: Arc<Port>, peer: IpAddr, request: Request<Incoming>) -> Response {
    let (parts, body) = request.into_parts();
    let upload = Upload::new(body);
    let (settings, revision) = (port.server.settings(), head::revision(&parts));
    let guard = Guard {
        address: port.address,
        hosts: &settings.allowed_hosts,
        origins: &settings.allowed_origins,
    };
    let refuse = |error: HttpError| {
        if matches!(
            error.status,
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        ) {
            Registry::global().emit(Event::Refused {
                peer: Some(peer),
                cause: &error.error.message,
            });
        }
        error.into_response(revision.as_ref())
    };
    let is_local = match guard.check(peer, &parts.headers) {
        Ok(is_local) => is_local,
        Err(error) => return refuse(error),
    };
    let origin = parts.headers.get(header::ORIGIN).cloned();
    let head = Head::new(parts, is_local, settings.strict_auth);
    let response = route(&port, head, upload).await;
    let mut response = response.unwrap_or_else(refuse);
    if let Some(origin) = origin {
        let exposed = HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate");
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed),
            (header::VARY, HeaderValue::from_static("Origin")),
        ]);
    }
    response
}

async fn route(port: &Arc<Port>, head: Head, upload: Upload) -> Result<Response, HttpError> {
    let path = head.parts.uri.path();
    // A client may put the resource's own path after this one.
    if path.starts_with(METADATA_PATH)
        && let Some(metadata) = port.server.authenticator().resource_metadata()
    {
        match head.parts.method.as_str() {
            "GET" | "HEAD" => return Ok(response::text("application/json", metadata)),
            "OPTIONS" => return Ok(preflight(&head, "GET")),
            _ => {}
        }
    }
    let console = console::Route::of(&head.parts);
    let path = path.strip_suffix('/').unwrap_or(path);
    let methods = match path {
        "" | "/mcp" => "GET, POST, DELETE",
        "/sse" | "/healthz" | "/status" | "/metrics" => "GET",
        _ => (console.as_ref().map(console::Route::method))
            .ok_or_else(|| HttpError::invalid(StatusCode::NOT_FOUND, ROUTES))?,
    };
    if let Some(console) = console.filter(|it| head.parts.method == it.method()) {
        // Boxed, so that the future of every other request stays small.
        return Box::pin(console.answer(port, &head)).await;
    }
    let not_allowed = |methods, advice: &str| {
        let error = HttpError::invalid(StatusCode::METHOD_NOT_ALLOWED, advice);
        let response = error.into_response(head::revision(&head.parts).as_ref());
        Ok(with_header(response, header::ALLOW, methods))
    };
    match (head.parts.method.as_str(), path, &head.session_id) {
        ("OPTIONS", ..) => Ok(preflight(&head, methods)),
        ("POST", "" | "/mcp", _) => post::answer(port, head, upload).await,
        ("GET", "" | "/mcp", Some(id)) => {
            let session = port.own_session(id, &head).await?;
            Ok(streams::listen(port, session, &head))
        }
        ("DELETE", "" | "/mcp", Some(id)) => {
            let session = port.own_session(id, &head).await?;
            port.server.sessions.end(&session);
            Ok(response::empty(StatusCode::OK))
        }
        ("GET", "" | "/sse", _) => streams::open_legacy(port, &head).await,
        ("GET" | "HEAD", "/healthz", _) => Ok(monitoring::liveness()),
        ("GET", "/status", _) => {
            let login = port.authenticate(&head).await?;
            Ok(monitoring::status(port, &port.view(&login).await?))
        }
        ("GET", "/metrics", _) => {
            let login = port.authenticate(&head).await?;
            monitoring::metrics(&port.view(&login).await?)
        }
        ("GET" | "DELETE", "" | "/mcp", None) => {
            port.authenticate(&head).await?;
            let advice = "This method needs an Mcp-Session-Id; POST `initialize` to get one";
            not_allowed("POST", advice)
        }
        _ => not_allowed(methods, &format!("This route takes {methods}")),
    }
}

/// Only an allowed origin gets this far. Tools name their own `Mcp-Param-` headers, so any header may come.
fn preflight(head: &Head, methods: &'static str) -> Response {
    let response = response::empty(StatusCode::NO_CONTENT);
    let response = with_header(response, header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    let mut response = with_header(response, header::ACCESS_CONTROL_MAX_AGE, "600");
    let headers = &head.parts.headers;
    let wanted = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = wanted.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone()));
    response.headers_mut().extend(allowed);
    response
}
