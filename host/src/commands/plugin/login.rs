//! `plugin login` and `plugin logout`.

use std::future::pending;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bx_client::oauth::{Logins, SignIn, SignInOptions};
use bx_supervisor::server;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::time::timeout;
use tracing::Level;
use url::Url;

use super::check;
use crate::commands::with_workers;
use crate::config::{self, Config, Flags, text_variable};

const PATIENCE: Duration = Duration::from_secs(10 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// The name of a plugin that has a `url`
    name: String,

    /// Only print the link, and open no browser
    #[arg(long)]
    no_browser: bool,

    /// A scope to ask for, besides those that the server names; may be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,

    /// A client that you have registered with the issuer. Its secret, if any, goes in MCP_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,

    /// The port in the redirect URI, http://127.0.0.1:PORT/callback [default: a free one]
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,

    /// Let the server name an issuer on a private network
    #[arg(long)]
    private_network: bool,

    /// A folder of plugins; may be repeated [env: MCP_PLUGIN_DIR]
    #[arg(long = "plugin-dir", value_name = "DIR")]
    plugin_dirs: Vec<PathBuf>,

    /// The settings file [default: $XDG_CONFIG_HOME/bx-mcp/bx-mcp.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// The plugin's name
    name: String,
}

pub fn run(args: Args) -> Result<()> {
    let config = Config::load(&Flags {
        plugin_dirs: args.plugin_dirs.clone(),
        config: args.config.clone(),
        ..check::any_type()
    })?;
    let name = &args.name;
    let signed_in = with_workers(&config, Level::WARN, async || sign_in(&args, &config).await);
    let can_be_renewed = signed_in.with_context(|| format!("cannot sign in to `{name}`"))?;
    writeln!(stdout(), "Signed in to `{name}`.")?;
    if !can_be_renewed {
        let warning = "warning: the issuer gave no refresh token, so you must sign in again when this token expires; --scope offline_access may get one";
        writeln!(stderr(), "{warning}")?;
    }
    Ok(())
}

async fn sign_in(args: &Args, config: &Config) -> Result<bool> {
    let credentials = server::credentials_of(&args.name, &config.supervisor).await?;
    let scopes = args.scopes.iter().flat_map(|it| it.split_whitespace());
    let options = SignInOptions {
        client_id: args.client_id.clone(),
        client_secret: text_variable("MCP_CLIENT_SECRET").filter(|_| args.client_id.is_some()),
        callback_port: args.callback_port,
        scopes: scopes.map(String::from).collect(),
        allows_private_network: args.private_network,
    };
    let sign_in = SignIn::begin(credentials, options).await?;
    writeln!(
        stdout(),
        "Sign in at this link:\n\n  {}\n\nA browser on another machine ends on a page that does not load. Paste that page's address here.",
        sign_in.url
    )?;
    if !args.no_browser && stdout().is_terminal() {
        open_in_browser(&sign_in.url);
    }
    let answer = async {
        tokio::select! {
            answer = sign_in.answer_from_browser() => Ok(answer?),
            answer = pasted_answer(&sign_in) => answer,
        }
    };
    let answer = timeout(PATIENCE, answer).await;
    let answer = answer.ok().context("no answer came in 10 minutes")??;
    Ok(sign_in.finish(&answer).await?)
}

/// The link has been printed, so a machine with no browser is not an error.
fn open_in_browser(url: &Url) {
    let mut command = Command::new(bx_os::URL_OPENER);
    command.arg(url.as_str()).stdin(Stdio::null());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || command.status());
}

async fn pasted_answer(sign_in: &SignIn) -> Result<Url> {
    let mut lines = BufReader::new(stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match Url::parse(&line) {
            Ok(url) if url != sign_in.url && sign_in.is_answered_by(&url) => return Ok(url),
            _ if line.trim().is_empty() => {}
            _ => writeln!(
                stderr(),
                "That is not the answer to this sign-in. Paste the whole address, which begins with http://127.0.0.1."
            )?,
        }
    }
    // With no input, the browser can still answer.
    pending().await
}

pub fn logout(LogoutArgs { name }: LogoutArgs) -> Result<()> {
    let logins = Logins::in_dir(&config::data_dir()?);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let revocations = (runtime.enable_all().build()?).block_on(logins.sign_out(&name))?;
    ensure!(!revocations.is_empty(), "`{name}` is not signed in");
    writeln!(stdout(), "Signed out of `{name}`.")?;
    for cause in revocations.into_iter().filter_map(Result::err) {
        writeln!(
            stderr(),
            "warning: its tokens are deleted here, but not revoked: {cause}"
        )?;
    }
    Ok(())
}
