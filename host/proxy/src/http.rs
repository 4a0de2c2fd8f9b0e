//! Serves one connection to the proxy: tunnels with `CONNECT`, and plain HTTP requests.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri, client, server};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::allow_list::Target;
use crate::upstream::Upstream;
use crate::{ProxyError, Shared};

/// The most that the headers of a request or a response may take.
const MAX_HEAD: usize = 64 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// How long an address has to itself before the next is tried too, as in RFC 8305.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// The headers that are about one connection, besides those that `Connection` names.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type Response = hyper::Response<Either<Incoming, String>>;

struct Connection {
    shared: Arc<Shared>,
    /// The two ends of a tunnel, from the reply to `CONNECT` until that reply has been sent.
    tunnel: Mutex<Option<(OnUpgrade, BufReader<TcpStream>)>>,
}

pub async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    let _ = stream.set_nodelay(true);
    let tunnel = Mutex::default();
    let connection = &Connection { shared, tunnel };
    let service = |request| async move { Ok::<_, Infallible>(connection.answer(request).await) };
    // An error here is the client's own: it has left, or has been told that its request is bad.
    let _ = server::conn::http1::Builder::new()
        .max_buf_size(MAX_HEAD)
        .max_header_size(MAX_HEAD)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service_fn(service))
        .with_upgrades()
        .await;
    let tunnel = connection.tunnel.lock().take();
    if let Some((client, mut server)) = tunnel
        && let Ok(client) = client.await
    {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
    }
}

impl Connection {
    async fn answer(&self, request: Request<Incoming>) -> Response {
        let Some(target) = target_of(&request) else {
            let text = "This proxy takes CONNECT HOST:PORT, or a request for an http:// URL.";
            return reply(StatusCode::BAD_REQUEST, text.to_owned());
        };
        let list = self.shared.list();
        let passed = match list.check(&target).await {
            Ok(addresses) => {
                let upstream = list.upstream_variable(&target).map(Upstream::parse);
                let passed = self.pass_on(request, &target, addresses, upstream).await;
                passed.map_err(|error| list.unreachable(&target, &error))
            }
            Err(refusal) => Err(refusal),
        };
        passed.unwrap_or_else(|refusal| {
            self.shared.journal.record(refusal.to_string());
            match refusal {
                ProxyError::Denied(text) => reply(StatusCode::FORBIDDEN, text),
                ProxyError::Unreachable(text) => reply(StatusCode::BAD_GATEWAY, text),
            }
        })
    }

    async fn pass_on(
        &self,
        request: Request<Incoming>,
        target: &Target,
        addresses: Vec<SocketAddr>,
        upstream: Option<io::Result<Upstream>>,
    ) -> io::Result<Response> {
        let upstream = upstream.transpose()?;
        let is_tunnel = request.method() == Method::CONNECT;
        let connect = async {
            let mut stream = BufReader::new(match &upstream {
                Some(upstream) => upstream.connect().await?,
                None => connect_to_any(addresses).await?,
            });
            stream.get_ref().set_nodelay(true)?;
            if let Some(upstream) = upstream.as_ref().filter(|_| is_tunnel) {
                upstream.tunnel(&mut stream, target).await?;
            }
            io::Result::Ok(stream)
        };
        let stream = tokio::time::timeout(CONNECT_LIMIT, connect).await??;
        if !is_tunnel {
            return forward(request, target, stream.into_inner(), upstream).await;
        }
        *self.tunnel.lock() = Some((hyper::upgrade::on(request), stream));
        Ok(Response::new(Either::Right(String::new())))
    }
}

fn target_of(request: &Request<Incoming>) -> Option<Target> {
    let uri = request.uri();
    let scheme = match (request.method(), uri.scheme_str(), uri.port_u16()) {
        (&Method::CONNECT, None, Some(80)) => "http",
        (&Method::CONNECT, None, Some(_)) => "https",
        (&Method::CONNECT, ..) => return None,
        (_, Some("http"), _) => "http",
        _ => return None,
    };
    Target::of(&format!("{scheme}://{}", uri.authority()?).parse().ok()?)
}

/// The first connection to succeed wins, so that a broken IPv6 route costs little time.
async fn connect_to_any(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut error = io::ErrorKind::AddrNotAvailable.into();
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match tokio::time::timeout(ATTEMPT_DELAY, attempts.join_next()).await {
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream),
                Err(failure) => error = failure,
            },
            Ok(None) => return Err(error),
            Err(_) => {}
        }
    }
}

/// Sends a plain request to its server, or to the user's proxy, which `stream` leads to.
async fn forward(
    mut request: Request<Incoming>,
    target: &Target,
    stream: TcpStream,
    upstream: Option<Upstream>,
) -> io::Result<Response> {
    // The server is told the host that was checked, whatever the client wrote in `Host`.
    let authority = match target.port {
        80 => target.host.to_string(),
        _ => target.to_string(),
    };
    let query = request.uri().query().map(|query| format!("?{query}"));
    let path = format!("{}{}", request.uri().path(), query.unwrap_or_default());
    let uri = match upstream {
        Some(_) => format!("http://{authority}{path}"),
        None => path,
    };
    *request.uri_mut() = Uri::try_from(uri).map_err(io::Error::other)?;
    let value = |text: &str| HeaderValue::from_str(text).map_err(io::Error::other);
    // The answer to TRACE repeats the request, and would show the plugin the user's password.
    let may_sign = request.method() != Method::TRACE;
    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    headers.insert(header::HOST, value(&authority)?);
    let authorization = upstream.as_ref().and_then(|it| it.authorization.as_ref());
    if let Some(authorization) = authorization.filter(|_| may_sign) {
        headers.insert(header::PROXY_AUTHORIZATION, value(authorization)?);
    }

    let handshake = client::conn::http1::Builder::new()
        .max_buf_size(MAX_HEAD)
        .preserve_header_case(true)
        .handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    // This task ends when the response has been read or dropped.
    tokio::spawn(connection);
    let response = sender.send_request(request).await;
    let mut response = response.map_err(io::Error::other)?;
    if let Some(upstream) = upstream
        && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
    {
        return Err(upstream.refusal(response.status().as_u16()));
    }
    remove_hop_by_hop(response.headers_mut());
    Ok(response.map(Either::Left))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter();
    let names = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
    let named = Vec::from_iter(names.map(|name| name.trim().to_owned()));
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// The text is in the status line too, since that is all that most clients show of a failed `CONNECT`.
fn reply(status: StatusCode, text: String) -> Response {
    let mut response = Response::new(Either::Right(format!("{text}\n")));
    *response.status_mut() = status;
    let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, plain_text);
    if let Ok(reason) = ReasonPhrase::try_from(text) {
        response.extensions_mut().insert(reason);
    }
    response
}
