//! Reads JSON settings as their provider does, and edits them without touching the rest of the text.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde_json::{Value, json};

use super::Edited;

pub const BOM: char = '\u{feff}';

/// The kind of JSON that a provider accepts in its settings.
#[derive(Clone, Copy)]
pub enum Dialect {
    Strict,
    WithComments,
}

impl Dialect {
    /// Parses settings as strictly as their provider does, so that a file which it cannot read fails here too.
    pub fn parse(self, text: &str) -> Edited<Value> {
        let text = text.trim_start_matches(BOM);
        let settings = match self {
            _ if text.trim().is_empty() => Ok(json!({})),
            Self::Strict => serde_json::from_str(text),
            Self::WithComments => serde_json::from_reader(json_comments::StripComments::new(text.as_bytes())),
        };
        Some(settings.map_err(|error| error.to_string())?)
            .filter(Value::is_object)
            .ok_or("it does not hold a JSON object".into())
    }
}

/// Applies `change` to the top-level object, and keeps the comments, the layout and any byte-order mark.
pub fn edit(text: &str, change: impl FnOnce(&CstObject) -> Edited<()>) -> Edited<String> {
    let json = text.trim_start_matches(BOM);
    let tree = CstRootNode::parse(json, &ParseOptions::default()).map_err(|error| error.to_string())?;
    change(&tree.object_value_or_set())?;
    Ok(format!("{}{tree}", &text[..text.len() - json.len()]))
}

/// Converts a JSON value to the form that the editing library takes.
pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}
