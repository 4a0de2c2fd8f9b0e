//! `plugin dev` places a Python plugin whole, and apart from others.

use std::fs;

use serde_json::json;

use super::tool_file;
use crate::support::{Sandbox, eventually};

#[test]
fn two_plugins_keep_their_own_helpers_packages_and_data() {
    let sandbox = Sandbox::new();
    let body = "return reply(req_id, helper.TEXT + inner.TEXT + pathlib.Path(__file__).with_name('data').joinpath('a.txt').read_text())";
    let place = |name: &str| sandbox.run(&["plugin", "dev", name, "--once"]).success();
    for name in ["one", "two"] {
        let source = tool_file(
            name,
            "import helper, pathlib\nfrom parts import inner",
            body,
        );
        for (file, text) in [
            (&*format!("{name}.py"), &*source),
            ("helper.py", &format!("TEXT = '{name} helper, '")),
            ("parts/inner.py", &format!("TEXT = '{name} package, '")),
            ("data/a.txt", "数据"),
            (&format!("test_{name}.py"), ""),
            (".gitignore", "helper.py"),
        ] {
            sandbox.write(format!("work/{name}/{file}"), text);
        }
        place(name);
    }
    let mut client = sandbox.serve(&["--type", "test"]);
    for name in ["one", "two"] {
        assert_eq!(
            client.call(name, json!({})).text(),
            format!("{name} helper, {name} package, 数据")
        );
    }

    let versions = || {
        Vec::from_iter(
            fs::read_dir(sandbox.path("plugins/.versions/one"))
                .unwrap()
                .map(|it| it.unwrap().path()),
        )
    };
    let first = versions();
    assert!(first[0].join("one.py").exists() && !first[0].join("test_one.py").exists());
    place("one");
    assert_eq!(versions(), first);
    sandbox.write("work/one/parts/inner.py", "TEXT = 'changed '");
    place("one");
    eventually("the changed package serves", || {
        client.call("one", json!({})).text() == "one helper, changed 数据"
    });
}
