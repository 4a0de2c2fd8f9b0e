//! Runs the operators of a page that place text (ISO 32000-1, sections 8.4 and 9.3 to 9.4).

use std::rc::Rc;

use encoding_rs::WINDOWS_1252;
use hayro_syntax::content::UntypedIter;
use hayro_syntax::object::{Array, Dict, Name, Object, ObjectIdentifier, Stream};
use hayro_syntax::page::{Page, Resources};

use super::MAX_PAGE_BYTES;
use super::font::{Cache, Font};
use super::layout::{Layout, Placement};

/// How deep forms may draw other forms.
const MAX_FORM_DEPTH: usize = 16;

pub(super) fn text_of(page: &Page, fonts: &mut Cache) -> String {
    let mut interpreter = Interpreter {
        fonts,
        layout: Layout::default(),
        open_forms: Vec::new(),
    };
    interpreter.run(page.operations(), page.resources(), State::default());
    let annotations = page.raw().get::<Array>("Annots");
    for annotation in annotations.iter().flat_map(Array::filter_iter::<Dict>) {
        let appearance = || annotation.get::<Dict>("AP")?.get::<Stream>("N");
        if let Some(field) = filled_field(&annotation) {
            interpreter.layout.add_line(&field);
        } else if let Some(appearance) = appearance() {
            // A comment box or a stamp draws its own text.
            interpreter.layout.break_line();
            interpreter.run_form(&appearance, page.resources(), State::default());
        }
    }
    interpreter.layout.finish()
}

/// `name: value`, for a field of a form that has been filled in.
fn filled_field(widget: &Dict) -> Option<String> {
    let entry = |key: &str| {
        let inherited = || widget.get::<Dict>("Parent")?.get::<Object>(key);
        match widget.get::<Object>(key).or_else(inherited)? {
            // A BOM marks Unicode. PDF's own encoding is Latin-1 but for some punctuation.
            Object::String(text) => {
                Some(WINDOWS_1252.decode(text.as_bytes()).0.replace('\r', "\n"))
            }
            Object::Name(state) => Some(state.as_str().to_owned()),
            _ => None,
        }
    };
    // Each of a group of radio buttons inherits the value, but only one of them is on.
    let is_off = widget.get::<Name>("AS").as_deref() == Some(b"Off");
    let value = entry("V").filter(|value| !is_off && !value.is_empty() && value != "Off")?;
    Some(format!("{}: {value}", entry("T").unwrap_or_default()))
}

/// `[a, b, c, d, e, f]`, which takes `(x, y)` to `(ax + cy + e, bx + dy + f)`.
#[derive(Clone, Copy)]
struct Matrix([f64; 6]);

impl Default for Matrix {
    fn default() -> Self {
        Self::shift(0.0, 0.0)
    }
}

impl Matrix {
    fn shift(x: f64, y: f64) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y])
    }

    fn then(self, outer: Self) -> Self {
        let ([a, b, c, d, e, f], [g, h, i, j, k, l]) = (self.0, outer.0);
        Self([
            a * g + b * i,
            a * h + b * j,
            c * g + d * i,
            c * h + d * j,
            e * g + f * i + k,
            e * h + f * j + l,
        ])
    }
}

/// The part of the graphics state that bears on text.
#[derive(Clone, Default)]
struct State {
    transform: Matrix,
    font: Option<Rc<Font>>,
    size: f64,
    character_spacing: f64,
    word_spacing: f64,
    horizontal_scale: Option<f64>,
    leading: f64,
    rise: f64,
    text_matrix: Matrix,
    line_matrix: Matrix,
}

impl State {
    fn start_line_at(&mut self, matrix: Matrix) {
        (self.text_matrix, self.line_matrix) = (matrix, matrix);
    }

    fn move_line(&mut self, x: f64, y: f64) {
        self.start_line_at(Matrix::shift(x, y).then(self.line_matrix));
    }

    fn is_vertical(&self) -> bool {
        self.font.as_ref().is_some_and(|font| font.is_vertical)
    }

    /// Moves along the line.
    fn advance(&mut self, distance: f64) {
        let shift = if self.is_vertical() {
            Matrix::shift(0.0, -distance)
        } else {
            Matrix::shift(distance * self.horizontal_scale.unwrap_or(1.0), 0.0)
        };
        self.text_matrix = shift.then(self.text_matrix);
    }

    fn placement(&self) -> Placement {
        let [a, b, c, d, x, y] = Matrix::shift(0.0, self.rise)
            .then(self.text_matrix)
            .then(self.transform)
            .0;
        let (along_x, along_y) = if self.is_vertical() { (-c, -d) } else { (a, b) };
        let length = along_x.hypot(along_y).copysign(self.size);
        Placement {
            point: (x, y),
            direction: (along_x / length, along_y / length),
            size: (self.size * c.hypot(d)).abs() * self.font.as_ref().map_or(1.0, |font| font.em),
        }
    }
}

struct Interpreter<'f> {
    fonts: &'f mut Cache,
    layout: Layout,
    open_forms: Vec<ObjectIdentifier>,
}

impl Interpreter<'_> {
    fn run(&mut self, mut operations: UntypedIter, resources: &Resources, mut state: State) {
        let mut saved = Vec::new();
        while self.layout.len() <= MAX_PAGE_BYTES
            && let Some(instruction) = operations.next()
        {
            let operands: Vec<&Object> = instruction.operands().collect();
            let numbers: Vec<f64> = operands
                .iter()
                .filter_map(|operand| number(operand))
                .collect();
            match (&**instruction.operator, &operands[..], &numbers[..]) {
                (b"q", ..) => saved.push(state.clone()),
                (b"Q", ..) => state = saved.pop().unwrap_or(state),
                (b"cm", _, &[a, b, c, d, e, f]) => {
                    state.transform = Matrix([a, b, c, d, e, f]).then(state.transform)
                }
                (b"BT", ..) => state.start_line_at(Matrix::default()),
                (b"Tm", _, &[a, b, c, d, e, f]) => state.start_line_at(Matrix([a, b, c, d, e, f])),
                (b"Td", _, &[x, y]) => state.move_line(x, y),
                (b"TD", _, &[x, y]) => {
                    state.leading = -y;
                    state.move_line(x, y);
                }
                (b"T*", ..) => state.move_line(0.0, -state.leading),
                (b"TL", _, &[leading]) => state.leading = leading,
                (b"Ts", _, &[rise]) => state.rise = rise,
                (b"Tc", _, &[spacing]) => state.character_spacing = spacing,
                (b"Tw", _, &[spacing]) => state.word_spacing = spacing,
                (b"Tz", _, &[percent]) => state.horizontal_scale = Some(percent / 100.0),
                (b"Tf", [Object::Name(name), _], &[size]) => {
                    state.font = Some(
                        self.fonts
                            .get(&resources.get_font(name).unwrap_or_default()),
                    );
                    state.size = size;
                }
                (b"Tj", [text], _) => self.show(text, &mut state),
                (b"TJ", [Object::Array(parts)], _) => parts
                    .iter::<Object>()
                    .for_each(|part| self.show(&part, &mut state)),
                (b"'" | b"\"", [.., text], spacings) => {
                    if let [word, character] = *spacings {
                        (state.word_spacing, state.character_spacing) = (word, character);
                    }
                    state.move_line(0.0, -state.leading);
                    self.show(text, &mut state);
                }
                (b"Do", [Object::Name(name)], _) => {
                    let is_form =
                        |it: &Stream| it.dict().get::<Name>("Subtype").as_deref() == Some(b"Form");
                    if let Some(form) = resources.get_x_object(name).filter(is_form) {
                        self.run_form(&form, resources, state.clone());
                    }
                }
                _ => {}
            }
        }
    }

    fn run_form<'a>(&mut self, form: &Stream<'a>, outer: &Resources<'a>, mut state: State) {
        if self.open_forms.len() == MAX_FORM_DEPTH || self.open_forms.contains(&form.obj_id()) {
            return;
        }
        let Ok(content) = form.decoded() else {
            return;
        };
        let matrix = form.dict().get::<[f64; 6]>("Matrix").map(Matrix);
        state.transform = matrix.unwrap_or_default().then(state.transform);
        let own = form.dict().get::<Dict>("Resources").map(Resources::new);
        self.open_forms.push(form.obj_id());
        self.run(
            UntypedIter::new(&content),
            own.as_ref().unwrap_or(outer),
            state,
        );
        self.open_forms.pop();
    }

    /// Shows a string, or moves by a number of thousandths of the font's size.
    fn show(&mut self, part: &Object, state: &mut State) {
        if let Some(shift) = number(part) {
            let sign = if state.is_vertical() { 1.0 } else { -1.0 };
            state.advance(sign * shift / 1000.0 * state.size);
        } else if let (Object::String(string), Some(font)) = (part, state.font.clone()) {
            font.for_each_glyph(string.as_bytes(), |glyph| {
                let start = state.placement();
                state.advance(glyph.width * state.size);
                self.layout.add(glyph.text, start, state.placement().point);
                let word_spacing = if glyph.is_space_code {
                    state.word_spacing
                } else {
                    0.0
                };
                state.advance(state.character_spacing + word_spacing);
            });
        }
    }
}

fn number(object: &Object) -> Option<f64> {
    match object {
        Object::Number(number) => Some(number.as_f64()),
        _ => None,
    }
}
