//! Just enough HTTP/1.1: one connection that is kept alive, with sized or chunked bodies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Context, Result, ensure};

use crate::PATIENCE;

/// A port on loopback, and the headers that every request to it has.
#[derive(Clone)]
pub struct Endpoint {
    port: u16,
    headers: String,
}

impl Endpoint {
    pub fn new(port: u16) -> Self {
        let headers = format!("Host: 127.0.0.1:{port}\r\n");
        Self { port, headers }
    }

    pub fn with_key(mut self, key: &str) -> Self {
        self.headers += &format!("Authorization: Bearer {key}\r\n");
        self
    }
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    endpoint: Endpoint,
    /// What is still to come of the response's body.
    rest: Rest,
    is_event_stream: bool,
    unread: Vec<u8>,
}

enum Rest {
    Nothing,
    Bytes(usize),
    Chunks,
}

impl Connection {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, endpoint.port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            stream: BufReader::new(stream),
            endpoint: endpoint.clone(),
            rest: Rest::Nothing,
            is_event_stream: false,
            unread: Vec::new(),
        })
    }

    /// A second connection to the same place.
    pub fn another(&self) -> Result<Self> {
        Self::open(&self.endpoint)
    }

    /// Each of `headers` ends in CRLF.
    pub fn send(&mut self, method: &str, path: &str, headers: &str, body: &str) -> Result<()> {
        let (common, length) = (&self.endpoint.headers, body.len());
        let request = format!(
            "{method} {path} HTTP/1.1\r\n{common}Content-Length: {length}\r\n{headers}\r\n{body}"
        );
        Ok(self.stream.get_mut().write_all(request.as_bytes())?)
    }

    /// Reads the head of a successful response, and gives the session id in it.
    pub fn read_head(&mut self) -> Result<Option<String>> {
        let (status, mut session) = (self.read_line()?, None);
        self.is_event_stream = false;
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            let value = value.trim();
            match &*name.to_ascii_lowercase() {
                "content-length" => self.rest = Rest::Bytes(value.parse()?),
                "transfer-encoding" => self.rest = Rest::Chunks,
                "content-type" => self.is_event_stream = value.starts_with("text/event-stream"),
                "mcp-session-id" => session = Some(value.to_owned()),
                _ => {}
            }
        }
        ensure!(
            status.starts_with("HTTP/1.1 2"),
            "{} {}",
            status.trim_end(),
            self.next_message()?.unwrap_or_default()
        );
        Ok(session)
    }

    /// The next event's data or, outside an event stream, the whole body. `None` at the end.
    pub fn next_message(&mut self) -> Result<Option<String>> {
        loop {
            while self.is_event_stream
                && let Some(end) = self.unread.iter().position(|&byte| byte == b'\n')
            {
                let line = String::from_utf8(self.unread.drain(..=end).collect())?;
                if let Some(data) = line.strip_prefix("data:").map(str::trim)
                    && !data.is_empty()
                {
                    return Ok(Some(data.to_owned()));
                }
            }
            if !self.read_more()? {
                let body = String::from_utf8(std::mem::take(&mut self.unread))?;
                return Ok(Some(body).filter(|body| !body.is_empty()));
            }
        }
    }

    fn read_more(&mut self) -> Result<bool> {
        match std::mem::replace(&mut self.rest, Rest::Nothing) {
            Rest::Nothing => return Ok(false),
            Rest::Bytes(length) => self.read_bytes(length)?,
            Rest::Chunks => {
                let length = usize::from_str_radix(self.read_line()?.trim_end(), 16)?;
                self.read_bytes(length)?;
                self.read_line()?;
                if length > 0 {
                    self.rest = Rest::Chunks;
                }
            }
        }
        Ok(true)
    }

    fn read_bytes(&mut self, length: usize) -> Result<()> {
        let start = self.unread.len();
        self.unread.resize(start + length, 0);
        Ok(self.stream.read_exact(&mut self.unread[start..])?)
    }

    fn read_line(&mut self) -> Result<String> {
        let line = (&mut self.stream).lines().next();
        Ok(line.context("the server closed the connection")??)
    }
}
