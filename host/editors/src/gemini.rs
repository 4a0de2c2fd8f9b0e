//! How Gemini CLI treats variables, as of its version 0.61.
//!
//! It expands its settings from the environment that it starts in, and only then loads a `.env`
//! file. When it starts a server, it expands `env` and `headers` once more, from the variables that
//! the server may inherit. Those leave out whatever looks like a secret.

use std::path::{Path, PathBuf};

use regex::regex;

use crate::document::Node;
use crate::expand::Environment;

/// Finds the one `.env` file that is loaded: the nearest above the workspace, else the one at home.
pub fn env_file(workspace: &Path, home: &Path) -> Option<PathBuf> {
    let folders = workspace.ancestors().chain([home]);
    let mut files = folders.flat_map(|folder| [".gemini/.env", ".env"].map(|it| folder.join(it)));
    files.find(|file| file.exists())
}

/// Returns the variables that a server inherits. `settings` can allow and block more of them.
pub fn inherited(mut variables: Environment, settings: &Node) -> Environment {
    let security = settings.get("security");
    let rules = security.and_then(|it| it.get("environmentVariableRedaction"));
    let is_listed = |list: &str, name: &str| {
        let names = rules.and_then(|rules| rules.get(list)).map(Node::items);
        let mut names = names.into_iter().flatten().filter_map(Node::text);
        names.any(|listed| listed.eq_ignore_ascii_case(name))
    };
    let secret_name = regex!(
        "(?i)token|secret|passw(or)?d|key|auth|cred(s|ential)|private|cert|^(client_id|db_uri|database_url|connection_string|aws_default_region|azure_(client|tenant)_id|slack_webhook_url|twilio_account_sid|google_cloud_(project|account)|firebase_project_id)$"
    );
    let secret_value = regex!(
        r"(?i-u)-{5}begin (certificate|(rsa|openssh|ec|pgp) private key)-{5}|(https?|ftp|smtp)://[!-9;-~]+:[!-?A-~]+@|(gh[opsur]|github_pat)_\w{36}|aizasy[\w-]{33}|akia[a-z0-9]{16}|eyj[\w-]*\.[\w-]*\.|[sr]k_(live|test)_[a-z0-9]{24}|xox[abpr]-[a-z0-9-]"
    );
    variables.retain(|name, value| match name {
        _ if name.starts_with("GEMINI_CLI_") => true,
        _ if secret_value.is_match(value) => false,
        _ if name.starts_with("GIT_CONFIG_") || is_listed("allowed", name) => true,
        _ => !is_listed("blocked", name) && !secret_name.is_match(name),
    });
    variables.insert("GEMINI_CLI".to_owned(), "1".to_owned());
    variables
}

/// Whether this name is dropped from an entry's `env`, because it can make a program load other code.
pub fn drops_from_env(name: &str) -> bool {
    let names = regex!(
        "(?i)^(node_(options|cli_flags|path)|_force_node_options|electron_run_as_node|python(path|startup)|ruby(opt|lib)|perl5(opt|lib|db)|ld_(preload|audit|debug|profile|library_path)|dyld_(insert_libraries|force_flat_namespace|(fallback_)?(library|framework)_path)|(bash_)?env|(java_tool|_java)_options|classpath|dotnet_startup_hooks|coreclr_(profiler_path|enable_profiling))$"
    );
    names.is_match(name)
}
