//! Refreshes and revokes tokens. rmcp's refresh would first discover the issuer anew, and so let
//! the server decide whether a stored sign-in can be used.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::redirect::Policy;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::printable;
use super::store::{Login, Tokens};
use crate::{ClientError, RelayError, http_client_builder, is_loopback};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 1 << 20;
/// A token is renewed this many seconds before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN: u64 = 60;

impl Tokens {
    /// Reads a token response.
    pub fn of(reply: &Value) -> Result<Self, String> {
        let text = |name: &str| reply[name].as_str().filter(|it| !it.is_empty());
        let is_bearer = text("token_type").is_none_or(|it| it.eq_ignore_ascii_case("bearer"));
        let is_usable = |it: &&str| is_bearer && it.bytes().all(|byte| byte.is_ascii_graphic());
        let access = text("access_token").filter(is_usable);
        let life = (reply["expires_in"].as_u64()).or_else(|| text("expires_in")?.parse().ok());
        Ok(Self {
            access: access.ok_or("the issuer sent no bearer token")?.to_owned(),
            refresh: text("refresh_token").map(String::from),
            renew_at: life.map(|it| now().saturating_add(it - RENEWAL_MARGIN.min(it / 2))),
        })
    }

    pub fn are_due(&self) -> bool {
        self.refresh.is_some() && self.renew_at.is_some_and(|it| it <= now())
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |it| it.as_secs())
}

/// `None` if the issuer says that the sign-in is over.
pub async fn refresh(login: &Login, token: &str) -> Result<Option<Tokens>, String> {
    let form = [
        ("grant_type", "refresh_token"),
        ("refresh_token", token),
        ("resource", &login.resource),
    ];
    let (status, reply) = post(login, &login.token_endpoint, &form).await?;
    match reply["error"].as_str() {
        None if status.is_success() => {
            let mut tokens = Tokens::of(&reply)?;
            // An issuer that does not rotate refresh tokens sends none.
            tokens.refresh.get_or_insert_with(|| token.to_owned());
            Ok(Some(tokens))
        }
        Some("invalid_grant" | "invalid_client" | "unauthorized_client") => Ok(None),
        Some(code) => Err(format!("the issuer answered {status}, {}", printable(code))),
        None => Err(format!("the issuer answered {status}")),
    }
}

pub async fn revoke(login: &Login) -> Result<(), String> {
    let endpoint = login.revocation_endpoint.as_ref();
    let endpoint = endpoint.ok_or("the issuer offers no way to do that")?;
    let Tokens {
        access, refresh, ..
    } = &login.tokens;
    let form = [("token", refresh.as_ref().unwrap_or(access).as_str())];
    match post(login, endpoint, &form).await?.0 {
        status if status.is_success() => Ok(()),
        status => Err(format!("the issuer answered {status}")),
    }
}

async fn post(
    login: &Login,
    endpoint: &str,
    form: &[(&str, &str)],
) -> Result<(StatusCode, Value), String> {
    let failed = |error: reqwest::Error| RelayError::from(ClientError::from(error)).cause;
    let url = Url::parse(endpoint).map_err(|error| error.to_string())?;
    let mut builder = http_client_builder().redirect(Policy::none());
    if is_loopback(&url) {
        builder = builder.no_proxy();
    }
    let mut request = builder.timeout(TIMEOUT).build().map_err(failed)?.post(url);
    let (client, mut form) = (&login.client, form.to_vec());
    match client.secret.as_deref() {
        Some(secret) if !client.secret_in_body => {
            let encode =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encode(&client.id), Some(encode(secret)));
        }
        secret => {
            form.push(("client_id", &client.id));
            form.extend(secret.map(|it| ("client_secret", it)));
        }
    }
    let body = (form_urlencoded::Serializer::new(String::new()).extend_pairs(form)).finish();
    let request = (request.header(ACCEPT, "application/json"))
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let mut reply = request.body(body).send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY {
            return Err("the issuer's reply is over 1 MiB".into());
        }
    }
    Ok((
        reply.status(),
        serde_json::from_slice(&body).unwrap_or_default(),
    ))
}
