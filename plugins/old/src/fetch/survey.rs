//! Runs the HTML parser without building a tree, to learn about a page before paying for it.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use bx_plugin::{Result, bail};
use encoding_rs::Encoding;
use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::{Attribute, ParseOpts, QualName, TokenizerResult, local_name, ns, parse_document};

pub const MAX_DEPTH: usize = 512;
const MAX_ELEMENTS: usize = 500_000;
/// An unclosed tag is reopened in each later paragraph, and its attributes are copied every time.
const MAX_ATTRIBUTE_MIB: usize = 32;
/// Browsers honour a `<meta>` well past the 1,024 bytes that the standard asks authors to keep to.
const CHARSET_WINDOW: usize = 16 * 1024;
const CHUNK_BYTES: usize = 1024;

/// The encoding that a `<meta>` near the start of `page` names.
pub fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let parser = parse_document(Survey::default(), ParseOpts::default());
    let start = String::from_utf8_lossy(&page[..page.len().min(CHARSET_WINDOW)]);
    parser.input_buffer.push_back(start.as_ref().into());
    loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            TokenizerResult::Done => return None,
            TokenizerResult::Script(_) => {}
            TokenizerResult::EncodingIndicator(label) => {
                if let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) {
                    // A page whose tags can be read as ASCII is not UTF-16, whatever it says.
                    return Some(encoding.output_encoding());
                }
            }
        }
    }
}

/// Refuses a page that is too costly to parse: the time grows with the square of its depth, and
/// misnested tags multiply its elements and their attributes.
pub fn check_cost(mut html: &str, deadline: Instant) -> Result<()> {
    let mut parser = parse_document(Survey::default(), ParseOpts::default());
    while !html.is_empty() {
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK_BYTES));
        html = rest;
        parser.process(chunk.into());
        let survey = &parser.tokenizer.sink.sink;
        check_depth(survey.depth.get())?;
        if survey.elements.get() > MAX_ELEMENTS {
            bail!(
                "The page has more than {MAX_ELEMENTS} elements. Pass raw=true to read its HTML."
            );
        }
        if survey.attribute_bytes.get() > MAX_ATTRIBUTE_MIB << 20 {
            bail!(
                "The page's attributes take more than {MAX_ATTRIBUTE_MIB} MiB. Pass raw=true to read its HTML."
            );
        }
        if Instant::now() > deadline {
            bail!("The time limit passed while parsing the page. Pass raw=true to read its HTML.");
        }
    }
    Ok(())
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(
            "The page nests elements more than {MAX_DEPTH} deep. Pass raw=true to read its HTML."
        );
    }
    Ok(())
}

#[derive(Default)]
struct Survey {
    depth: Cell<usize>,
    elements: Cell<usize>,
    attribute_bytes: Cell<usize>,
}

struct Node {
    name: QualName,
    depth: Cell<usize>,
}

fn unnamed() -> Rc<Node> {
    named(QualName::new(None, ns!(), local_name!("")))
}

fn named(name: QualName) -> Rc<Node> {
    Rc::new(Node {
        name,
        depth: Cell::new(0),
    })
}

impl TreeSink for Survey {
    type Handle = Rc<Node>;
    type Output = ();
    type ElemName<'a> = &'a QualName;

    fn create_element(
        &self,
        name: QualName,
        attributes: Vec<Attribute>,
        _: ElementFlags,
    ) -> Rc<Node> {
        for attribute in &attributes {
            self.attribute_bytes
                .update(|bytes| bytes + size_of::<Attribute>() + attribute.value.len());
        }
        self.elements.update(|count| count + 1);
        named(name)
    }

    fn append(&self, parent: &Rc<Node>, child: NodeOrText<Rc<Node>>) {
        if let NodeOrText::AppendNode(child) = child {
            child.depth.set(parent.depth.get() + 1);
            self.depth.update(|deepest| deepest.max(child.depth.get()));
        }
    }

    fn append_before_sibling(&self, sibling: &Rc<Node>, child: NodeOrText<Rc<Node>>) {
        self.append(sibling, child);
    }

    fn append_based_on_parent_node(
        &self,
        table: &Rc<Node>,
        _: &Rc<Node>,
        child: NodeOrText<Rc<Node>>,
    ) {
        self.append(table, child);
    }

    fn elem_name<'a>(&'a self, node: &'a Rc<Node>) -> &'a QualName {
        &node.name
    }

    fn same_node(&self, a: &Rc<Node>, b: &Rc<Node>) -> bool {
        Rc::ptr_eq(a, b)
    }

    fn get_template_contents(&self, template: &Rc<Node>) -> Rc<Node> {
        Rc::clone(template)
    }

    fn get_document(&self) -> Rc<Node> {
        unnamed()
    }

    fn create_comment(&self, _: StrTendril) -> Rc<Node> {
        unnamed()
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Rc<Node> {
        unnamed()
    }

    fn finish(self) {}
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn add_attrs_if_missing(&self, _: &Rc<Node>, _: Vec<Attribute>) {}
    fn remove_from_parent(&self, _: &Rc<Node>) {}
    fn reparent_children(&self, _: &Rc<Node>, _: &Rc<Node>) {}
}
