//! Setting and removing notes.

use hcc_proto::{Result, limits, pb};
use serde_json::json;

use crate::{
    domain::input,
    engine::{
        job::{Caller, Command},
        turn::Turn,
    },
    store,
};

impl Command for pb::SetNoteRequest {
    type Reply = pb::Note;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Note> {
        let key = input::line("note's key", &self.key, limits::NAME)?;
        let value = input::any("note", &self.value, limits::BODY)?;
        let updated_by = turn.me();
        turn.node.store.put_note(turn.project.id, key, value, &updated_by, turn.node.now.wall_ms);
        turn.record("note.set", None, json!({"key": key}));
        Ok(pb::Note { key: key.into(), value: String::new(), updated_by, updated_at: turn.node.now.seconds() })
    }
}

impl Command for pb::RemoveNoteRequest {
    type Reply = pb::Note;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Note> {
        let project = turn.project.id;
        let note = store::notes::get(turn.db().await?, project, self.key.trim()).await?;
        turn.node.store.delete_note(project, &note.key);
        turn.record("note.removed", None, json!({"key": note.key}));
        Ok(note)
    }
}
