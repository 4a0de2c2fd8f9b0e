//! Describes validation errors so that a model can correct its call.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::paths::LocationSegment;
use serde_json::Value;

pub const MAX_LINES: usize = 20;
const MAX_QUOTED: usize = 60;

/// What was validated. The values of settings may be secrets, and are never quoted.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Arguments,
    Settings,
}

/// Returns a Markdown list of `lines`, followed by a line for each error.
pub fn explain(
    mut lines: Vec<String>,
    errors: &[ValidationError<'_>],
    schema: &Value,
    subject: Subject,
) -> String {
    let more = errors
        .iter()
        .flat_map(|error| lines_for(error, schema, subject));
    lines.extend(more.take(MAX_LINES + 1));
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES.., ["and more".to_owned()]);
    }
    lines.dedup();
    format!("- {}", lines.join("\n- "))
}

fn lines_for(error: &ValidationError<'_>, schema: &Value, subject: Subject) -> Vec<String> {
    let path = dotted_path(error);
    let within = |name: &str| match path.as_str() {
        "" => clip(name),
        path => format!("{path}.{}", clip(name)),
    };
    let keyword = error.schema_path().as_str();
    // This is the schema object that contains the failed keyword.
    let parent = keyword.rsplit_once('/').and_then(|it| schema.pointer(it.0));
    let properties = parent.and_then(|parent| parent["properties"].as_object());
    let mut has_listed_names = false;
    let unknown = |name: &String| {
        let known = Vec::from_iter(properties.into_iter().flatten().map(|it| it.0.as_str()));
        // A name that the caller also sent cannot be the one that they meant.
        let is_unused = |name: &&str| error.instance().get(name).is_none();
        let advice = match nearest(name, known.iter().copied().filter(is_unused)) {
            Some(meant) => format!("; did you mean `{meant}`?"),
            None if subject == Subject::Settings => String::new(),
            None if known.is_empty() => "; no arguments are expected".to_owned(),
            None if has_listed_names => String::new(),
            None => {
                has_listed_names = true;
                format!("; the known ones are {}", known.join(", "))
            }
        };
        format!("`{}` is unknown{advice}", within(name))
    };
    let got = || match subject {
        Subject::Arguments => clip(&error.instance().to_string()),
        Subject::Settings => kind_of(error.instance()).to_owned(),
    };
    let problem = match error.kind() {
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            return unexpected.iter().take(MAX_LINES + 1).map(unknown).collect();
        }
        ValidationErrorKind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            let kind = properties.and_then(|it| it.get(name)?["type"].as_str());
            let kind = kind.map(|it| format!(" ({it})")).unwrap_or_default();
            return vec![format!("`{}` is required{kind}", within(name))];
        }
        ValidationErrorKind::Type {
            kind: TypeKind::Single(wanted),
        } => format!("expected {wanted}, got {}", got()),
        ValidationErrorKind::Enum { options } => {
            format!("expected one of {options}, got {}", got())
        }
        ValidationErrorKind::AnyOf { .. } | ValidationErrorKind::OneOfNotValid { .. } => {
            let forms = schema.pointer(keyword).map(Value::to_string);
            let mut forms = forms.unwrap_or_default();
            forms.truncate(forms.floor_char_boundary(500));
            format!("expected one of the forms {forms}, got {}", got())
        }
        _ if subject == Subject::Settings => error.masked_with("the value").to_string(),
        _ => error.masked_with(got()).to_string(),
    };
    match path.as_str() {
        "" => vec![problem],
        path => vec![format!("`{path}`: {problem}")],
    }
}

fn kind_of(setting: &Value) -> &'static str {
    match setting {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "a table",
    }
}

fn dotted_path(error: &ValidationError<'_>) -> String {
    let segments = error.instance_path().segments();
    let path = String::from_iter(segments.map(|segment| match segment {
        LocationSegment::Property(name) => format!(".{}", clip(&name)),
        LocationSegment::Index(index) => format!("[{index}]"),
    }));
    path.strip_prefix('.').unwrap_or(&path).to_owned()
}

/// Shortens the caller's text for quoting in an error.
pub fn clip(text: &str) -> String {
    if text.len() > MAX_QUOTED {
        format!("{}…", &text[..text.floor_char_boundary(MAX_QUOTED)])
    } else {
        text.to_owned()
    }
}

/// Returns the known name that `name` is a typo for, if exactly one fits.
///
/// A model follows a suggestion even when it is wrong, so this allows only another letter case,
/// other separators, and one added, missing, swapped or changed letter.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let normalize = |name: &str| clip(name).to_lowercase().replace(['_', '-'], "");
    let name = normalize(name);
    let distance = |other: &str| {
        let other = normalize(other);
        let distance = strsim::osa_distance(&name, &other);
        // One edit turns a short word into a different one, such as `cmd` into `cwd`.
        let allowed = usize::from(name.len().max(other.len()) > 3);
        (distance <= allowed).then_some(distance)
    };
    let mut close: Vec<_> = known.filter_map(|it| Some((distance(it)?, it))).collect();
    close.sort_unstable();
    close.dedup();
    match close[..] {
        [(best, _), (second, _), ..] if best == second => None,
        _ => close.first().map(|&(_, name)| name),
    }
}
