//! The page on this machine that the browser is sent to after a sign-in.

use std::io;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use url::Url;

const MAX_HEAD: u64 = 64 << 10;
/// Browsers open connections that they never use.
const MAX_CONNECTIONS: usize = 32;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Callback {
    listener: TcpListener,
    pub url: Url,
}

impl Callback {
    /// Port 0 takes a free one.
    pub async fn listen(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let url = format!("http://{}/callback", listener.local_addr()?);
        let url = Url::parse(&url).map_err(io::Error::other)?;
        Ok(Self { listener, url })
    }

    /// Returns the first URL that is visited and `is_awaited`. Any page can send a browser here.
    pub async fn visit(&self, is_awaited: impl Fn(&Url) -> bool) -> io::Result<Url> {
        let accepted = stream::repeat(()).then(|()| self.listener.accept());
        let visits = accepted.map(|accepted| async {
            let answered = timeout(READ_TIMEOUT, self.answer(accepted?.0, &is_awaited)).await;
            Ok(answered.ok().flatten())
        });
        let mut visits = pin!(visits.buffer_unordered(MAX_CONNECTIONS));
        loop {
            if let Some(outcome) = visits.next().await.and_then(io::Result::transpose) {
                return outcome;
            }
        }
    }

    async fn answer(
        &self,
        mut socket: TcpStream,
        is_awaited: impl Fn(&Url) -> bool,
    ) -> Option<Url> {
        let mut lines = BufReader::new((&mut socket).take(MAX_HEAD)).lines();
        let request = lines.next_line().await.ok()??;
        // To close a socket with unread data would reset it before the page is shown.
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = self
            .url
            .join(request.strip_prefix("GET ")?.split(' ').next()?);
        let url = url.ok().filter(is_awaited);
        let (status, text) = match url {
            Some(_) => (
                "200 OK",
                "You can close this tab, and go back to the terminal.",
            ),
            None => (
                "404 Not Found",
                "This is not the sign-in that bx-mcp is waiting for.",
            ),
        };
        let size = text.len();
        let reply = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {size}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n{text}"
        );
        let _ = socket.write_all(reply.as_bytes()).await;
        url
    }
}
