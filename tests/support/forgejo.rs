//! Stands in for Forgejo, under the sub-path `/git`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::Sandbox;

pub struct Forgejo {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// By token.
    pub users: HashMap<String, User>,
    pub mood: Mood,
    /// As a newer Gitea does for a token that is limited to public things.
    pub hides_teams: bool,
    pub questions: usize,
    pub unanswered: Vec<TcpStream>,
}

#[derive(Clone, Copy, Default)]
pub enum Mood {
    #[default]
    Working,
    Silent,
    /// Answers only for the tokens that begin with `secret`.
    Selective,
    HangingUp,
    /// Gives this status, a page that repeats the token, and a redirect.
    Answering(u16),
}

pub struct User {
    id: u32,
    login: String,
    /// As `organisation/team`.
    teams: Vec<String>,
}

impl Forgejo {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forgejo = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
        };
        let state = forgejo.state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let head = BufReader::new(&socket).lines().map_while(Result::ok);
                let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
                state.lock().answer(&head, socket);
            }
        });
        forgejo
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn add_user(&self, token: &str, id: u32, login: &str, teams: &[&str]) {
        let teams = teams.iter().map(ToString::to_string).collect();
        self.state().users.insert(
            token.into(),
            User {
                id,
                login: login.into(),
                teams,
            },
        );
    }

    /// A server that asks this Forgejo, and logs all that it can.
    pub fn guard(&self, sandbox: &Sandbox) -> Command {
        let mut command = sandbox.http_command();
        command
            .env("MCP_AUTH_METHOD", "forgejo")
            .env(
                "MCP_FORGEJO_SERVER",
                format!("http://127.0.0.1:{}/git", self.port),
            )
            .env("MCP_LOG_LEVEL", "NOTSET");
        command
    }
}

impl State {
    fn answer(&mut self, head: &[String], mut socket: TcpStream) {
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
            return;
        };
        self.questions += 1;
        let token = head
            .iter()
            .find_map(|line| line.strip_prefix("authorization: token "))
            .unwrap_or_default();
        let page = (target.strip_prefix("/git/api/v1/user/"))
            .and_then(|it| it.split('&').next()?.split_once("?page="));
        let (status, body) = match (self.mood, self.users.get(token), page) {
            (Mood::Silent, ..) => return self.unanswered.push(socket),
            (Mood::Selective, ..) if !token.starts_with("secret") => {
                return self.unanswered.push(socket);
            }
            (Mood::HangingUp, ..) => return,
            (Mood::Answering(status), ..) => (status, json!(format!("<html>{token}</html>"))),
            (_, None, _) => (
                401,
                json!({"message": format!("access token does not exist [sha: {token}]")}),
            ),
            (_, _, Some(("teams", _))) if self.hides_teams => (403, Value::Null),
            (_, Some(user), Some(("teams", page))) => (200, user.teams_on(page.parse().unwrap())),
            (_, Some(_), Some(("orgs", _))) if token == "without-scope" => (403, Value::Null),
            (_, Some(user), Some(("orgs", page))) => {
                let teams = user.teams_on(page.parse().unwrap());
                let teams = teams.as_array().unwrap().iter();
                (200, teams.map(|it| it["organization"].clone()).collect())
            }
            (_, Some(user), _) if target == "/git/api/v1/user" => {
                (200, json!({"id": user.id, "login": user.login}))
            }
            _ => (404, Value::Null),
        };
        let body = body.to_string();
        let size = body.len();
        let _ = write!(
            socket,
            "HTTP/1.1 {status} X\r\nConnection: close\r\nLocation: /elsewhere\r\nContent-Length: {size}\r\n\r\n{body}"
        );
    }
}

impl User {
    /// One team to a page, as a server with a small limit has it.
    fn teams_on(&self, page: usize) -> Value {
        let team = self.teams.get(page - 1).and_then(|it| it.split_once('/'));
        team.iter().map(|(organization, name)| json!({"name": name, "organization": {"name": organization}})).collect()
    }
}
