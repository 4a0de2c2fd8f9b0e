//! `<meta http-equiv="refresh">`, with which a static site redirects.

use htmd::node::Node;
use url::Url;

use super::markdown::is;

/// A page with more text than this has content of its own, besides "Redirecting to …".
const MAX_NOTICE_CHARS: usize = 500;
/// A longer delay is meant to let the page be read.
const MAX_DELAY_SECONDS: u64 = 10;

pub struct Refresh {
    pub url: Url,
    delay_seconds: u64,
}

impl Refresh {
    /// The page's refresh, if it leads away from `address`.
    pub fn find(root: &Node, address: &Url) -> Option<Self> {
        let meta = root.find(|node| {
            let name = is(node, &["meta"])
                .then(|| node.attr("http-equiv"))
                .flatten();
            name.is_some_and(|name| name.trim().eq_ignore_ascii_case("refresh"))
        })?;
        let content = meta.attr("content")?;
        let (delay_seconds, target) = parse(&content)?;
        let base = root.find(|node| is(node, &["base"]) && node.attr("href").is_some());
        let base = base.and_then(|base| address.join(&base.attr("href")?).ok());
        let mut url = base.as_ref().unwrap_or(address).join(target).ok()?;
        url.set_fragment(None);
        (url != *address).then_some(Self { url, delay_seconds })
    }

    /// Whether a page with this refresh and this `text` is no more than a redirect.
    pub fn is_redirect(&self, text: &str) -> bool {
        text.trim().is_empty()
            || self.delay_seconds <= MAX_DELAY_SECONDS && text.chars().count() <= MAX_NOTICE_CHARS
    }
}

/// Reads a value such as `0; URL='next.html'`, in the forms that the HTML standard allows.
fn parse(content: &str) -> Option<(u64, &str)> {
    let (delay, rest) = content.trim().split_once([';', ',', ' ', '\t', '\n'])?;
    if delay.is_empty() || !delay.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let whole = delay.split('.').next().filter(|whole| !whole.is_empty());
    let seconds = whole.map_or(0, |whole| whole.parse().unwrap_or(u64::MAX));
    let rest = rest
        .trim_start()
        .trim_start_matches([';', ','])
        .trim_start();
    let target = match rest.split_once('=') {
        Some((key, value)) if key.trim_end().eq_ignore_ascii_case("url") => value.trim_start(),
        _ => rest,
    };
    let target = match target.chars().next()? {
        quote @ ('\'' | '"') => target[1..].split(quote).next()?,
        _ => target,
    };
    Some((seconds, target))
}
