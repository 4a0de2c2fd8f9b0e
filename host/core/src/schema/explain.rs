//! Words validation errors for a model that must mend its call.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::paths::LocationSegment;
use serde_json::Value;

const MAX_LINES: usize = 20;
const MAX_QUOTED: usize = 60;

pub fn explain(errors: &[ValidationError<'_>], schema: &Value) -> String {
    let mut lines: Vec<_> = errors
        .iter()
        .flat_map(|error| lines_for(error, schema))
        .take(MAX_LINES + 1)
        .collect();
    if lines.len() > MAX_LINES {
        lines[MAX_LINES] = "and more".into();
    }
    lines.dedup();
    lines
        .iter()
        .map(|line| format!("- {line}"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn lines_for(error: &ValidationError<'_>, schema: &Value) -> Vec<String> {
    let path = dotted_path(error);
    let within = |name: &str| {
        if path.is_empty() {
            clip(name)
        } else {
            format!("{path}.{}", clip(name))
        }
    };
    // The schema that the failed keyword stands in.
    let holder = error
        .schema_path()
        .as_str()
        .rsplit_once('/')
        .and_then(|(parent, _)| schema.pointer(parent));
    let properties = holder.and_then(|holder| holder["properties"].as_object());
    let unknown = |name: &String| {
        let known: Vec<_> = properties
            .into_iter()
            .flat_map(|it| it.keys())
            .map(String::as_str)
            .collect();
        let advice = match nearest(name, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if known.is_empty() => "none is expected".to_owned(),
            None => format!("the known ones are {}", known.join(", ")),
        };
        format!("`{}` is unknown; {advice}", within(name))
    };
    let got = || clip(&error.instance().to_string());
    let fault = match error.kind() {
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            return unexpected.iter().take(MAX_LINES + 1).map(unknown).collect();
        }
        ValidationErrorKind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            let kind = properties.and_then(|it| it.get(name)?["type"].as_str());
            return vec![format!(
                "`{}` is required{}",
                within(name),
                kind.map(|it| format!(" ({it})")).unwrap_or_default()
            )];
        }
        ValidationErrorKind::Type {
            kind: TypeKind::Single(wanted),
        } => format!("expected {wanted}, got {}", got()),
        ValidationErrorKind::Enum { options } => {
            format!("expected one of {options}, got {}", got())
        }
        ValidationErrorKind::AnyOf { .. } | ValidationErrorKind::OneOfNotValid { .. } => {
            let options = schema
                .pointer(error.schema_path().as_str())
                .map(Value::to_string)
                .unwrap_or_default();
            format!(
                "expected one of the forms {}, got {}",
                &options[..options.floor_char_boundary(500)],
                got()
            )
        }
        _ => error.masked_with(got()).to_string(),
    };
    vec![if path.is_empty() {
        fault
    } else {
        format!("`{path}`: {fault}")
    }]
}

fn dotted_path(error: &ValidationError<'_>) -> String {
    let segments = error
        .instance_path()
        .segments()
        .map(|segment| match segment {
            LocationSegment::Property(name) => format!(".{}", clip(&name)),
            LocationSegment::Index(index) => format!("[{index}]"),
        });
    let path: String = segments.collect();
    path.strip_prefix('.').unwrap_or(&path).to_owned()
}

fn clip(text: &str) -> String {
    if text.len() > MAX_QUOTED {
        format!("{}…", &text[..text.floor_char_boundary(MAX_QUOTED)])
    } else {
        text.to_owned()
    }
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| clip(name).to_lowercase().replace(['_', '-'], "");
    let name = plain(name);
    let likeness = |other: &str| {
        // `file_path` for `path` is a likelier slip than its spelling suggests.
        let overlaps =
            name.len().min(other.len()) >= 3 && (name.contains(other) || other.contains(&name));
        strsim::jaro_winkler(&name, other).max(if overlaps { 0.8 } else { 0.0 })
    };
    let scored = known.map(|other| (likeness(&plain(other)), other));
    scored
        .filter(|(score, _)| *score >= 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, other)| other)
}
