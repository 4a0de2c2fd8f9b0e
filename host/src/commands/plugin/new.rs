use std::process::ExitCode;

use anyhow::{Result, ensure};
use bx_authoring::new::{self, PluginName};

use crate::bundled;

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

pub fn run(args: Args) -> Result<ExitCode> {
    let name = PluginName::parse(&args.name, &Vec::from_iter(bundled::sets()))?;
    let sdk = args.sdk.as_deref();
    ensure!(
        sdk.is_none() || args.lang == Language::Rust,
        "only a Rust plugin has an SDK; leave out --sdk"
    );
    let language = match args.lang {
        Language::Rust => new::Language::Rust { sdk },
        Language::C => new::Language::C,
        Language::Python => new::Language::Python,
    };
    new::create(&name, language, &bundled::sdk_sources()?)?;
    Ok(ExitCode::SUCCESS)
}
