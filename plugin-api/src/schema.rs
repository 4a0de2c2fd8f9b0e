//! Derives schemas in the subset of JSON Schema that every client accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

pub fn for_input<T: JsonSchema>() -> Value {
    let mut schema = derive::<T>(SchemaSettings::draft2020_12().for_deserialize());
    visit(&mut schema, |object| {
        forbid_null(object);
        simplify(object);
        deny_unknown_fields(object);
    });
    schema.to_value()
}

pub fn for_output<T: JsonSchema>() -> Value {
    let mut schema = derive::<T>(SchemaSettings::draft2020_12().for_serialize());
    visit(&mut schema, simplify);
    let mut schema = schema.to_value();
    make_nullable_fields_optional(&mut schema);
    schema
}

fn derive<T: JsonSchema>(settings: SchemaSettings) -> Schema {
    let settings = settings.with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // The Rust type's name and docs are for programmers; the tool has a description of its own.
    schema.remove("title");
    schema.remove("description");
    schema
}

fn visit(schema: &mut Schema, change: fn(&mut Object)) {
    let each = |schema: &mut Schema| {
        if let Some(object) = schema.as_object_mut() {
            change(object);
        }
    };
    RecursiveTransform(each).transform(schema);
}

/// Removes null from a union, because some clients reject it. Returns whether it was there.
fn forbid_null(schema: &mut Object) -> bool {
    let mut was_nullable = false;
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        was_nullable = types.contains(&json!("null"));
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(options)) = schema.get_mut("anyOf") {
        was_nullable |= options.iter().any(|option| option["type"] == "null");
        options.retain(|option| option["type"] != "null");
        if let [Value::Object(only)] = &options[..] {
            let only = only.clone();
            schema.shift_remove("anyOf");
            for (key, value) in only {
                schema.entry(key).or_insert(value);
            }
        }
    }
    was_nullable
}

fn simplify(schema: &mut Object) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
    // Formats such as `uint32` are unknown to clients, and the strict ones refuse them.
    if schema
        .get("format")
        .and_then(Value::as_str)
        .is_some_and(is_number_format)
    {
        schema.shift_remove("format");
    }
    if schema.get("type").is_some_and(|name| name == "array") {
        schema.entry("items").or_insert(true.into());
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties
        .into_iter()
        .flat_map(Map::values_mut)
        .for_each(replace_true_schema);
    schema
        .get_mut("items")
        .into_iter()
        .for_each(replace_true_schema);
    fold_documented_variants(schema);
}

fn is_number_format(format: &str) -> bool {
    ["int", "uint", "float", "double"]
        .iter()
        .any(|prefix| format.starts_with(prefix))
}

/// Writes the schema `true`, which allows any value, as `{}`, which more clients accept.
fn replace_true_schema(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
}

/// Rewrites the `oneOf` that schemars derives for an enum with documented variants as a plain
/// `enum`, which more clients accept. The variants' docs move into the description.
fn fold_documented_variants(schema: &mut Object) {
    let Some(Value::Array(variants)) = schema.get("oneOf") else {
        return;
    };
    let mut names = Vec::new();
    let mut lines: Vec<_> = schema
        .get("description")
        .and_then(Value::as_str)
        .map(String::from)
        .into_iter()
        .collect();
    for variant in variants {
        match (&variant["const"], &variant["enum"]) {
            (Value::String(name), _) => {
                names.push(Value::from(name.as_str()));
                lines.extend(
                    variant["description"]
                        .as_str()
                        .map(|text| format!("{name}: {text}")),
                );
            }
            (_, Value::Array(more)) if variant["type"] == "string" => names.extend_from_slice(more),
            _ => return,
        }
    }
    schema.shift_remove("oneOf");
    schema.insert("type".into(), "string".into());
    schema.insert("enum".into(), names.into());
    if !lines.is_empty() {
        schema.insert("description".into(), lines.join("\n").into());
    }
}

/// Refuses unknown keys in a struct, so that a misspelt argument is an error and is not ignored.
fn deny_unknown_fields(schema: &mut Object) {
    let mut is_composed = false;
    // A flattened enum spreads one object's keys over several schemas, so each must allow other keys.
    if schema.get("type").is_some_and(|name| name == "object") {
        for keyword in ["oneOf", "anyOf", "allOf"] {
            for part in schema
                .get_mut(keyword)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                is_composed = true;
                if let Some(part) = part.as_object_mut() {
                    part.entry("additionalProperties").or_insert(true.into());
                }
            }
        }
        if !is_composed && !schema.contains_key("additionalProperties") {
            schema.entry("properties").or_insert(json!({}));
            schema.insert("additionalProperties".into(), false.into());
        }
    }
}

/// Makes each `Option` field optional instead of nullable. This must visit the same keywords as
/// [`drop_absent_fields`], which removes the nulls. Under other keywords null stays allowed.
fn make_nullable_fields_optional(schema: &mut Value) {
    let mut optional = Vec::new();
    for (name, field) in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if field.as_object_mut().is_some_and(forbid_null) {
            optional.push(Value::from(name.as_str()));
        }
        make_nullable_fields_optional(field);
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !optional.contains(name));
    }
    for keyword in ["items", "additionalProperties"] {
        schema
            .get_mut(keyword)
            .into_iter()
            .for_each(make_nullable_fields_optional);
    }
}

/// Removes the nulls that stand for `None` in a value whose schema came from [`for_output`].
pub fn drop_absent_fields(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let Some(declared) = schema["properties"].get(name) else {
                drop_absent_fields(field, &schema["additionalProperties"]);
                return true;
            };
            drop_absent_fields(field, declared);
            !field.is_null() || is_required(schema, name)
        }),
        Value::Array(items) => {
            items
                .iter_mut()
                .for_each(|item| drop_absent_fields(item, &schema["items"]));
        }
        _ => {}
    }
}

pub fn is_required(schema: &Value, property: &str) -> bool {
    schema["required"]
        .as_array()
        .is_some_and(|names| names.iter().any(|name| name == property))
}
