//! In each sample, every marker that says `yes` must be found, and no other.

use super::texts;

#[track_caller]
fn check(path: &str, samples: &[&str]) {
    for sample in samples {
        let expected = vec!["yes"; sample.matches("TODO yes").count()];
        assert_eq!(texts(path, sample), expected, "in {path}:\n{sample}");
        assert_eq!(
            texts(path, &sample.replace('\n', "\r\n")),
            expected,
            "with CRLF in {path}:\n{sample}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn c_family() {
    check("a.cpp", &[
        r#"s = "// TODO no \" /* TODO no */"; c = '"'; // TODO yes"#,
        "auto s = R\"x(\n)\" // TODO no\n)x\"; /* TODO yes **/",
        "#error don't // TODO yes\nint n = 1'000; // isn't TODO yes",
        "s = \"a\\\n// TODO no\"; /* /* */ TODO no",
        "/* never closed\n TODO yes",
    ]);
    check("a.go", &["s := `\\` // TODO yes\nt := `\n// TODO no\n`; r := '`' // TODO yes"]);
    check("a.java", &["s = \"\"\"\n \" // TODO no\n\"\"\"; /** TODO yes */"]);
    check("a.cs", &["s = @\"a\"\"\n// TODO no \\\"; // TODO yes", "s = \"\"\"\"\n\"\"\" // TODO no\n\"\"\"\"; // TODO yes"]);
    check("a.kt", &[r#"s = "${f("// TODO no")}" /* /* */ TODO yes */"#]);
    check("a.swift", &[r##"s = #"a"b // TODO no\"# + "\(f("// TODO no"))" // TODO yes"##]);
    check("a.dart", &[r"s = r'\' + '${f('// TODO no')}'; // TODO yes"]);
    check("a.zig", &["const s =\n  \\\\ // TODO no\n; // TODO yes"]);
}

#[test]
#[rustfmt::skip]
fn rust() {
    check("a.rs", &[
        "fn f<'a>(x: &'a str) /* TODO yes */ -> &'a str { 'outer: loop {} } // it's TODO yes",
        r#"let q = ['"', '\'', '\\', '\u{22}', '中', b'"']; // TODO yes"#,
        r###"let s = br##"a "# // TODO no "##; let t = r"\"; let r#type = 1; // TODO yes"###,
        "let s = \"a\n// TODO no\n\"; /* a /* b */ TODO yes */ TODO no",
    ]);
}

#[test]
#[rustfmt::skip]
fn javascript() {
    check("a.tsx", &[
        "s = `// TODO no\n${f({a: `/* TODO no */`}) /* TODO yes */} // TODO no`; // TODO yes",
        r#"r = /["'`/]\/* TODO no/g; // TODO yes"#,
        "if (/`/.test(s)) return /\\/\\/ TODO no/; // TODO yes\ns = `a`",
        "x = a / b; // TODO yes\ny = i++ / 2 /* TODO yes */\nz = (a)\n  / 2 // TODO yes",
        "x = /* first */ /`/; // TODO yes\ns = `a`",
        "<p>Don't {/* TODO yes */} or won't</p>; <a>https://x.test TODO no</a>; <br /> // TODO yes",
        "<p>'tis {/* TODO yes */}</p>\nswitch(x){case'// TODO no':return\"/* TODO no */\"}",
    ]);
}

#[test]
#[rustfmt::skip]
fn python() {
    check("a.py", &[
        "#!/bin/python\n\"\"\"TODO yes\"\"\"\ndef f(\n  a,\n):  # (\n    r'''Text.\n\n    TODO yes\n    '''",
        "def f():\n    'TODO yes'\nclass A(B): \"\"\"TODO yes\"\"\"",
        "s = \"\"\"\n# TODO no\n\"\"\"\nf(\n  \"\"\"TODO no\"\"\",\n  {'a':\n  'TODO no'})\nt = \\\n  'TODO no'",
        "s = '#' + \"\\\"# TODO no\"  # TODO yes",
    ]);
}

#[test]
#[rustfmt::skip]
fn shell() {
    check("a.sh", &[
        "echo $# TODO no ${#a} ${a#b} a#b \\# TODO no;# TODO yes",
        "cat <<EOF # TODO yes\ndon't # TODO no\nEOF\n# it's TODO yes",
        "f <<-'A B' <<\\C\n\t# TODO no\n\tA B\n# TODO no\nC\n# TODO yes",
        "echo $((1 << n)) <<< word\n# TODO yes\nword",
        r#"echo '\' $'\' # TODO no' "$(f " # TODO no")" don\'t # TODO yes"#,
    ]);
    check("a.ps1", &["$s = \"`\" # TODO no\\\" <# TODO yes #>\n@'\n' # TODO no\n'@ # TODO yes"]);
    check("a.bat", &["REM TODO yes\n:: TODO yes\necho premium TODO no"]);
}

#[test]
#[rustfmt::skip]
fn scripts() {
    check("a.rb", &[
        "s = \"#{h[\"# TODO no\"]}\" + %w[' # TODO no] + $' + ?# # TODO yes\nx = 'a'",
        "=begin\nTODO yes\n=end\ns = <<~SQL\n  # TODO no\nSQL\nlist << item if s =~ /# TODO no/ # TODO yes",
    ]);
    check("a.pl", &["$n = $#a; s/'/# TODO no/; qw(# TODO no); # it's TODO yes\n=head1 A\nTODO yes\n=cut\nTODO no"]);
    check("a.pm", &["$r = \\\"a\"; # TODO yes\n$s = \"b\";"]);
    check("a.php", &[
        "<p>don't # TODO no</p><?php #[A('TODO no')]\n$s = '?> // TODO no'; // TODO yes ?> // TODO no <!-- TODO yes -->",
        "<?php $s = <<<EOT\n  // TODO no\n  EOT; # TODO yes",
    ]);
    check("a.lua", &["s = [=[ ]] -- TODO no ]=] --[[\nTODO yes ]] t[a[1]] = '-- TODO no' -- TODO yes"]);
    check("a.ex", &["@doc \"\"\"\nTODO yes\n\"\"\"\ns = \"\"\"\nTODO no\n\"\"\"\nc = ?\" # TODO yes"]);
    check("a.clj", &["(defn f\n  \"TODO yes\"\n  [] (g \\\" \"; TODO no\")) ; TODO yes"]);
    check("a.hs", &["f x' = '\"' {- {- -} TODO yes -} \"-- TODO no\" -- TODO yes"]);
    check("a.sql", &[r"select 'it''s -- TODO no\' -- TODO yes"]);
}

#[test]
#[rustfmt::skip]
fn configuration() {
    check("a.yaml", &[
        "a: don't # it's TODO yes\nb: 'it''s # TODO no' # TODO yes\nc: [\"# TODO no\"]\nd: a#TODO no\ne: TODO no",
        "run: |\n  make # TODO yes",
    ]);
    check("a.toml", &["a = 'c:\\' # don't TODO yes\nb = '''\n# TODO no\n'''\nc = \"it's # TODO no\""]);
    check("a.json", &[r#"{"url": "http://a TODO no"} // TODO yes"#]);
    check("a.tf", &["a = \"${f(\"# TODO no\")}\" // TODO yes\nb = <<-EOT\n# TODO no\nEOT\n# TODO yes"]);
    check("CMakeLists.txt", &["#[[\nTODO yes ]] set(A \"# TODO no\") # TODO yes"]);
    for name in ["Makefile", "Makefile.am", "Dockerfile.dev", ".env.local"] {
        check(name, &["A = TODO no # TODO yes"]);
    }
}

#[test]
#[rustfmt::skip]
fn markup() {
    check("a.vue", &[
        "<p title=\"<!-- TODO no -->\">don't // TODO no</p><!-- it's TODO yes -->",
        "<script lang=\"ts\">\ns = '<!-- TODO no -->' // TODO yes</script> // TODO no",
        "<STYLE>a { b: url(http://a/TODO) } /* TODO yes */</STYLE> /* TODO no */",
    ]);
    check("a.svelte", &["{#if a} TODO no {/if}"]);
    check("a.html", &["{# TODO yes #} {{/* TODO yes */}} <%# TODO yes %>"]);
    check("a.astro", &["---\n// TODO yes\n---\n// TODO no"]);
    check("a.xml", &["<![CDATA[<!-- TODO no -->]]><!-- TODO yes -->"]);
}

#[test]
fn a_script_without_an_extension_is_known_by_its_interpreter() {
    check(
        "run",
        &["#!/usr/bin/env -S python3.12 -u\ns = 'TODO no' # TODO yes"],
    );
}

#[test]
fn prose_and_unknown_syntax_count_everywhere() {
    for name in ["a.md", "Makefile.md", "a.unknown", "NOTES"] {
        check(
            name,
            &["- TODO yes\n<!-- TODO yes --> Text\n(* TODO yes *)"],
        );
    }
}
