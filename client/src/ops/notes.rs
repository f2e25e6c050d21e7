//! Reading and writing notes.

use std::io::IsTerminal;

use hcc_proto::{Result, pb};

use crate::{
    ops::client::Client,
    output::Output,
    text::table::{ago, table},
};

/// How many notes a list shows by default.
pub const LISTED: usize = 100;

pub async fn set(client: &mut Client, key: String, value: String) -> Result<Output> {
    let note = client.call(pb::SetNoteRequest { call: None, key, value: value.clone() }).await?;
    let text = format!("noted {}", note.key);
    Ok(Output::new(pb::Note { value, ..note }, text))
}

/// Fetches a note. Its control characters are left unchanged unless stdout is a terminal.
pub async fn get(client: &mut Client, key: String) -> Result<Output> {
    let note = client.call(pb::GetNoteRequest { call: None, key }).await?;
    if std::io::stdout().is_terminal() {
        return Ok(Output::new(&note, &note.value));
    }
    Ok(Output::verbatim(&note, format!("{}\n", note.value.strip_suffix('\n').unwrap_or(&note.value))))
}

pub async fn list(client: &mut Client, limit: usize) -> Result<Output> {
    let notes = client.list(pb::ListNotesRequest::default(), limit).await?;
    let row = |note: &pb::Note| [note.key.clone(), note.updated_by.clone(), ago(note.updated_at), note.value.clone()];
    Ok(notes.output(&notes.rows, table(["KEY", "BY", "UPDATED", "VALUE"], notes.rows.iter().map(row))))
}
