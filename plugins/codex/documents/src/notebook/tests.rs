use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::{CellType, Notebook};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==\n";

fn code(id: &str, source: Value, outputs: Value) -> Value {
    json!({"cell_type": "code", "execution_count": 1, "id": id, "metadata": {}, "outputs": outputs, "source": source})
}

fn notebook(cells: Vec<Value>) -> Value {
    json!({"cells": cells, "metadata": {"title": "中文"}, "nbformat": 4, "nbformat_minor": 5})
}

fn sample() -> Value {
    let log: Vec<_> = (1..=500).map(|line| format!("line {line}\n")).collect();
    notebook(vec![
        json!({"cell_type": "markdown", "id": "intro", "metadata": {}, "source": "# 标题"}),
        code(
            "b",
            json!(["train()\n", "plot()"]),
            json!([
                {"output_type": "stream", "name": "stderr", "text": "10%\r\u{1b}[32m100%\u{1b}[0m\r\n"},
                {"output_type": "display_data", "data": {"image/png": PIXEL, "text/plain": ["<Figure>"]}},
                {"output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["in plot", "KeyError: 'a'"]},
            ]),
        ),
        code(
            "1",
            json!(["log()"]),
            json!([{"output_type": "stream", "name": "stdout", "text": log}]),
        ),
    ])
}

/// As Jupyter, Colab, an editor on Windows and a script write it.
fn saved(notebook: &Value, style: usize) -> String {
    let indented = |indent: &str| {
        let mut json = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent.as_bytes());
        notebook
            .serialize(&mut Serializer::with_formatter(&mut json, formatter))
            .unwrap();
        String::from_utf8(json).unwrap() + "\n"
    };
    match style {
        0 => indented(" "),
        1 => indented("  "),
        2 => indented("\t").replace('\n', "\r\n"),
        _ => notebook.to_string(),
    }
}

#[test]
fn cells_come_with_short_outputs() {
    let text = saved(&sample(), 0);
    let shown = Notebook::parse(&text)
        .unwrap()
        .show("all", 9999, &|| false)
        .unwrap();
    let start = "[cell 1: markdown, id intro]\n# 标题\n[cell 2: code, id b]\ntrain()\nplot()\n\
        [output]\n100%\n<Figure>\n[image/png]\nKeyError: 'a'\n[cell 3: code]\nlog()\n[output]\nline 1\n";
    assert!(shown.text.starts_with(start), "{}", shown.text);
    assert!(
        shown
            .text
            .contains(" bytes left out; cells=3 shows more]\nline 4")
    );
    assert!(shown.text.ends_with("line 500\n[3 cells in all]"));
    assert!(shown.text.len() < 700 && shown.images.is_empty());
}

#[test]
fn a_cell_alone_comes_with_its_images_and_whole_outputs() {
    let text = saved(&sample(), 0);
    let show = |cells| {
        Notebook::parse(&text)
            .unwrap()
            .show(cells, 9999, &|| false)
            .unwrap()
    };
    assert!(
        show("b")
            .text
            .contains("[image/png]\nin plot\nKeyError: 'a'\n")
    );
    assert_eq!(show("2").images.len(), 1);
    assert!(show("3").text.contains("\nline 250\n"));

    let damaged = text.replace("AAAACklEQVR4", "AAAACklEQVR5");
    let shown = Notebook::parse(&damaged)
        .unwrap()
        .show("2", 9999, &|| false)
        .unwrap();
    assert!(shown.images.is_empty() && shown.text.contains("cut short or damaged"));
}

#[test]
fn what_is_no_notebook_is_named() {
    for (text, expected) in [
        ("{\"cells\": [\n<<<<<<< HEAD", "line 2"),
        ("{}", "no `cells`"),
        (r#"{"cells": 1}"#, "not a list"),
        (r#"{"nbformat": 3, "worksheets": []}"#, "format 3"),
        (
            r#"{"cells": [{"cell_type": "code"}]}"#,
            "cell 1 is not valid",
        ),
        (&"[".repeat(100_000), "not a valid notebook"),
    ] {
        let error = Notebook::parse(text)
            .and_then(|it| it.show("all", 99, &|| false))
            .unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_edit_keeps_bytes_that_a_rewrite_would_change() {
    let odd = r#"{ "nbformat":4, "cells" : [ {"source":["a"] , "cell_type":"raw", "x":1.50e0} ], "y":"\u4e2d\/" }"#;
    let notebook = Notebook::parse(odd).unwrap();
    assert_eq!(
        notebook.replace(1, "b\nc", None).unwrap(),
        odd.replace(r#"["a"]"#, r#"["b\n","c"]"#)
    );
    let inserted = notebook.insert(1, "", CellType::Raw).unwrap();
    assert!(!inserted.contains("\"id\""), "{inserted}");
    assert_eq!(Notebook::parse(&inserted).unwrap().delete(2).unwrap(), odd);
}

#[test]
fn a_new_type_brings_the_fields_that_the_format_demands() {
    let text = saved(&sample(), 0);
    let retyped = |number, to| {
        let text = Notebook::parse(&text)
            .unwrap()
            .replace(number, "x", Some(to))
            .unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["cells"][number - 1].to_string()
    };
    assert_eq!(
        retyped(1, CellType::Code),
        r#"{"cell_type":"code","execution_count":null,"id":"intro","metadata":{},"outputs":[],"source":"x"}"#
    );
    assert_eq!(
        retyped(2, CellType::Markdown),
        r#"{"cell_type":"markdown","id":"b","metadata":{},"source":["x"]}"#
    );
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_edit_gives_what_the_saving_program_would_write(
        count in 0..4_usize, at in 0..4_usize, operation in 0..3, style in 0..4_usize, source in "[a\"\\\\中\n\t]{0,9}",
    ) {
        let mut cells: Vec<_> = (0..count).map(|id| code(&format!("c{id}"), json!(["old"]), json!([]))).collect();
        let text = saved(&notebook(cells.clone()), style);
        let (parsed, at) = (Notebook::parse(&text).unwrap(), at.min(count));
        let lines: Value = source.split_inclusive('\n').collect();
        let edited = if operation == 0 || at == 0 {
            let edited = parsed.insert(at, &source, CellType::Markdown).unwrap();
            let id = Notebook::parse(&edited).unwrap().id(at + 1).unwrap();
            cells.insert(at, json!({"cell_type": "markdown", "id": id, "metadata": {}, "source": lines}));
            edited
        } else if operation == 1 {
            cells[at - 1]["source"] = lines;
            parsed.replace(at, &source, Some(CellType::Code)).unwrap()
        } else {
            cells.remove(at - 1);
            parsed.delete(at).unwrap()
        };
        prop_assert_eq!(edited, saved(&notebook(cells), style));
    }
}
