//! What a plugin may do, in the words of `[limits.NAME]` and of a manifest's `needs`.

use std::fmt;
use std::path::PathBuf;

use bx_os::sandbox::{Limit, Unenforced};
use bx_proxy::{AllowList, HostPattern};
use serde::Deserialize;
use serde_json::Value;

use crate::Settings;

/// What a plugin may do, as the user or its own manifest says. Without `sandbox`, an absent key
/// sets no limit.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Hash)]
pub struct Limits {
    #[serde(default)]
    pub sandbox: bool,
    pub reads: Option<Vec<Place>>,
    pub writes: Option<Vec<Place>>,
    pub network: Option<bool>,
    pub hosts: Option<Vec<HostPattern>>,
    pub env: Option<Vec<VariablePattern>>,
    pub memory: Option<MemorySize>,
}

impl Limits {
    pub const KEYS: [&str; 7] = [
        "sandbox", "reads", "writes", "network", "hosts", "env", "memory",
    ];

    /// Spells out what `sandbox` closes.
    pub(crate) fn spelled_out(mut self) -> Self {
        if self.sandbox {
            self.reads.get_or_insert_default();
            self.writes.get_or_insert_default();
            self.env.get_or_insert_default();
            // An empty list closes as much as `network = false`, and its proxy names what it refuses.
            if self.network != Some(true) && self.contradiction().is_none() {
                self.network = None;
                self.hosts.get_or_insert_default();
            }
        }
        self
    }

    pub(crate) fn names_work_dir(&self) -> bool {
        let mut places = self.reads.iter().chain(&self.writes).flatten();
        places.any(|place| place.as_str().starts_with("work_dir"))
    }

    pub(crate) fn contradiction(&self) -> Option<&'static str> {
        let has_hosts = self.hosts.as_ref().is_some_and(|it| !it.is_empty());
        (has_hosts && self.network == Some(false))
            .then_some("`network = false` closes every host, so remove either that or `hosts`")
    }

    /// The limits among these that this kernel cannot enforce.
    pub(crate) fn unenforceable(&self) -> Unenforced {
        let asked = [
            (Limit::Reads, self.reads.is_some()),
            (Limit::Writes, self.writes.is_some()),
            (Limit::Tcp, self.network == Some(false)),
            (Limit::Isolation, self.is_isolated()),
            (Limit::Env, self.env.is_some()),
            (Limit::Memory, self.memory.is_some()),
        ];
        let missing = asked.iter().filter(|it| it.1 && !it.0.is_enforceable());
        Unenforced(missing.map(|it| it.0).collect())
    }
}

/// An entry of `reads` or `writes`.
#[derive(Clone, Debug, PartialEq, Deserialize, Hash)]
#[serde(try_from = "String")]
pub enum Place {
    WorkDir,
    DataDir,
    /// It is absolute, or its first part is `~`, `work_dir` or `data_dir`.
    Path(String),
}

impl TryFrom<String> for Place {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.contains(['\0', '\n']) {
            return Err(format!("the path {text:?} holds a line break or a NUL"));
        }
        if text.contains('*') {
            return Err(format!(
                "{text:?} is a pattern; name a folder, which covers all that is in it"
            ));
        }
        match (text.trim_end_matches('/'), text.split('/').next()) {
            ("work_dir", _) => Ok(Self::WorkDir),
            ("data_dir", _) => Ok(Self::DataDir),
            (_, Some("" | "~" | "work_dir" | "data_dir")) if !text.is_empty() => {
                Ok(Self::Path(text))
            }
            _ => Err(format!(
                "{text:?} is not `work_dir`, `data_dir`, or a path that begins with `/`, `~/`, `work_dir/` or `data_dir/`"
            )),
        }
    }
}

impl Place {
    /// As the user writes it.
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::WorkDir => "work_dir",
            Self::DataDir => "data_dir",
            Self::Path(text) => text,
        }
    }

    /// It is `None` for a path in the home folder of a user who has none.
    pub(crate) fn path(&self, settings: &Settings, plugin: &str) -> Option<PathBuf> {
        let mut parts = self.as_str().split('/');
        let mut path = match parts.next()? {
            "work_dir" => settings.work_dir.clone(),
            "data_dir" => settings.data_dir_of(plugin),
            "~" => users_home()?,
            _ => "/".into(),
        };
        path.extend(parts.filter(|part| !part.is_empty()));
        Some(path)
    }
}

pub fn users_home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// An entry of `env`: the name of a variable, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Deserialize, Hash)]
#[serde(try_from = "String")]
pub struct VariablePattern(pub(crate) String);

impl TryFrom<String> for VariablePattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // The entry is not quoted, since what follows a `=` may be a secret.
        match text.is_empty() || text.contains(['=', '$', ' ', '\0']) {
            true => Err("`env` lists only the names of variables, such as \"LANG\" or \"LC_*\""),
            false => Ok(Self(text)),
        }
    }
}

impl VariablePattern {
    pub fn matches(&self, name: &str) -> bool {
        let Some((head, last)) = self.0.rsplit_once('*') else {
            return self.0 == name;
        };
        let mut parts = head.split('*');
        let rest = name.strip_prefix(parts.next().unwrap_or_default());
        let skip_past = |rest, part| Some(str::split_once(rest, part)?.1);
        let rest = rest.and_then(|rest| parts.try_fold(rest, skip_past));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

/// A number of bytes, which is written as `"512 MiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Hash)]
#[serde(try_from = "Value")]
pub struct MemorySize(pub(crate) u64);

impl TryFrom<Value> for MemorySize {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_lowercase);
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        // A single letter means what it does to Docker and systemd.
        let factor: u64 = match unit.trim() {
            "" | "b" => 1,
            "k" | "kib" => 1 << 10,
            "m" | "mib" => 1 << 20,
            "g" | "gib" => 1 << 30,
            "t" | "tib" => 1 << 40,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            _ => 0,
        };
        let bytes = (number.trim().parse::<f64>().unwrap_or(0.0) * factor as f64) as u64;
        (bytes >= 1_000_000).then_some(Self(bytes)).ok_or_else(|| {
            format!("{value} is not a size of at least 1 MB, such as \"512 MiB\" or \"2 GiB\"")
        })
    }
}

impl fmt::Display for MemorySize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [
            (1 << 30, "GiB"),
            (1_000_000_000, "GB"),
            (1 << 20, "MiB"),
            (1_000_000, "MB"),
        ];
        let exact = units
            .into_iter()
            .find(|(size, _)| self.0.is_multiple_of(*size));
        let (size, unit) = exact.unwrap_or((1 << 20, "MiB"));
        write!(formatter, "{} {unit}", self.0.div_ceil(size))
    }
}

impl Settings {
    /// The user's limits, which apply before any of the plugin's code runs.
    pub(crate) fn limits_of(&self, plugin: &str) -> Limits {
        let mut limits = self.limits.get(plugin).cloned().unwrap_or_default();
        limits = limits.spelled_out();
        if self.tool_filter.read_only {
            // What may be written may be read, and that part of the grant stays.
            let writes = limits.writes.replace(Vec::new()).unwrap_or_default();
            if let Some(reads) = &mut limits.reads {
                for place in writes {
                    if !reads.contains(&place) {
                        reads.push(place);
                    }
                }
            }
        }
        limits
    }

    /// The hosts at which a remote server may be. It is `None` if there is no limit.
    pub fn allow_list_of(&self, plugin: &str) -> Option<AllowList> {
        let limits = self.limits_of(plugin);
        let hosts = match limits.network {
            Some(false) => Vec::new(),
            _ => limits.hosts?,
        };
        Some(AllowList::new(plugin, Some(hosts), None))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sizes_are_read_in_the_usual_spellings() {
        for (value, bytes, shown) in [
            (json!("512 MiB"), 512 << 20, "512 MiB"),
            (json!("1.5gib"), 3 << 29, "1536 MiB"),
            (json!(" 2G "), 2 << 30, "2 GiB"),
            (json!("100 MB"), 100_000_000, "100 MB"),
            (json!(1 << 26), 1 << 26, "64 MiB"),
        ] {
            let size = MemorySize::try_from(value).unwrap();
            assert_eq!((size.0, &*size.to_string()), (bytes, shown));
        }
        for bad in [
            json!(512),
            json!("-1 GiB"),
            json!("inf"),
            json!("5 兆"),
            json!(""),
            json!([]),
        ] {
            assert!(MemorySize::try_from(bad).is_err());
        }
    }

    #[test]
    fn a_star_stands_for_any_text_in_a_name() {
        for (pattern, name, matches) in [
            ("LANG", "LANG", true),
            ("LANG", "LANGUAGE", false),
            ("LC_*", "LC_ALL", true),
            ("LC_*", "XLC_ALL", false),
            ("*_proxy", "https_proxy", true),
            ("A*B*C", "AxxBxC", true),
            ("A*B*B", "AB", false),
            ("*", "ANY", true),
        ] {
            assert_eq!(
                VariablePattern(pattern.into()).matches(name),
                matches,
                "{pattern} {name}"
            );
        }
    }

    #[test]
    fn a_place_never_depends_on_the_current_folder() {
        let place = |text: &str| Place::try_from(text.to_owned());
        assert_eq!(place("work_dir/"), Ok(Place::WorkDir));
        for good in [
            "/",
            "/tmp/out",
            "~",
            "~/笔记",
            "work_dir/build",
            "data_dir/x",
        ] {
            assert_eq!(place(good), Ok(Place::Path(good.into())));
        }
        for bad in [
            "", "workdir", "./out", "~bob/x", "$HOME/x", "/a/*.txt", "/a\nb",
        ] {
            assert!(place(bad).is_err(), "{bad}");
        }
    }
}
