//! Stands in for an OAuth provider, under the sub-path `/realm`. Whoever comes is signed in as Ann.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use parking_lot::{Mutex, MutexGuard};
use ring::digest::{SHA256, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

pub const AUDIENCE: &str = "https://mcp.example.test";

type Form = HashMap<String, String>;

pub struct Issuer {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    url: String,
    /// The numbers of the keys that it publishes. It signs with the first.
    pub keys: Vec<u8>,
    pub is_down: bool,
    /// Replaces fields of its metadata.
    pub metadata: Value,
    /// Replaces claims of the access tokens that it hands out.
    pub claims: Value,
    pub expires_in: u64,
    /// The path of each request.
    pub requests: Vec<String>,
    /// The client's id and secret in the last request for a token.
    pub client: String,
    /// The query of the last request for a code.
    pub authorization: Form,
    /// The one that is valid. To use another ends the sign-in.
    pub refresh_token: Option<String>,
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

fn key_pair(number: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[number; 32]).unwrap()
}

pub fn public_key(number: u8) -> Vec<u8> {
    key_pair(number).public_key().as_ref().to_vec()
}

pub fn sign(key: u8, header: &Value, claims: &Value) -> String {
    let message = [header, claims].map(|it| encode(it.to_string())).join(".");
    let signature = encode(key_pair(key).sign(message.as_bytes()));
    format!("{message}.{signature}")
}

/// A field that is `null` in `changes` is removed.
fn merged(mut object: Value, changes: &Value) -> Value {
    let fields = object.as_object_mut().unwrap();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.retain(|_, value| !value.is_null());
    object
}

impl Issuer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/realm", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            url: url.clone(),
            keys: vec![1],
            expires_in: 3600,
            ..State::default()
        }));
        let shared = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(&state, socket));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// How many requests it has had for a path with this ending.
    pub fn count(&self, ending: &str) -> usize {
        let state = self.state();
        state
            .requests
            .iter()
            .filter(|it| it.ends_with(ending))
            .count()
    }

    /// A token of Ann's, with `changes` to its claims.
    pub fn token(&self, changes: Value) -> String {
        self.state().token(&changes)
    }
}

fn serve(state: &Mutex<State>, mut socket: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(&socket);
    let head = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ").map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let target = head.first()?.split(' ').nth(1)?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&body));
    let mut form: Form = pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    if let Some(basic) = header("authorization: Basic ") {
        let client = String::from_utf8(STANDARD.decode(basic).unwrap()).unwrap();
        form.insert("client_id".into(), client);
    }
    let (status, body) = state.lock().answer(path, form);
    let body = body.to_string();
    let size = body.len();
    let head = "Connection: close\r\ncontent-type: application/json";
    write!(
        socket,
        "HTTP/1.1 {status} X\r\n{head}\r\ncontent-length: {size}\r\n\r\n{body}"
    )
    .ok()
}

impl State {
    pub fn claims_with(&self, changes: &Value) -> Value {
        let claims = json!({"iss": self.url, "aud": AUDIENCE, "sub": "u1", "exp": now() + 3600, "preferred_username": "ann"});
        merged(claims, changes)
    }

    fn token(&self, changes: &Value) -> String {
        let header = json!({"alg": "EdDSA", "kid": self.keys[0].to_string()});
        sign(self.keys[0], &header, &self.claims_with(changes))
    }

    fn answer(&mut self, path: &str, form: Form) -> (u16, Value) {
        self.requests.push(path.to_owned());
        let url = &self.url;
        let body = match path {
            _ if self.is_down => return (503, Value::Null),
            // Clients look here last.
            "/realm/.well-known/openid-configuration" => {
                let metadata = json!({
                    "issuer": url,
                    "jwks_uri": format!("{url}/jwks"),
                    "authorization_endpoint": format!("{url}/authorize"),
                    "token_endpoint": format!("{url}/token"),
                    "registration_endpoint": format!("{url}/register"),
                    "revocation_endpoint": format!("{url}/revoke"),
                    "code_challenge_methods_supported": ["S256"],
                    "authorization_response_iss_parameter_supported": true,
                });
                merged(metadata, &self.metadata)
            }
            "/realm/jwks" => {
                let jwk = |it: &u8| json!({"kty": "OKP", "crv": "Ed25519", "kid": it.to_string(), "x": encode(public_key(*it))});
                let others = [
                    json!({"kty": "new"}),
                    merged(jwk(&9), &json!({"use": "enc"})),
                ];
                json!({"keys": Vec::from_iter(others.into_iter().chain(self.keys.iter().map(jwk)))})
            }
            "/realm/register" => json!({"client_id": "registered", "redirect_uris": []}),
            // In place of a redirect, it answers with the URL that it would redirect to.
            "/realm/authorize" => {
                let answer = [
                    ("code", "the-code"),
                    ("state", &form["state"]),
                    ("iss", url),
                ];
                let answer = Url::parse_with_params(&form["redirect_uri"], answer).unwrap();
                self.authorization = form;
                json!(answer.as_str())
            }
            "/realm/token" => return self.grant(&form),
            "/realm/revoke" => json!(
                self.refresh_token
                    .take_if(|it| *it == form["token"])
                    .is_some()
            ),
            _ => return (404, Value::Null),
        };
        (200, body)
    }

    fn grant(&mut self, form: &Form) -> (u16, Value) {
        let asked = &self.authorization;
        let is_valid = match form.get("code_verifier") {
            Some(it) => encode(digest(&SHA256, it.as_bytes())) == asked["code_challenge"],
            None => self.refresh_token.take().as_ref() == Some(&form["refresh_token"]),
        };
        if !is_valid || form["resource"] != asked["resource"] {
            return (400, json!({"error": "invalid_grant"}));
        }
        let serial = self.requests.len();
        let claims = json!({"aud": asked["resource"], "scope": asked.get("scope"), "jti": serial});
        self.client = form["client_id"].clone();
        self.refresh_token = Some(format!("refresh-secret-{serial}"));
        let tokens = json!({
            "token_type": "Bearer",
            "access_token": self.token(&merged(claims, &self.claims)),
            "refresh_token": self.refresh_token,
            "expires_in": self.expires_in,
        });
        (200, tokens)
    }
}
