//! The user's own proxy, which the host's environment names.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use crate::allow_list::Target;

const MAX_REPLY_HEAD: u64 = 64 << 10;

/// No error repeats its URL, which may hold a password.
pub struct Upstream {
    variable: String,
    host: String,
    port: u16,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
}

impl Upstream {
    pub fn parse((variable, value): (String, String)) -> io::Result<Self> {
        let url = match value.contains("://") {
            true => Url::parse(&value),
            false => Url::parse(&format!("http://{}", value.trim())),
        };
        let Some(url) = url.ok().filter(|url| url.scheme() == "http") else {
            return Err(io::Error::other(format!(
                "{variable} is not the URL of an HTTP proxy, such as http://proxy.corp:3128; \
                 `hosts` cannot go through a SOCKS or TLS proxy"
            )));
        };
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let encoded = STANDARD.encode(Vec::from_iter(percent_decode_str(&credentials)));
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        Ok(Self {
            variable,
            host: host.to_owned(),
            port: url.port().unwrap_or(80),
            authorization: (credentials != ":").then(|| format!("Basic {encoded}")),
        })
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await;
        stream.map_err(|error| self.error(&format!("cannot be reached: {error}")))
    }

    /// Asks for a tunnel by name, since such proxies have their own rules about names.
    pub async fn tunnel(&self, stream: &mut BufReader<TcpStream>, to: &Target) -> io::Result<()> {
        let mut request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n");
        if let Some(authorization) = &self.authorization {
            request += &format!("Proxy-Authorization: {authorization}\r\n");
        }
        stream.write_all((request + "\r\n").as_bytes()).await?;

        let (mut reply, mut head) = (stream.take(MAX_REPLY_HEAD), Vec::new());
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            if reply.read_until(b'\n', &mut head).await? == 0 {
                return Err(self.error("sent no valid reply"));
            }
        }
        let head = String::from_utf8_lossy(&head);
        match head.split_ascii_whitespace().nth(1).map(str::parse) {
            Some(Ok(200..=299_u16)) => Ok(()),
            Some(Ok(status)) => Err(self.refusal(status)),
            _ => Err(self.error("sent no valid reply")),
        }
    }

    pub fn refusal(&self, status: u16) -> io::Error {
        match status {
            407 => self.error("wants another user name or password (status 407)"),
            _ => self.error(&format!("answered with status {status}")),
        }
    }

    fn error(&self, what: &str) -> io::Error {
        io::Error::other(format!("the proxy in bx-mcp's {} {what}", self.variable))
    }
}
