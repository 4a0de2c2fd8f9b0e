mod name;
mod rust;

use std::fs;
use std::io::{self, ErrorKind, Write, stdout};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use name::Name;

const C_SOURCE: &str = include_str!("../../../../plugin-api/template-c/plugin.c");
const C_MAKEFILE: &str = include_str!("../../../../plugin-api/template-c/Makefile");
const C_HEADER: &str = include_str!("../../../../plugin-api/abi/include/bx_plugin.h");
const PYTHON_SOURCE: &str = include_str!("../../../../plugin-api/template-python/tool.py");

#[derive(clap::Args)]
pub struct Args {
    /// The name of the plugin and of its new folder: a-z, 0-9, _ and -
    name: String,

    /// The language to write it in
    #[arg(long, value_enum, ignore_case = true, default_value = "rust")]
    lang: Language,

    /// Refer to the Rust SDK there [default: copy it into the new folder]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    sdk: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    Rust,
    C,
    Python,
}

/// Each file's path in the new folder, and its text.
type Files = Vec<(String, String)>;

struct Starter {
    files: Files,
    /// The file that a server loads.
    product: String,
    /// Arguments for `bx-mcp call`.
    first_call: &'static str,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let name = Name::parse(&args.name)?;
    ensure!(
        args.sdk.is_none() || args.lang == Language::Rust,
        "only a Rust plugin has an SDK; leave out --sdk"
    );
    let Starter {
        files,
        product,
        first_call,
    } = Starter::new(&name, args.lang, args.sdk.as_deref())?;
    create(Path::new(name.as_str()), &files)?;
    writeln!(
        stdout(),
        "Created ./{name}, the source of {product}. Serve it, afresh on each save:\n\n    \
         bx-mcp plugin dev {name}\n\n\
         Then, in another terminal:\n\n    \
         bx-mcp call {first_call}"
    )?;
    Ok(ExitCode::SUCCESS)
}

impl Starter {
    fn new(name: &Name, language: Language, sdk: Option<&str>) -> Result<Self> {
        let library = format!("lib{}.so", name.identifier());
        let script = format!("{}.py", name.identifier());
        Ok(match language {
            Language::Rust => Self {
                files: rust::files(name, sdk)?,
                product: library,
                first_call: "hello name=Ann",
            },
            Language::C => Self {
                files: vec![
                    (".gitignore".into(), "*.so\n".into()),
                    (
                        "Makefile".into(),
                        C_MAKEFILE.replace("libtemplate.so", &library),
                    ),
                    ("bx_plugin.h".into(), C_HEADER.into()),
                    ("plugin.c".into(), C_SOURCE.into()),
                ],
                product: library,
                first_call: "unix_time",
            },
            Language::Python => Self {
                files: vec![
                    (".gitignore".into(), "__pycache__/\n".into()),
                    (script.clone(), PYTHON_SOURCE.into()),
                ],
                product: script,
                first_call: "count_words text='one two'",
            },
        })
    }
}

/// Makes the whole folder or none of it.
fn create(folder: &Path, files: &Files) -> Result<()> {
    let shown = folder.display();
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("./{shown} exists already; choose another name, or move it away")
        }
        outcome => outcome.with_context(|| format!("cannot create ./{shown}"))?,
    }
    let written = files.iter().try_for_each(|(path, text)| -> io::Result<()> {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    });
    if written.is_err() {
        let _ = fs::remove_dir_all(folder);
    }
    written.with_context(|| format!("cannot write the files of ./{shown}"))
}
