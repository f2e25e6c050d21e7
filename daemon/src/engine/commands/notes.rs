//! Sets and removes a project's notes.

use hcc_proto::{Result, limits, pb};
use serde_json::json;

use crate::{
    domain::input,
    engine::{
        commands::{Caller, Command},
        transaction::project::ProjectTx,
    },
    store::{read, write},
};

impl Command for pb::SetNoteRequest {
    type Reply = pb::Note;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Note> {
        let key = input::line("note's key", &self.key, limits::NAME)?;
        let value = input::any("note", &self.value, limits::BODY)?;
        let (project, me, now) = (tx.id(), tx.me(), tx.now());
        write::board::put_note(tx.store(), project, key, value, &me, now);
        tx.record("note.set", None, json!({"key": key}));
        Ok(pb::Note { key: key.into(), value: String::new(), updated_by: me.into(), updated_at: now.seconds() })
    }
}

impl Command for pb::RemoveNoteRequest {
    type Reply = pb::Note;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Note> {
        let (project, key) = (tx.id(), self.key.trim());
        let note = tx.store().optional(read::notes::get(project, key))?.ok_or_else(|| read::notes::not_found(key))?;
        write::board::delete_note(tx.store(), project, key);
        tx.record("note.removed", None, json!({"key": key}));
        Ok(note)
    }
}
