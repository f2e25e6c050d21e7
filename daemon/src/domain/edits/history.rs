//! Records when each peer last edited each file on this host. The git guard uses that to tell whose uncommitted work a
//! file holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::domain::{
    ids::{PeerId, ProjectId},
    time::WallTime,
};

/// One peer's latest edit of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct LastEdit {
    pub project: ProjectId,
    pub peer: PeerId,
    pub edited_at: WallTime,
}

impl LastEdit {
    fn is_by(&self, project: ProjectId, peer: &PeerId) -> bool {
        self.project == project && self.peer == *peer
    }
}

/// The last edits of each file, by absolute path. Edits come too often to store one by one, so it also tracks which
/// files the engine has yet to save.
#[derive(Debug, Default)]
pub struct EditHistory {
    by_path: BTreeMap<PathBuf, Vec<LastEdit>>,
    unsaved: BTreeSet<PathBuf>,
}

impl EditHistory {
    pub fn from_stored(edits: Vec<(PathBuf, LastEdit)>) -> Self {
        let mut history = Self::default();
        for (path, edit) in edits {
            history.by_path.entry(path).or_default().push(edit);
        }
        history
    }

    pub fn record(&mut self, path: PathBuf, edit: LastEdit) {
        let edits = self.by_path.entry(path.clone()).or_default();
        edits.retain(|other| !other.is_by(edit.project, &edit.peer));
        edits.push(edit);
        self.unsaved.insert(path);
    }

    /// Returns the edits of the files below `top`, each with its path relative to `top`.
    pub fn below<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a Path, &'a LastEdit)> {
        let files = self.by_path.range(top.to_owned()..);
        let below = files.map_while(move |(path, edits)| Some((path.strip_prefix(top).ok()?, edits)));
        below.flat_map(|(path, edits)| edits.iter().map(move |edit| (path, edit)))
    }

    pub fn paths_edited_by(&self, project: ProjectId, peer: &PeerId) -> Vec<PathBuf> {
        let edited = self.by_path.iter().filter(|(_, edits)| edits.iter().any(|edit| edit.is_by(project, peer)));
        edited.map(|(path, _)| path.clone()).collect()
    }

    /// Returns the files whose edits are not stored yet, each with its edits.
    pub fn unsaved(&self) -> Vec<(PathBuf, Vec<LastEdit>)> {
        self.unsaved.iter().map(|path| (path.clone(), self.by_path.get(path).cloned().unwrap_or_default())).collect()
    }

    /// Notes that the result of [`Self::unsaved`] is stored. A file that was edited again since stays unsaved.
    pub fn mark_saved(&mut self, saved: Vec<(PathBuf, Vec<LastEdit>)>) {
        for (path, edits) in saved {
            if self.by_path.get(&path).is_none_or(|current| *current == edits) {
                self.unsaved.remove(&path);
            }
        }
    }

    pub fn forget_peer(&mut self, project: ProjectId, peer: &PeerId) {
        self.update(|edits| edits.retain(|edit| !edit.is_by(project, peer)));
    }

    /// Moves a project's edits to the project that it was merged into, or drops them if it was purged.
    pub fn end_project(&mut self, project: ProjectId, heir: Option<ProjectId>) {
        self.update(|edits| match heir {
            Some(heir) => edits.iter_mut().filter(|edit| edit.project == project).for_each(|edit| edit.project = heir),
            None => edits.retain(|edit| edit.project != project),
        });
    }

    fn update(&mut self, change: impl Fn(&mut Vec<LastEdit>)) {
        self.by_path.retain(|_, edits| {
            change(edits);
            !edits.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::wall;

    #[test]
    fn an_edit_during_a_save_stays_unsaved() {
        let edit = |ms| LastEdit { project: ProjectId::NONE, peer: "a".into(), edited_at: wall(ms) };
        let mut history = EditHistory::default();
        history.record("/x".into(), edit(1));
        history.record("/y".into(), edit(1));
        let saving = history.unsaved();
        history.record("/y".into(), edit(2));
        history.mark_saved(saving);
        assert_eq!(history.unsaved(), [("/y".into(), vec![edit(2)])]);
    }
}
