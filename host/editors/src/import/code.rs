//! Tells from a command line whether the folder that a server is used in decides which code runs.
//!
//! A plugin serves every project. One that takes its code from there would run the files of any
//! repository that the user opens.

use std::path::Path;

use regex::regex;

/// These read the project in the current folder. Even `npx` prefers its `node_modules`, and obeys its `.npmrc`.
const PROJECT_RUNNERS: &str = "bun bundle bunx cargo composer deno docker-compose dotnet go gradle \
    hatch just make mise mix mvn nix npm npx pdm pipenv pixi pnpm pnpx poetry rye task uv yarn";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodeSource {
    /// Nothing in the command ties its code to a project.
    Fixed,
    /// The folder that the server starts in, so a `cwd` fixes it.
    CurrentFolder,
    /// A path below `${workspaceFolder}`, whatever the `cwd`.
    WorkDir,
}

impl CodeSource {
    /// `words` are the command and its arguments, as a plugin's file has them.
    pub fn of(words: &[String]) -> Self {
        // A word may be a shell's command line, or a flag with its value.
        let parts = words.iter().flat_map(|word| {
            let is_path = word.starts_with(['/', '~', '$']);
            let parts = word.split(move |it| !is_path && " =;&\"'".contains(it));
            // Python's `-u` only turns off buffering.
            parts.filter(|part| !["", "-u"].contains(part))
        });
        let interpreter = regex!(r"^(python[\d.]*|node|tsx|ts-node|ruby|perl|php|java|(ba|z)?sh)$");
        let script = regex!(r"\.(py|[cm]?[jt]s|sh|rb|pl|php|jar|dll)$");
        let work_dir = regex!(r"^\$\{(workspaceFolder|(env:)?PWD)\b");
        let (mut source, mut has_runner, mut previous) = (Self::Fixed, false, None);
        for part in parts {
            let is_in_work_dir = work_dir.is_match(part);
            let is_code = match previous {
                None => part.contains('/'),
                Some("--from" | "--spec" | "--with") => is_in_work_dir || part.starts_with('.'),
                Some("--directory" | "--manifest-path" | "--prefix" | "--project" | "-C") => {
                    has_runner
                }
                // This takes in `python -m` and `node --import`, which search the current folder.
                Some(word) => interpreter.is_match(file_name(word)) || script.is_match(part),
            };
            if is_code && is_in_work_dir {
                return Self::WorkDir;
            }
            has_runner |= (PROJECT_RUNNERS.split_whitespace()).any(|it| it == file_name(part));
            if has_runner || is_code && !part.starts_with(['/', '~', '$']) {
                source = Self::CurrentFolder;
            }
            previous = Some(part);
        }
        source
    }
}

fn file_name(word: &str) -> &str {
    let name = Path::new(word).file_name().and_then(|it| it.to_str());
    name.unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::CodeSource::{self, CurrentFolder, Fixed, WorkDir};

    #[test]
    fn code_is_told_from_the_folder_that_a_server_works_on() {
        for (command, source) in [
            ("uvx|mcp-server-git|--repository|.", Fixed),
            ("uvx|--from|git+https://a.example/b|b|--project|.", Fixed),
            ("python3|-u|/my code/x.py|${workspaceFolder}", Fixed),
            ("~/bin/x|src", Fixed),
            ("/venv/bin/python3.12|-m|x", CurrentFolder),
            ("node|.", CurrentFolder),
            ("bin/x", CurrentFolder),
            ("x|--load=x.js", CurrentFolder),
            ("env|A=1|uv|run|x", CurrentFolder),
            ("sh|-c|exec npm run x", CurrentFolder),
            ("npx|-y|x|${workspaceFolder}", CurrentFolder),
            ("uvx|--from|.|x", CurrentFolder),
            ("${workspaceFolder}/.venv/bin/x", WorkDir),
            ("python3|${env:PWD}/x", WorkDir),
            ("uv|--directory=${workspaceFolder}|run|x", WorkDir),
        ] {
            let words = Vec::from_iter(command.split('|').map(str::to_owned));
            assert_eq!(CodeSource::of(&words), source, "{command}");
        }
    }
}
