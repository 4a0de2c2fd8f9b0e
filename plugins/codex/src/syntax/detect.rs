//! Tells a file's language from its name and, where that does not settle it, from its text.

use std::path::Path;

use super::Language;

/// How much of a file is needed to read its `#!` line.
pub const SHEBANG_BYTES: u64 = 512;

/// Extensions that no script has. Such files are common, and opening each would slow a search.
const NON_SCRIPT_EXTENSIONS: &[&str] = &[
    "a", "adoc", "asm", "bz2", "css", "csv", "dts", "dtsi", "gif", "golden", "gz", "htm", "html",
    "ico", "ipynb", "jar", "jpeg", "jpg", "json", "lock", "log", "map", "md", "mod", "o", "out",
    "patch", "pdf", "pem", "png", "pyc", "rst", "s", "scss", "so", "sql", "sum", "svg", "tar",
    "toml", "ttf", "txt", "woff", "woff2", "xml", "yaml", "yml", "zip",
];

/// Common names that no script has. Letter case counts, since a script may be named `changelog`.
const NON_SCRIPT_NAMES: &[&str] = &[
    ".gitattributes",
    ".gitignore",
    "CHANGELOG",
    "COPYING",
    "Dockerfile",
    "Kbuild",
    "Kconfig",
    "LICENSE",
    "Makefile",
    "README",
];

impl Language {
    /// The language that the file's name alone implies.
    pub fn of(path: &Path) -> Option<Self> {
        match path.file_name()?.to_str() {
            Some("Gemfile" | "Rakefile" | "Vagrantfile") => return Some(Self::Ruby),
            Some(".bashrc" | ".bash_profile" | ".profile") => return Some(Self::Bash),
            _ => {}
        }
        Self::of_extension(&path.extension()?.to_str()?.to_ascii_lowercase())
    }

    fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "rs" => Self::Rust,
            "py" | "pyi" | "pyw" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "go" => Self::Go,
            "java" => Self::Java,
            "c" | "h" => Self::C,
            "cc" | "cpp" | "cxx" | "c++" | "hh" | "hpp" | "hxx" | "h++" | "ipp" | "tcc" => {
                Self::Cpp
            }
            "cs" | "csx" => Self::CSharp,
            "rb" | "rake" | "gemspec" => Self::Ruby,
            "php" | "phtml" => Self::Php,
            "sh" | "bash" => Self::Bash,
            _ => return None,
        })
    }

    /// The language that a caller names, in any letter case, or by an extension.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase();
        Self::of_extension(match name.trim_start_matches('.') {
            "rust" => "rs",
            "python" => "py",
            "javascript" => "js",
            "typescript" => "ts",
            "golang" => "go",
            "c#" | "csharp" | "c_sharp" => "cs",
            "ruby" => "rb",
            "shell" => "sh",
            extension => extension,
        })
    }

    /// Whether a file that [`Language::of`] does not know may be a script with a `#!` line.
    pub fn may_be_script(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        let extension = path.extension().unwrap_or_default();
        !NON_SCRIPT_NAMES.iter().any(|known| name == *known)
            && !(NON_SCRIPT_EXTENSIONS.iter()).any(|known| extension.eq_ignore_ascii_case(known))
    }

    /// The language of a file that holds `text`, which may be only its start.
    pub fn detect(path: &Path, text: &[u8]) -> Option<Self> {
        match Self::of(path) {
            Some(language) => Some(language.refine(path, text)),
            None => Self::of_shebang(text).filter(|_| Self::may_be_script(path)),
        }
    }

    /// C and C++ share the extension `.h`, so the text decides.
    pub fn refine(self, path: &Path, text: &[u8]) -> Self {
        let is_cpp = |line: &[u8]| {
            let line = line.trim_ascii();
            let opens = |word: &str| line.starts_with(word.as_bytes());
            let is_block = (opens("class ") || opens("namespace ")) && !line.contains(&b'=');
            (is_block && line.ends_with(b"{"))
                || [
                    "template <",
                    "template<",
                    "public:",
                    "using namespace ",
                    "std::",
                ]
                .into_iter()
                .any(opens)
                || (opens("#include <") && line.ends_with(b">") && !line.contains(&b'.'))
        };
        match self == Self::C && is_header(path) && text.split(|&byte| byte == b'\n').any(is_cpp) {
            true => Self::Cpp,
            false => self,
        }
    }

    /// How to parse a file in this language if the caller wants only the `chosen` one, or `None`
    /// to leave the file out. TypeScript includes TSX, and C++ includes each `.h` file.
    pub fn narrow(self, path: &Path, chosen: Option<Self>) -> Option<Self> {
        match (self, chosen) {
            (Self::C, Some(Self::Cpp)) if is_header(path) => chosen,
            (Self::Tsx, Some(Self::TypeScript)) | (_, None) => Some(self),
            _ => chosen.filter(|&chosen| chosen == self),
        }
    }

    fn of_shebang(text: &[u8]) -> Option<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let line = text.strip_prefix(b"#!")?.split(|&b| b == b'\n').next()?;
        // The interpreter may come after `env`, its options and variables, or a runner like `npx`.
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        words.find_map(|word| {
            let program = word.rsplit('/').next().filter(|_| !word.contains('='))?;
            let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            Some(match unversioned {
                "python" | "pypy" | "uv" => Self::Python,
                "node" | "nodejs" | "zx" => Self::JavaScript,
                "deno" | "bun" | "tsx" | "ts-node" => Self::TypeScript,
                "ruby" | "jruby" => Self::Ruby,
                "php" => Self::Php,
                "bash" | "sh" | "dash" | "ash" | "ksh" => Self::Bash,
                "cargo" | "rust-script" => Self::Rust,
                _ => return None,
            })
        })
    }
}

fn is_header(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("h"))
}
