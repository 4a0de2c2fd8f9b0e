//! What a verified access token says of its owner.

use bx_core::Identity;
use serde::Deserialize;
use serde_json::Value;

use crate::auth::{OAuthAllowed, fingerprint};

const MAX_NAME_CHARS: usize = 128;

/// Providers differ in the types of the optional claims, so none of those can make a token invalid.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub exp: Value,
    pub sub: Value,
    /// Set in a token that is bound to a key of its owner's.
    pub cnf: Value,
    scope: Value,
    scp: Value,
    preferred_username: Value,
    email: Value,
    email_verified: Value,
    groups: Value,
    roles: Value,
}

impl Claims {
    /// Only the issuer and the subject stay with one person. Names and addresses change hands.
    pub fn identity(&self, issuer: &str) -> Identity {
        let subject = self.sub.as_str().unwrap_or_default();
        let names = [self.preferred_username.as_str(), self.verified_email()];
        let name = names.into_iter().flatten().find(|it| !it.trim().is_empty());
        let name = name.unwrap_or(subject).chars();
        let name = name.filter(|it| !it.is_control()).take(MAX_NAME_CHARS);
        let hash = fingerprint(&format!("{issuer} {subject}"));
        Identity {
            id: format!("oauth:{hash:032x}"),
            name: name.collect(),
        }
    }

    pub fn has_scope(&self, wanted: &str) -> bool {
        let lists = strings(&self.scope).chain(strings(&self.scp));
        lists.flat_map(|it| it.split(' ')).any(|it| it == wanted)
    }

    pub fn is(&self, allowed: &OAuthAllowed) -> bool {
        let email = self.verified_email();
        match allowed {
            OAuthAllowed::Person(name) => {
                self.sub == *name || email.is_some_and(|it| it.eq_ignore_ascii_case(name))
            }
            OAuthAllowed::Domain(domain) => (email.and_then(|it| it.rsplit_once('@')))
                .is_some_and(|(_, own)| own.eq_ignore_ascii_case(domain)),
            OAuthAllowed::Group(group) => {
                (strings(&self.groups).chain(strings(&self.roles))).any(|it| it == group)
            }
        }
    }

    /// At many providers, anybody can type any address into their profile.
    fn verified_email(&self) -> Option<&str> {
        let is_verified = self.email_verified == true || self.email_verified == "true";
        self.email
            .as_str()
            .filter(|it| is_verified && it.contains('@'))
    }
}

/// The strings of a claim that is one string or a list.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    let list = claim.as_array().into_iter().flatten();
    list.chain([claim]).filter_map(Value::as_str)
}
