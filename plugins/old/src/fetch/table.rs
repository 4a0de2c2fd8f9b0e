//! HTML tables as Markdown tables, with each cell under its own heading.
//!
//! The converter's own tables pad every cell to the widest, need a header row and ignore spans.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use htmd::element_handler::{Context, Handlers};
use htmd::node::Node;

use super::markdown::{children, is};

/// Spans let a few bytes of HTML stand for many cells, so those of one page are counted.
pub const MAX_FILLED_CELLS: usize = 500_000;
/// HTML's own limit.
const MAX_COLSPAN: usize = 1000;
/// A cell that spans rows is repeated in each, if it is this short.
const MAX_REPEATED_BYTES: usize = 64;

struct Cell {
    text: String,
    column: usize,
    columns: usize,
    /// The rows that it covers, from the current one down.
    rows: usize,
}

/// Returns `None` once `filled`, the page's count of cells that are not in its HTML, is too high.
pub fn convert(handlers: &dyn Handlers, table: &Node, filled: &AtomicUsize) -> Option<String> {
    let content = |node: &Node| handlers.walk_children_content(node, Context::BLOCK);
    let fill = |count| {
        let total = filled.fetch_add(count, Ordering::Relaxed) + count;
        (total <= MAX_FILLED_CELLS).then_some(())
    };
    let is_layout = is_layout(table);
    let mut text = String::new();
    let mut paragraph = |content: String| {
        if !content.trim().is_empty() {
            text.extend([content.trim(), "\n\n"]);
        }
    };
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    for part in children(table) {
        if is(&part, &["caption"]) {
            paragraph(content(&part));
        }
        // A span ends with its group of rows, such as the `<thead>`.
        let mut from_above = Vec::new();
        for row in children(&part).filter(|node| is(node, &["tr"])) {
            let nodes = children(&row).filter(|node| is(node, &["td", "th"]));
            if is_layout {
                nodes.for_each(|node| paragraph(content(&node)));
                continue;
            }
            fill(from_above.len())?;
            let cells = place(
                nodes.map(|node| Cell::new(&node, &content(&node))),
                from_above,
            );
            from_above = cells.iter().filter_map(Cell::in_next_row).collect();
            rows.extend((!cells.is_empty()).then_some(cells));
        }
    }

    // A column in which no cell starts is left out: `colspan="100"` often means "the whole row".
    let starts: BTreeSet<_> = rows.iter().flatten().map(|cell| cell.column).collect();
    let starts = Vec::from_iter(starts);
    let position = |column| starts.partition_point(|&start| start < column);
    for (number, row) in rows.iter().enumerate() {
        let end = row.iter().map(|cell| cell.column + cell.columns).max();
        let width = if number == 0 {
            starts.len()
        } else {
            position(end?)
        };
        fill(width.saturating_sub(row.len()))?;
        let mut line = vec![""; width];
        for cell in row {
            line[position(cell.column)] = &cell.text;
        }
        text += &format!("| {} |\n", line.join(" | "));
        if number == 0 {
            text += &format!("|{}\n", "---|".repeat(width));
        }
    }
    Some(text)
}

/// Whether a table only arranges blocks on the page. One with heading cells and several columns
/// holds data, whatever is in its cells.
fn is_layout(table: &Node) -> bool {
    let rows = || children(table).flat_map(|part| children(&part));
    let has_headings = rows().any(|row| children(&row).any(|cell| is(&cell, &["th"])));
    let has_columns =
        rows().any(|row| children(&row).filter(|it| is(it, &["td", "th"])).count() > 1);
    let is_block = |node: &Node| is(node, &["table", "pre", "h1", "h2"]);
    !(has_headings && has_columns) && children(table).any(|part| part.find(is_block).is_some())
}

/// Fits a cell's Markdown on one line. Each line of a fenced block becomes inline code, which keeps
/// its indentation, and `<br>` sets it apart.
fn one_line(markdown: &str) -> String {
    let (mut parts, mut words) = (Vec::new(), Vec::new());
    let mut lines = markdown.lines();
    let prose = |words: &mut Vec<&str>| {
        let words = std::mem::take(words);
        (!words.is_empty()).then(|| words.join(" ").replace("\\|", "|"))
    };
    while let Some(line) = lines.next() {
        let Some((indent, fence)) = opening_fence(line) else {
            words.extend(line.split_whitespace());
            continue;
        };
        parts.extend(prose(&mut words));
        let code = lines
            .by_ref()
            .map(|line| line.get(indent..).unwrap_or_default().trim_end());
        parts.extend(
            code.take_while(|line| *line != fence)
                .map(|line| match line {
                    "" => String::new(),
                    _ if line.contains('`') => {
                        let longest_run = line.split(|c| c != '`').map(str::len).max();
                        let ticks = "`".repeat(longest_run.unwrap_or(0) + 1);
                        format!("{ticks} {line} {ticks}")
                    }
                    _ => format!("`{line}`"),
                }),
        );
    }
    parts.extend(prose(&mut words));
    parts.join("<br>").replace('|', "\\|")
}

/// If `line` opens a fenced block, the width of the list or quote markers before it, and the fence.
fn opening_fence(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit() || " ->.".contains(c));
    let language = rest.trim_start_matches('`');
    let fence = &rest[..rest.len() - language.len()];
    (fence.len() >= 3 && !language.contains('`')).then_some((line.len() - rest.len(), fence))
}

/// Puts a row's own `cells` in the columns that those `from_above` leave free.
fn place(cells: impl Iterator<Item = Cell>, from_above: Vec<Cell>) -> Vec<Cell> {
    let mut from_above = from_above.into_iter().peekable();
    let mut row = Vec::new();
    let mut column = 0;
    for cell in cells {
        while let Some(above) = from_above.next_if(|above| above.column <= column) {
            column = column.max(above.column + above.columns);
            row.push(above);
        }
        let cell = Cell { column, ..cell };
        column += cell.columns;
        row.push(cell);
    }
    row.extend(from_above);
    row
}

impl Cell {
    fn new(node: &Node, content: &str) -> Self {
        let span = |name| {
            let value = node.attr(name)?;
            let digits = value.trim().split(|c: char| !c.is_ascii_digit()).next()?;
            digits.parse::<usize>().ok()
        };
        Self {
            text: one_line(content),
            column: 0,
            columns: span("colspan").unwrap_or(1).clamp(1, MAX_COLSPAN),
            rows: match span("rowspan") {
                Some(0) => usize::MAX,
                rows => rows.unwrap_or(1),
            },
        }
    }

    fn in_next_row(&self) -> Option<Self> {
        let is_short = self.text.len() <= MAX_REPEATED_BYTES;
        (self.rows > 1).then(|| Self {
            text: if is_short { &self.text } else { "(as above)" }.to_owned(),
            rows: self.rows - 1,
            ..*self
        })
    }
}
