//! What hooks change too often to store one by one: when a peer was last heard from, and who last edited a file.

use std::{collections::HashSet, path::PathBuf};

use uuid::Uuid;

use crate::{domain::clock::Reading, engine::core::Core};

const SAVE_WITHIN_MS: i64 = 5000;

#[derive(Default)]
pub struct Unsaved {
    peers: HashSet<(Uuid, String)>,
    edits: HashSet<PathBuf>,
    /// In running time.
    pub due_ms: Option<i64>,
}

impl Unsaved {
    pub fn add_peer(&mut self, project: Uuid, name: &str, now: Reading) {
        self.peers.insert((project, name.into()));
        self.due_ms.get_or_insert(now.running_ms + SAVE_WITHIN_MS);
    }

    pub fn add_edit(&mut self, path: PathBuf, now: Reading) {
        self.edits.insert(path);
        self.due_ms.get_or_insert(now.running_ms + SAVE_WITHIN_MS);
    }
}

impl Core {
    /// Memory keeps all of it, so a failure only means trying again.
    pub async fn save_the_unsaved(&mut self) {
        for (project, name) in &self.node.unsaved.peers {
            if let Some(peer) = self.live.projects.get(project).and_then(|project| project.roster.get(name)) {
                self.node.store.put_peer(*project, peer);
            }
        }
        for (path, editors) in
            self.node.unsaved.edits.iter().filter_map(|path| self.live.last_edits.get_key_value(path))
        {
            editors.iter().for_each(|editor| self.node.store.put_last_edit(path, editor));
        }
        if self.needs_reload || self.commit().await.is_err() {
            self.node.store.roll_back().await;
            self.node.unsaved.due_ms = Some(self.node.now.running_ms + SAVE_WITHIN_MS);
        } else {
            self.node.unsaved = Unsaved::default();
        }
    }
}
