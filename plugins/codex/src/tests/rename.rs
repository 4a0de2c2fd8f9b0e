//! Renames with no language server. In the samples, `€` stands for a use that must be renamed,
//! `¿` for one that must be left and listed as unsure, and `exit` for one that must be left.

use serde_json::{Value, json};

use super::Project;

fn rename(symbol: &str) -> Value {
    json!({"operation": "rename", "symbol": symbol, "new_name": "leave"})
}

fn with(mut arguments: Value, more: Value) -> Value {
    arguments
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    arguments
}

fn project(files: &[(&str, &str)]) -> Project {
    let add = |project: Project, (path, code): &(&str, &str)| {
        project.with(path, code.replace(['€', '¿'], "exit"))
    };
    files.iter().fold(Project::new(), add)
}

/// The lines of the result under the heading that starts so.
fn section<'a>(result: &'a str, heading: &str) -> Vec<&'a str> {
    let rest = result
        .lines()
        .skip_while(|line| !line.starts_with(heading))
        .skip(1);
    rest.take_while(|line| {
        line.split(':')
            .nth(1)
            .is_some_and(|it| it.parse::<u32>().is_ok())
    })
    .collect()
}

#[track_caller]
fn check(arguments: Value, files: &[(&str, &str)]) -> String {
    let project = project(files);
    let result = project.ok("refactor_code", arguments);
    let unsure = section(&result, "NOT renamed, but");
    for (path, code) in files {
        let expected = code.replace('€', "leave").replace('¿', "exit");
        assert!(
            project.text(path) == expected,
            "{}\n{result}",
            project.text(path)
        );
        for (number, _) in (1..)
            .zip(code.lines())
            .filter(|(_, line)| line.contains('¿'))
        {
            let site = format!("{path}:{number}:");
            assert!(
                unsure.iter().any(|line| line.starts_with(&site)),
                "{site}\n{result}"
            );
        }
    }
    result
}

const CORE: &str = r#"import sys

class Context:
    def €(self, code=0):
        sys.exit(code)
    def close(self):
        self.€()
        def later(): self.€()
    stop = €

class Quiet(Context):
    def €(self):
        super().€()

class Door:
    def exit(self):
        self.exit()
        exit(1)
"#;

#[test]
fn python() {
    let user = r#"import os, sys as system
import app
from app.core import Context as Ctx, Door, Quiet
from decimal import Context

def run(ctx: Ctx, maybe: "Ctx | None", door: Door, number: Context, anything):
    print("中文", ctx.€(), maybe.€(), door.exit(), number.exit())
    anything.¿()
    made = Quiet()
    made.€(); Ctx.€(made); app.Context().€()
    system.exit(); os.path.exit()
    either = Quiet()
    either = Door()
    either.¿()
    [ctx.¿() for ctx in anything]
    return lambda ctx: ctx.¿()

def loop(things):
    ctx = Ctx()
    for ctx in things:
        ctx.¿()
    with Ctx() as other:
        other.¿()
"#;
    let files = [
        ("app/__init__.py", "from .core import Context\n"),
        ("app/core.py", CORE),
        ("user.py", user),
    ];
    let result = check(rename("Context.exit"), &files);
    assert!(
        section(&result, "Left, because").contains(&"app/core.py:5:13:sys.exit(code)"),
        "{result}"
    );
}

#[test]
fn a_declared_type_does_not_settle_a_variable_that_is_bound_again() {
    let start = "class Context:\n    def €(self): pass\ndef run(ctx: Context, z):\n";
    for body in [
        "for ctx in z:\n        ctx.¿()",
        "ctx = z()\n    ctx.¿()",
        "ctx, y = z\n    ctx.¿()",
        "if ctx := z:\n        ctx.¿()",
        "with z as ctx:\n        ctx.¿()",
        "with z as (y, ctx):\n        ctx.¿()",
        "try: pass\n    except z as ctx:\n        ctx.¿()",
        "match z:\n        case [ctx]:\n            ctx.¿()",
        "if not ctx:\n        ctx = Context()\n    ctx.€()",
        "assert ctx\n    yield ctx\n    z = ctx if z else {ctx}\n    ctx.€()",
    ] {
        let code = format!("{start}    {body}\n");
        check(rename("Context.exit"), &[("a.py", &code)]);
    }
    let code = "<?php\nclass Context { function €() {} }\nfunction run(Context $c) {\n  $c = other();\n  $c->¿();\n}\n";
    check(rename("Context::exit"), &[("a.php", code)]);
}

#[test]
fn a_python_attribute_is_defined_by_assignment() {
    let code = "class A:\n    def __init__(self, exit):\n        self.€ = exit\n    def get(self): return self.€\n\
                class B:\n    def __init__(self): self.exit = 1\nA(¿=1).€\n";
    check(rename("A.exit"), &[("a.py", code)]);
}

#[test]
fn typescript() {
    let core = "export class Context {\n  €(): void { process.exit(1); }\n  close() {\n    [1].map(() => this.€());\n    \
                [1].map(function () { this.¿(); });\n  }\n}\nexport class Door { exit() { this.exit(); } }\n";
    let user = r#"import { Context, Door as Gate } from "./core.js";
import * as core from "./core";
class App extends Context {
  private inner: Context;
  €() { super.€(); this.inner.€(); }
}
function run(ctx: Context, gate: Gate, many: Context[], any) {
  ctx?.€(); gate.exit(); new core.Context().€();
  any.¿();
  { const ctx = new Gate(); ctx.exit(); }
  many.forEach(ctx => ctx.¿());
  for (const ctx of any) ctx.¿();
  return { ¿: 1 };
}
"#;
    check(
        rename("Context.exit"),
        &[("src/core.ts", core), ("src/user.ts", user)],
    );
}

#[test]
fn rust() {
    let core = "pub struct Context;\nimpl Context {\n    pub fn €(&self) { std::process::exit(1) }\n    \
                fn close(&self) { self.€(); Self::€(self); assert!(self.€()); }\n}\n\
                pub struct Door;\nimpl Door { fn exit(&self) { self.exit() } }\n";
    let user = "use crate::core::{Context, Door};\nuse std::process;\n\
                fn run<'a>(ctx: &'a mut Context, door: Box<Door>) {\n    ctx.€(); door.exit(); process::exit(1);\n    \
                let made = Context::new();\n    made.€(); Context::€(&made);\n    let ctx = ctx.parent();\n    ctx.¿();\n    \
                if let Some(made) = other() { made.¿() }\n}\n";
    check(
        rename("Context::exit"),
        &[("src/core.rs", core), ("src/user.rs", user)],
    );

    let code = "trait Stop { fn €(&self); }\nstruct A;\nimpl Stop for A { fn €(&self) {} }\nstruct B;\n\
                impl B { fn ¿(&self) {} }\nfn f(a: A, s: &dyn Stop) { a.€(); s.€(); }\n";
    check(rename("Stop::exit"), &[("a.rs", code)]);
}

#[test]
fn go() {
    let core = "package core\nimport \"os\"\ntype Context struct{}\ntype Door struct{}\n\
                func (c *Context) €() { os.exit(1); c.€() }\nfunc (c Door) exit() { c.exit() }\n";
    let user = "package main\nimport \"example.com/app/core\"\nfunc run(c *core.Context, d core.Door) {\n\tc.€()\n\td.exit()\n\t\
                made := &core.Context{}\n\tmade.€()\n\tfor _, c := range all() {\n\t\tc.¿()\n\t}\n}\n";
    check(
        rename("Context.exit"),
        &[
            ("go.mod", "module example.com/app\n"),
            ("core/a.go", core),
            ("main.go", user),
        ],
    );
}

#[test]
fn java() {
    let code = "class Context {\n  void €() { System.exit(1); }\n  void close() { €(); this.€(); }\n}\n\
                class Door extends Other {\n  Context inner;\n  void exit() { exit(); inner.€(); }\n  \
                void run(Context c, Door d) {\n    c.€(); d.exit(); new Context().€();\n    find().¿();\n    \
                Runnable r = c::€;\n  }\n}\n";
    check(rename("Context.exit"), &[("Context.java", code)]);
}

#[test]
fn c() {
    let code = "struct context { int €; };\nstruct door { int exit; };\n#define STOP(c) c->¿\n\
                int run(struct context *c, struct door d) {\n  exit(c->€ + d.exit);\n  return find()->¿;\n}\n";
    check(rename("context.exit"), &[("a.c", code)]);
}

#[test]
fn a_function_is_followed_through_imports() {
    let user = "import sys\nfrom app import util\nfrom app.util import €\nfrom .log import logger\n\
                €(); util.€(); sys.exit()\nlogger.¿()\ndef f(exit): return exit\n";
    let files = [
        ("app/__init__.py", ""),
        ("app/util.py", "def €(): pass\n€()\n"),
        ("app/user.py", user),
        ("app/other.py", "from sys import exit\nexit()\n"),
        ("app/own.py", "def exit(): pass\nexit()\n"),
    ];
    check(rename("util.exit"), &files);
}

#[test]
fn a_bare_name_leaves_what_is_not_the_projects() {
    let python = "import sys, subprocess\ndef €(): sys.exit()\n€()\nsubprocess.run(exit=1)\nlambda thing: thing.¿()\n";
    check(
        rename("exit"),
        &[
            ("a.py", python),
            ("b.py", "from os import exit\nexit()\n"),
            ("c.py", "exit()\n"),
        ],
    );
    check(
        rename("exit"),
        &[
            ("exit.py", "def €(): pass\n"),
            ("b.py", "from exit import €\n"),
        ],
    );
    let script = "export function €() { process.exit(1); }\n";
    check(
        rename("exit"),
        &[
            ("process.js", script),
            ("b.js", "import { exit } from 'process';\nexit();\n"),
            ("c.js", "const { exit } = process;\nexit();\n"),
        ],
    );
    check(
        rename("exit"),
        &[("process.rs", "fn €() { std::process::exit(1); €() }\n")],
    );
    check(
        rename("exit"),
        &[(
            "a.c",
            "struct a { int €; };\nvoid f(struct a *a) { exit(a->€); }\n",
        )],
    );
}

#[test]
fn a_bare_method_is_renamed_on_unknown_values_unless_the_name_is_shared() {
    let code = "class A:\n    def €(self): pass\ndef f(thing): thing.€()\n";
    let result = check(rename("exit"), &[("a.py", code)]);
    assert_eq!(
        section(&result, "Of those"),
        ["a.py:3:21:def f(thing): thing.leave()"]
    );
    let code = "import sys\nclass A:\n    def €(self): sys.exit()\ndef f(thing): thing.¿()\n";
    check(rename("exit"), &[("a.py", code)]);
}

#[test]
fn a_narrowed_rename_names_the_uses_that_it_left() {
    let files = [
        ("lib/a.py", "def €(): pass\n"),
        ("b.py", "from lib.a import exit\nexit()\n"),
        ("c.py", "def exit(): pass\n"),
    ];
    for symbol in ["exit", "a.exit"] {
        let result = check(with(rename(symbol), json!({"path": "lib"})), &files);
        let outside = section(&result, "NOT renamed, because they are outside `lib`");
        assert_eq!(
            outside,
            ["b.py:1:19:from lib.a import exit", "b.py:2:1:exit()"]
        );
    }
}

#[test]
fn the_listed_sites_can_be_passed_back() {
    let code =
        "class A:\r\n    def exit(self, 甲, 乙):\r\n        self.exit(); 甲.exit(); 乙.exit()\r\n";
    let project = Project::new().with("a.py", format!("\u{feff}{code}"));
    let result = project.ok("refactor_code", rename("A.exit"));
    let unsure = section(&result, "NOT renamed, but");
    let choose = |sites: Value| with(rename("A.exit"), json!({"sites": sites}));
    for (site, problem) in [
        ("a.py:3", "is at 3:25, 3:35; pass the line and column"),
        ("a.py:1", "is not on that line"),
        ("a.py", "has no line"),
        ("b.py:1", "not a source file"),
    ] {
        project.refuses("refactor_code", choose(json!([unsure[0], site])), problem);
    }
    project.ok("refactor_code", choose(json!([unsure[1]])));
    let expected = "\u{feff}class A:\r\n    def leave(self, 甲, 乙):\r\n        self.leave(); 甲.exit(); 乙.leave()\r\n";
    assert_eq!(project.text("a.py"), expected);
}

#[test]
fn a_large_group_of_unsure_uses_hides_no_other_and_is_chosen_by_its_name() {
    let class = "class A:\n    def exit(self): pass\nclass B:\n    def exit(self): pass\n";
    let uses = format!(
        "from a import B\ndef f(runner, ctx):\n{}    ctx.exit()\n    ctx.exit()\ndef g(ctx: B): ctx.exit()\n",
        "    runner.exit(with_some, long_arguments)\n".repeat(300)
    );
    let project = Project::new().with("a.py", class).with("b.py", &uses);
    let result = project.ok("refactor_code", rename("A.exit"));
    let groups = "\n`ctx.exit`, 2 uses:\nb.py:303:9:ctx.exit()\nb.py:304:9:ctx.exit()\n`runner.exit`, 300 uses:\nb.py:3:12:";
    assert!(
        result.contains(groups) && result.len() < 8 << 10,
        "{result}"
    );

    let choose = |group| with(rename("A.exit"), json!({"sites": [group]}));
    project.refuses(
        "refactor_code",
        choose("other.exit"),
        "no use of unknown type",
    );
    project.ok("refactor_code", choose("ctx.exit"));
    assert_eq!(
        project.text("b.py"),
        uses.replacen("ctx.exit", "ctx.leave", 2)
    );
}

#[test]
fn a_line_picks_one_symbol_for_the_whole_work_dir() {
    let class = "class A:\n    def €(self): pass\n";
    let other = class.replace('€', "exit");
    let files = [
        ("a.py", class),
        ("b.py", other.as_str()),
        ("c.py", "from a import A\nA().€()\n"),
    ];
    project(&files).refuses(
        "refactor_code",
        rename("A.exit"),
        "a.py:2 A.exit\nb.py:2 A.exit",
    );
    project(&files).refuses(
        "refactor_code",
        rename("B.exit"),
        "no definition of `B.exit`",
    );
    for path in ["a.py", "c.py"] {
        check(
            with(rename("exit"), json!({"path": path, "line": 2})),
            &files,
        );
    }
    let code = "def f():\n    € = 1\n    return €\ndef g(exit): return exit\n";
    check(
        with(rename("exit"), json!({"path": "a.py", "line": 3})),
        &[("a.py", code)],
    );
}

#[test]
fn renaming_an_override_names_its_base() {
    let code = "class A:\n    def ¿(self): pass\nclass B(A):\n    def €(self): pass\n";
    let result = check(rename("B.exit"), &[("a.py", code)]);
    assert!(result.contains("It overrides a.py:2 A.exit"), "{result}");
}

#[test]
fn cpp() {
    let header = "class Context {\n public:\n  void €();\n  void close() { €(); }\n};\nstruct Door { void exit(); };\n";
    let code = "void Context::€() { std::exit(1); this->€(); }\nvoid Door::exit() { exit(); }\n\
                void run(const Context &c, std::unique_ptr<Context> p, Door *d) {\n  c.€(); p->€(); d->exit();\n  \
                auto made = new Context();\n  made->€();\n  find()->¿();\n}\n";
    check(
        rename("Context::exit"),
        &[("a.hpp", header), ("a.cpp", code)],
    );
}

#[test]
fn c_sharp() {
    let code = "class Context {\n  public void €() { Environment.exit(1); }\n  void Close() { €(); this.€(); }\n}\n\
                class Door {\n  void exit() { exit(); }\n  void Run(Context c, Door d) {\n    c.€(); d.exit();\n    \
                var made = new Context();\n    made.€();\n    Find().¿();\n  }\n}\n";
    check(rename("Context.exit"), &[("a.cs", code)]);
}

#[test]
fn ruby() {
    let code = "class Context\n  def €\n    Process.exit(1)\n  end\n  def close\n    €\n    self.€\n  end\nend\n\
                class Door\n  def exit; end\nend\ndef run(thing)\n  made = Context.new\n  made.€\n  Door.new.exit\n  thing.¿\nend\n";
    check(rename("Context.exit"), &[("a.rb", code)]);
}

#[test]
fn php() {
    let code = "<?php\nclass Context {\n  function €() { $this->€(); self::€(); }\n}\nclass Door { function exit() { $this->exit(); } }\n\
                function run(Context $c, Door $d, $thing) {\n  $c->€(); $d->exit();\n  $made = new Context();\n  $made->€();\n  $thing->¿();\n}\n";
    check(rename("Context::exit"), &[("a.php", code)]);
}

#[test]
fn bash() {
    let code = "#!/bin/bash\n€() { :; }\n€\n";
    check(
        rename("deploy.exit"),
        &[("deploy", code), ("other.sh", "exit() { :; }\nexit\n")],
    );
}

#[test]
fn a_file_whose_strings_cannot_be_told_from_code_is_refused() {
    let project = project(&[(
        "a.py",
        "def exit(): pass\n<<<<<<< ours\nexit()\n=======\n>>>>>>> theirs\n",
    )]);
    project.refuses(
        "refactor_code",
        rename("exit"),
        "cannot tell code from strings",
    );
}
