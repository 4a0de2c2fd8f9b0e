//! `doctor`: shows what this machine can enforce, and what is wrong with the settings, the plugins
//! and editors' entries.

mod names;
mod plaintext;
mod plugins;
mod report;
mod settings;

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;

use crate::config::Flags;
use report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut report = Report::default();
    check_machine(&mut report);
    let config = settings::check(&args.flags, &mut report)?;
    report.begin("plugins");
    match config {
        Some(config) => plugins::check(&config, &mut report)?,
        None => report.warning(
            "they were not checked, since the settings cannot be used",
            "mend the settings, and run `bx-mcp doctor` again",
        ),
    }
    check_editors(&mut report);
    match args.json {
        true => writeln!(stdout(), "{:#}", report.to_json())?,
        false => write!(stdout(), "{report}")?,
    }
    Ok(ExitCode::from(u8::from(report.has_errors())))
}

fn check_machine(report: &mut Report) {
    report.begin("machine");
    let mut remedy = "use";
    if bx_os::is_portable() {
        report.ok("the portable back end is in use (see docs/platforms.md)");
        remedy = "run on Linux without BX_PORTABLE, and use";
    }
    let limits = bx_supervisor::kernel_support();
    let enforced = limits.iter().filter(|it| it.is_enforced);
    let enforced = Vec::from_iter(enforced.map(|it| it.limit));
    if !enforced.is_empty() {
        report.ok(format!("this kernel enforces {}", enforced.join(", ")));
    }
    for support in limits.iter().filter(|it| !it.is_enforced) {
        report.warning(
            format!("this kernel cannot enforce `{}`", support.limit),
            format!("to rely on it, {remedy} a kernel with {}", support.requires),
        );
    }
}

fn check_editors(report: &mut Report) {
    report.begin("editors");
    let files = match super::config::check_all() {
        Ok(files) => files,
        Err(error) => {
            let fix = "name each file to `bx-mcp config check`";
            return report.fault(&format!("{error:#}"), fix);
        }
    };
    if files.is_empty() {
        report.ok("no editor has MCP servers set up in this folder or the home folder");
    }
    for file in files {
        if file.errors.is_empty() && file.warnings.is_empty() {
            report.ok(format!("{} ({})", file.file, file.editor));
        }
        for finding in &file.errors {
            report.error(finding.to_string(), &finding.fix);
        }
        for finding in &file.warnings {
            report.warning(finding.to_string(), &finding.fix);
        }
    }
}
