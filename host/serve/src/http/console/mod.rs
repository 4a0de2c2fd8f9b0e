//! The console: a page that shows a caller's plugins, tools and calls.
//!
//! The page's files hold no data, so they need no key. It reads the [`feed`], and runs tools at
//! `/mcp` like any other client.

mod calls;
mod feed;
mod plugins;

use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::Port;
use super::head::Head;
use super::response::{self, HttpError, Response, with_header};

/// Trusted types with no policy make every way of parsing text as markup throw.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; media-src data:; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct File {
    content_type: &'static str,
    text: &'static str,
}

const PAGE: File = File {
    content_type: "text/html; charset=utf-8",
    text: include_str!("page/index.html"),
};

/// The file of the folder `page` that is served as `$wanted`.
macro_rules! file_among {
    ($wanted:expr, $($content_type:literal: $($name:literal)+;)+) => {
        match $wanted {
            $($($name => Some(File {
                content_type: $content_type,
                text: include_str!(concat!("page/", $name)),
            }),)+)+
            _ => None,
        }
    };
}

fn file(name: &str) -> Option<File> {
    file_among! { name,
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "base.css" "shell.css" "views.css";
        "text/javascript; charset=utf-8": "activity.js" "chart.js" "dom.js" "form.js" "main.js"
            "plugin.js" "result.js" "schema.js" "server.js" "sidebar.js" "tool.js";
    }
}

pub enum Route {
    File(File),
    /// The link is relative, so that it also holds behind a proxy that serves this port below a path.
    Redirect(&'static str),
    Feed,
    Call(u64),
}

impl Route {
    pub fn of(request: &Parts) -> Option<Self> {
        let path = request.uri.path();
        // Someone who opens the server's address in a browser has no use for an SSE stream.
        if path == "/"
            && request.method == Method::GET
            && (request.headers.get("sec-fetch-dest")).is_some_and(|it| it == "document")
        {
            return Some(Self::Redirect("console"));
        }
        match path.strip_prefix("/console")? {
            "" => Some(Self::File(PAGE)),
            // The page's relative links would lead astray from here.
            "/" => Some(Self::Redirect("../console")),
            "/events" => Some(Self::Feed),
            rest => match rest.strip_prefix("/calls/") {
                Some(id) => id.parse().ok().map(Self::Call),
                None => file(rest.strip_prefix('/')?).map(Self::File),
            },
        }
    }

    pub fn method(&self) -> &'static str {
        match self {
            Self::Call(_) => "DELETE",
            _ => "GET",
        }
    }

    pub async fn answer(self, port: &Port, head: &Head) -> Result<Response, HttpError> {
        let response = match self {
            Self::File(file) => response::text(file.content_type, file.text.into()),
            Self::Redirect(link) => {
                let response = response::empty(StatusCode::TEMPORARY_REDIRECT);
                with_header(response, header::LOCATION, link)
            }
            Self::Feed => feed::open(port, head).await?,
            Self::Call(id) => {
                let login = port.authenticate(head).await?;
                if !bx_core::Registry::global().cancel(id, &login.caller) {
                    let cause = "You have no call with this id; it may have ended";
                    return Err(HttpError::invalid(StatusCode::NOT_FOUND, cause));
                }
                response::empty(StatusCode::NO_CONTENT)
            }
        };
        let add =
            |response, (name, value)| with_header(response, HeaderName::from_static(name), value);
        Ok(HEADERS.into_iter().fold(response, add))
    }
}
