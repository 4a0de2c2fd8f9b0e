//! A stand-in for the tracker's API, on loopback. It has the repository `ann/app`, and takes the
//! token `let-me-in`. Issue 1 exists, and a request for issue 2 is never answered.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

pub struct Mock {
    pub url: String,
    /// The status of each answer, followed by its request. Issue 2 gives `waiting`, and then `hung up`.
    pub events: Receiver<String>,
}

/// Port 0 is any that is free.
pub fn start(port: u16) -> io::Result<Mock> {
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    let url = format!("http://{}", listener.local_addr()?);
    let (sender, events) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let sender = sender.clone();
            thread::spawn(move || answer(&stream, &sender));
        }
    });
    Ok(Mock { url, events })
}

fn answer(mut stream: &TcpStream, events: &Sender<String>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut request = String::new();
    while reader.read_line(&mut request)? > "\r\n".len() {}
    let head = request.to_lowercase();
    let header = |name: &str| {
        head.lines()
            .find_map(|it| it.strip_prefix(name)?.strip_prefix(": "))
    };
    let length = header("content-length").and_then(|it| it.parse().ok());
    (reader.by_ref().take(length.unwrap_or(0))).read_to_string(&mut request)?;

    let (status, body) = match head.split(" http/").next().unwrap_or_default() {
        _ if header("authorization") != Some("bearer let-me-in") => (401, ""),
        "get /repos/ann/app/issues/1" if header("if-none-match") == Some("\"1\"") => (304, ""),
        "get /repos/ann/app/issues/1" => (200, r#"{"title": "It is slow", "state": "open"}"#),
        "post /repos/ann/app/issues/1/comments" => (201, r#"{"html_url": "/ann/app/issues/1#c7"}"#),
        "get /repos/ann/app/issues/2" => {
            let _ = events.send("waiting".into());
            let _ = io::copy(&mut reader, &mut io::sink());
            return events.send("hung up".into()).map_err(io::Error::other);
        }
        _ => (404, ""),
    };
    let _ = events.send(format!("{status} {request}"));
    let headers = format!(
        "ETag: \"1\"\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    write!(stream, "HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}")
}
