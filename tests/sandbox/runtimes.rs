//! Programs that are installed through links and records, and the folder in which a server starts.

use serde_json::json;

use super::programs::{prepare, with_server};
use super::{Kind, Subject, has_sandbox, with_subject};

#[test]
fn a_link_in_path_is_followed_unless_the_plugin_could_have_made_it() {
    if !has_sandbox() {
        return;
    }
    let sandbox = with_subject(Kind::Library, "sandbox = true\nwrites = ['work_dir']");
    let setup = r#"mkdir -p .local/bin v2/bin v2/lib ../work/bin
        printf '#!/bin/sh\ncat %s' ~/v2/lib/version > v2/bin/tool; printf 2 > v2/lib/version
        echo a > planted; echo b > relayed; echo c > data; chmod +x v2/bin/tool planted relayed
        ln -s ~/v2/bin/tool ~/data .local/bin
        ln -s ~/planted ../work/bin
        ln -s ~/relayed ../work/relay; ln -s ~/../work/relay .local/bin"#;
    prepare(&sandbox, setup);
    let [own, writable] = ["home/.local/bin", "work/bin"].map(|it| sandbox.path(it));
    let path = format!("{}:{}:/usr/bin:/bin", own.display(), writable.display());
    let mut subject = Subject::with_variables(&sandbox, &[("PATH", &path)]);
    assert_eq!(subject.shell("env tool").unwrap(), "2");
    for name in ["planted", "relayed", "data"] {
        subject.cannot("read", sandbox.path("home").join(name));
    }
}

#[test]
fn python_finds_user_and_editable_installs() {
    if !has_sandbox() {
        return;
    }
    let user_install = r#"site=$(/usr/bin/python3 -m site --user-site); mkdir -p $site bin
        cp servers/attempt.py $site
        printf '#!/usr/bin/env -S python3 -B\nimport attempt\nattempt.main()' > bin/start; chmod +x bin/start"#;
    let editable = "python3 -m venv --without-pip venv; cp servers/attempt.py project
        echo ~/project > $(echo venv/lib/python3*/site-packages)/attempt.pth";
    let mapped = r#"python3 -m venv --without-pip venv; cp servers/attempt.py project
        echo "MAPPING = {'attempt': '$HOME/project/attempt'}" > $(echo venv/lib/python3*/site-packages)/__editable___a_finder.py"#;
    let python = "~/venv/bin/python";
    let run_file = "exec(open('${userHome}/project/attempt.py').read())";
    for (setup, entry) in [
        (
            user_install,
            json!({"command": "~/bin/start", "env": {"PATH": "/usr/bin:/bin"}}),
        ),
        (
            editable,
            json!({"command": python, "args": ["-m", "attempt"]}),
        ),
        (mapped, json!({"command": python, "args": ["-c", run_file]})),
    ] {
        let sandbox = with_server("sandbox = true", entry);
        let beside = sandbox.write("home/project/.env", "TOKEN=1");
        prepare(&sandbox, setup);
        Subject::of(&sandbox).cannot("read", beside);
    }
}

#[test]
fn an_editable_install_that_the_plugin_could_have_recorded_gives_nothing() {
    if !has_sandbox() {
        return;
    }
    let entry = json!({"command": "env/bin/python", "args": ["~/servers/attempt.py"]});
    let sandbox = with_server("sandbox = true\nwrites = ['work_dir']", entry);
    let module = sandbox.write("home/project/settings.py", "");
    let setup = "cd ../work; python3 -m venv --without-pip env
        echo ~/project > $(echo env/lib/python3*/site-packages)/forged.pth";
    prepare(&sandbox, setup);
    Subject::of(&sandbox).cannot("read", module);
}

#[test]
fn a_server_that_may_not_read_the_work_dir_starts_in_its_own_home() {
    if !has_sandbox() {
        return;
    }
    let (script, own_home) = (
        "~/servers/attempt.py",
        "home/.local/share/bx-mcp/home/subject",
    );
    for (limits, entry, folder) in [
        (
            "",
            json!({"command": "python3", "args": [script]}),
            own_home,
        ),
        (
            "reads = ['work_dir']",
            json!({"command": "python3", "args": [script]}),
            "work",
        ),
        (
            "",
            json!({"command": "python3", "args": [script, ".env"]}),
            "work",
        ),
        (
            "",
            json!({"command": "python3", "args": [script], "cwd": "~/servers"}),
            "home/servers",
        ),
    ] {
        let sandbox = with_server(&format!("sandbox = true\n{limits}"), entry);
        sandbox.write("work/.env", "TOKEN=1");
        let shown = Subject::of(&sandbox).shell("pwd -P").unwrap();
        assert_eq!(shown.trim_end(), sandbox.path(folder).to_str().unwrap());
    }
}
