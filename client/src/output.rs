//! The one place that prints results and errors, and picks the exit code.

use std::{
    io,
    io::{IsTerminal, Write},
    process::ExitCode,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use hcc_proto::{Failure, Result, address, text::printable};
use serde::Serialize;
use serde_json::{Value, json};

/// What a command produced. A result has two forms: `data` for `--json`, and `text` for people and models.
pub enum Output {
    Result {
        data: Value,
        text: String,
    },
    /// A result whose text is a file's content or a patch, which must reach a pipe byte for byte.
    Exact {
        data: Value,
        bytes: Vec<u8>,
    },
    /// A list that stops at its limit. Its JSON has `more` beside the data.
    Shortened(Box<Output>),
    /// A result that is printed as usual but exits 1, such as a failed `doctor`.
    Unhealthy(Box<Output>),
    /// Only an exit code. The command has printed its output itself.
    Exit(u8),
}

impl Output {
    /// Creates a result whose text is made safe for a terminal and ends in one newline.
    pub fn new(data: impl Serialize, text: impl AsRef<str>) -> Self {
        Self::Result { data: json!(data), text: format!("{}\n", printable(text.as_ref().trim_end_matches('\n'))) }
    }

    /// Creates a result whose text is left unchanged, because another program reads it.
    pub fn verbatim(data: impl Serialize, text: String) -> Self {
        Self::Result { data: json!(data), text }
    }

    /// Creates an exact result. Its JSON has the bytes in `field` if they are UTF-8, and otherwise in `FIELD_base64`.
    pub fn exact(mut data: Value, field: &str, bytes: Vec<u8>) -> Self {
        match str::from_utf8(&bytes) {
            Ok(text) => data[field] = text.into(),
            Err(_) => data[format!("{field}_base64")] = BASE64_STANDARD.encode(&bytes).into(),
        }
        Self::Exact { data, bytes }
    }

    pub fn into_text(self) -> String {
        match self {
            Self::Result { text, .. } => text,
            Self::Exact { bytes, .. } => String::from_utf8_lossy(&bytes).into(),
            Self::Shortened(output) | Self::Unhealthy(output) => output.into_text(),
            Self::Exit(_) => String::new(),
        }
    }

    pub fn print(self, as_json: bool) -> Result<ExitCode> {
        match self {
            Self::Result { data, .. } | Self::Exact { data, .. } if as_json => {
                write(&json_line(&json!({"ok": true, "data": data}), true))?
            }
            Self::Result { text, .. } => write(&text)?,
            Self::Exact { bytes, .. } if io::stdout().is_terminal() => {
                write(&printable(&String::from_utf8_lossy(&bytes)))?
            }
            Self::Exact { bytes, .. } => write(&bytes)?,
            Self::Shortened(list) => match *list {
                Self::Result { data, .. } if as_json => {
                    write(&json_line(&json!({"ok": true, "data": data, "more": true}), true))?
                }
                list => return list.print(as_json),
            },
            Self::Unhealthy(output) => return output.print(as_json).map(|_| ExitCode::FAILURE),
            Self::Exit(code) => return Ok(code.into()),
        };
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes to stdout and flushes. Returns false if the reader has closed the pipe.
pub fn write(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::io("stdout", error)),
    }
}

/// Prints a failure on stderr, and returns its exit code.
pub fn fail(failure: &Failure, as_json: bool) -> ExitCode {
    if as_json {
        let mut error = serde_json::Map::new();
        error.insert("code".into(), failure.code.to_string().into());
        error.insert("message".into(), failure.message.as_str().into());
        error.extend(*failure.extras.clone());
        for field in address::IN_FAILURES {
            if let Some((name, Some(node))) = failure.extras.get(field).and_then(Value::as_str).map(address::split) {
                error.extend([(field.into(), name.into()), (format!("{field}_node"), node.into())]);
            }
        }
        let _ = io::stderr().write_all(json_line(&json!({"ok": false, "error": error}), true).as_bytes());
    } else {
        remark(&failure.message);
    }
    failure.code.exit_code().into()
}

/// Prints a message for the user on stderr.
pub fn remark(text: &str) {
    let _ = io::stderr().write_all(format!("hccctl: {}\n", printable(text)).as_bytes());
}

/// Formats a value as JSON that ends in a newline and is safe for a terminal.
pub fn json_line(value: &Value, indented: bool) -> String {
    escape_controls(&if indented { format!("{value:#}\n") } else { format!("{value}\n") })
}

/// Escapes the control characters in JSON text. JSON allows raw DEL and C1 controls, but terminals act on them.
pub fn escape_controls(json: &str) -> String {
    let mut escaped = String::new();
    for c in json.chars() {
        if c.is_control() && c != '\n' { escaped.push_str(&format!("\\u{:04x}", c as u32)) } else { escaped.push(c) }
    }
    escaped
}

/// Returns `row` as JSON, with `fields` added to it or replacing its own.
pub fn with(row: impl Serialize, fields: Value) -> Value {
    let mut row = json!(row);
    if let (Some(row), Value::Object(fields)) = (row.as_object_mut(), fields) {
        row.extend(fields);
    }
    row
}
