//! Keeps the state of one tree's uncommitted files, and turns each new content into a stored change.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_proto::{Failure, Result};
use imbl::OrdMap;
use rusqlite::Connection;

use crate::{
    domain::{
        changes::{
            FileState, Owner, Owners, Snapshot, version_of,
            work::{Step, Work},
        },
        edits::{
            Effect, authors,
            authors::{Author, Certainty, OpenCall},
        },
        ids::PeerId,
        secret::Digest,
        time::WallTime,
    },
    store::changes::{ChangeStore, TreeId, pruning, read, write, write::NewChange},
};

/// The states of a tree's files by path. A clone shares its memory.
pub type FileStates = OrdMap<PathBuf, Arc<FileState>>;

/// One file as a look at the tree found it.
#[derive(Default)]
pub struct Sighting {
    pub path: PathBuf,
    pub content: Option<Snapshot>,
    /// For a file that has no state yet, its content at the previous look.
    pub earlier: Option<Snapshot>,
    /// The file in the last commit, if that may have changed since the previous look.
    pub committed: Option<Option<Snapshot>>,
    pub is_ignored: bool,
    /// Whether the record is only now learning of the file, so that a difference is no change.
    pub is_first: bool,
    /// Whether a commit that was made since the previous look holds the file.
    pub was_committed: bool,
}

/// A change that a look has found.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// Its number, or `None` if it could not be stored.
    pub id: Option<i64>,
    /// The file's absolute path.
    pub path: PathBuf,
    pub change: NewChange,
    pub is_reformat: bool,
}

/// What one sighting changes.
struct Update {
    path: PathBuf,
    state: Option<FileState>,
    contents: Vec<Snapshot>,
    recorded: Option<Recorded>,
    replaced_hunks: Vec<(Digest, Owners)>,
    /// The peers whose work in the file has all been committed.
    committed_peers: BTreeSet<PeerId>,
}

/// The files of one tree whose content git does not hold.
pub struct Files {
    pub tree: TreeId,
    dir: PathBuf,
    store: Arc<ChangeStore>,
    size_limit: u64,
    pub states: FileStates,
    /// Whether unchanged files keep their state too, because there is no git to hold them.
    pub keeps_all: bool,
    /// The files whose state could not be stored, and why.
    pub unsaved: BTreeSet<PathBuf>,
    pub failure: Option<Failure>,
    /// Whether the size limit has cost uncommitted work since the tree was opened.
    pub has_pruned_work: bool,
    /// The files in which a new commit has taken a peer's work, each with that peer. The recorder collects them.
    pub committed: Vec<(PathBuf, PeerId)>,
}

impl Files {
    pub fn load(store: Arc<ChangeStore>, tree: TreeId, dir: &Path, size_limit: u64) -> Result<Self> {
        let states = store.with(|db| read::files(db, tree))?.into_iter().map(|(path, state)| (path, Arc::new(state)));
        Ok(Self {
            tree,
            dir: dir.into(),
            store,
            size_limit,
            states: states.collect(),
            keeps_all: false,
            unsaved: BTreeSet::new(),
            failure: None,
            has_pruned_work: false,
            committed: Vec::new(),
        })
    }

    /// Returns a sighting unless it shows nothing new. A file that is new outside git, or that a rule now ignores, gets
    /// its present content as its committed one, unless it holds a peer's work.
    pub fn news_in(&self, mut seen: Sighting) -> Option<Sighting> {
        let state = self.states.get(&seen.path);
        if seen.is_first && self.keeps_all {
            seen.earlier = seen.content.clone();
            return Some(seen);
        }
        if let Some(state) = state.filter(|state| seen.is_ignored && !state.is_ignored) {
            if state.work.owners().all(|owner| owner.named_peer().is_none()) {
                seen.committed = Some(seen.content.clone());
                seen.is_ignored = false;
            }
            return Some(seen);
        }
        let previous = state.map_or(version_of(&seen.earlier), |state| state.current);
        (previous != version_of(&seen.content) || seen.committed.is_some() || self.unsaved.contains(&seen.path))
            .then_some(seen)
    }

    /// Returns the owners of each uncommitted content that is gone from its path, so that a renamed file keeps them.
    fn owners_of_removed(&self, sightings: &[Sighting]) -> HashMap<Digest, Owners> {
        let removed =
            sightings.iter().filter(|seen| seen.content.is_none()).filter_map(|seen| self.states.get(&seen.path));
        let is_known = |owner: &&Owner| matches!(owner, Owner::Named { .. } | Owner::Outside);
        removed
            .filter_map(|state| Some((state.current?.digest, state.work.owners().filter(is_known).cloned().collect())))
            .collect()
    }

    /// Records what the sightings show. If they cannot be stored, the states in memory still follow the files, so that
    /// the guard goes on.
    pub fn record(&mut self, sightings: Vec<Sighting>, open: &[OpenCall], now: WallTime) -> Result<Vec<Recorded>> {
        if sightings.is_empty() {
            return Ok(Vec::new());
        }
        let moved = self.owners_of_removed(&sightings);
        let mut updates: Vec<_> =
            sightings.into_iter().map(|it| self.compare(it, &moved, open, now)).collect::<Result<_>>()?;
        match self.store.clone().with(|db| self.save(db, &updates, now)) {
            Ok(ids) => {
                for (update, id) in updates.iter_mut().zip(ids) {
                    self.unsaved.remove(&update.path);
                    update.recorded.iter_mut().for_each(|recorded| recorded.id = id);
                }
                self.failure.take_if(|_| self.unsaved.is_empty());
            }
            Err(failure) => {
                self.unsaved.extend(updates.iter().map(|update| update.path.clone()));
                self.failure = Some(failure);
            }
        }
        let mut found = Vec::new();
        for Update { path, state, recorded, committed_peers, .. } in updates {
            self.committed.extend(committed_peers.into_iter().map(|peer| (path.clone(), peer)));
            match state {
                Some(state) => self.states.insert(path, state.into()),
                None => self.states.remove(&path),
            };
            found.extend(recorded);
        }
        Ok(found)
    }

    /// Compares a sighting with the file's state.
    fn compare(
        &self,
        seen: Sighting,
        moved: &HashMap<Digest, Owners>,
        open: &[OpenCall],
        now: WallTime,
    ) -> Result<Update> {
        let stored = |version| self.store.with(|db| read::snapshot(db, version));
        let (known, full_path) = (self.states.get(&seen.path), self.dir.join(&seen.path));
        let (old_committed, before, mut work) = match known {
            Some(state) => (stored(state.committed)?, stored(state.current)?, state.work.clone()),
            None => (seen.earlier.clone(), seen.earlier, Work::default()),
        };
        let author =
            if seen.is_first { Author::OUTSIDE } else { authors::attribute(open, &full_path, &before, &seen.content) };
        let (mut authors, is_named) = (author.owners(), author.certainty == Certainty::Named);
        if let (None, Some(owners)) = (&before, seen.content.as_ref().and_then(|file| moved.get(&file.version.digest)))
        {
            authors.extend(owners.iter().cloned());
        }
        let new_committed = seen.committed.as_ref().unwrap_or(&old_committed);
        let is_clean = version_of(new_committed) == version_of(&seen.content);
        // A lookup that fails only leaves the hunk with its present author.
        let stored_owners = |hunk| self.store.with(|db| read::former_owners(db, self.tree, &seen.path, hunk)).ok()?;
        let (mut recorded, mut replaced_hunks) = (None, Vec::new());

        if version_of(&before) != version_of(&seen.content) {
            let is_recovery = author.is_recovery();
            let former_owners = |hunk| {
                let may_bring_back = is_recovery || !is_named || author.target.as_ref()?.effect == Effect::Discard;
                may_bring_back.then(|| stored_owners(hunk))?
            };
            let mut outcome = work.after(&Step {
                committed: &old_committed,
                before: &before,
                after: &seen.content,
                authors: &authors,
                is_deliberate: author.is_deliberate(),
                former_owners: &former_owners,
            });
            let is_expected = author.is_deliberate() || author.certainty == Certainty::Outside;
            let is_own = |owner: &Owner| author.call().is_some_and(|call| owner.peer() == Some(&call.peer));
            let is_siblings = |owner: &Owner| {
                let own = author.call().and_then(|call| call.agent.as_ref()?.subagent.as_ref());
                matches!(owner, Owner::Named { subagent: Some(other), .. } if own.is_some_and(|own| own != other))
            };
            let git_has_it = seen.was_committed && !is_named;
            outcome.lost.retain(|owner| !is_expected && !git_has_it && (!is_own(owner) || is_siblings(owner)));
            // A checkout, merge or pull that goes from one committed content to another is nobody's work.
            let is_checkout = is_clean && !is_named && version_of(&before) == version_of(&old_committed);
            if !seen.is_first && !is_checkout {
                let is_counted = before.iter().chain(&seen.content).all(|file| file.text().is_some());
                let change = NewChange {
                    before: version_of(&before),
                    after: version_of(&seen.content),
                    author,
                    added: if is_counted { outcome.added } else { 0 },
                    removed: if is_counted { outcome.removed } else { 0 },
                    lost: outcome.lost,
                    created_at: now,
                };
                recorded = Some(Recorded { id: None, path: full_path, change, is_reformat: outcome.is_reformat });
            }
            work = outcome.work;
            replaced_hunks = outcome.replaced;
        }

        let mut committed_peers = BTreeSet::new();
        if version_of(new_committed) != version_of(&old_committed) {
            committed_peers.extend(work.owners().filter_map(Owner::named_peer).cloned());
            replaced_hunks.extend(work.fingerprints(&old_committed, &seen.content));
            work = work.against(new_committed, &seen.content, &stored_owners, &authors);
            committed_peers.retain(|peer| work.owners().all(|owner| owner.named_peer() != Some(peer)));
        }
        let is_kept = !is_clean || seen.is_ignored || (self.keeps_all && seen.content.is_some());
        let state = is_kept.then(|| FileState {
            committed: version_of(new_committed),
            current: version_of(&seen.content),
            work,
            is_ignored: seen.is_ignored,
            changed_at: now,
        });
        let mut contents = Vec::from_iter(before.filter(|_| recorded.is_some()));
        contents.extend(seen.committed.unwrap_or(old_committed).filter(|_| is_kept));
        contents.extend(seen.content.filter(|_| is_kept || recorded.is_some()));
        Ok(Update { path: seen.path, state, contents, recorded, replaced_hunks, committed_peers })
    }

    /// Stores the updates in one transaction, and returns the number of each one's change.
    fn save(&mut self, db: &mut Connection, updates: &[Update], now: WallTime) -> rusqlite::Result<Vec<Option<i64>>> {
        let contents = updates.iter().flat_map(|update| &update.contents);
        let needed: usize = contents.filter_map(|file| file.bytes.as_ref()).map(Vec::len).sum();
        self.has_pruned_work |= pruning::make_room(db, needed as u64, self.size_limit, now)?;
        let (tx, mut ids) = (db.transaction()?, Vec::new());
        for Update { path, state, contents, recorded, replaced_hunks, committed_peers } in updates {
            let stored_bytes =
                contents.iter().map(|file| write::put_content(&tx, file)).sum::<rusqlite::Result<_>>()?;
            let add = |recorded: &Recorded| write::add_change(&tx, self.tree, path, &recorded.change, stored_bytes);
            ids.push(recorded.as_ref().map(add).transpose()?);
            write::put_file(&tx, self.tree, path, state.as_ref())?;
            for hunk in replaced_hunks {
                write::put_former_hunk(&tx, (self.tree, path), hunk, now)?;
            }
            if !state.as_ref().is_some_and(FileState::is_uncommitted) {
                write::mark_settled(&tx, self.tree, path, None)?;
            }
            for peer in committed_peers {
                write::mark_settled(&tx, self.tree, path, Some(peer))?;
            }
        }
        tx.commit()?;
        Ok(ids)
    }

    /// Gives the work of `from` to `to`, in the files that `selects` picks.
    pub fn pass_on(&mut self, from: &PeerId, to: &PeerId, selects: impl Fn(&Path) -> bool) -> Result<()> {
        let is_giver = |owner: &Owner| owner.named_peer() == Some(from);
        for (path, state) in self.states.clone() {
            if selects(&path) && state.work.owners().any(is_giver) {
                let mut state = FileState::clone(&state);
                state.work.pass_on(is_giver, &Owner::Named { peer: to.clone(), subagent: None });
                self.store.with(|db| write::put_file(db, self.tree, &path, Some(&state)))?;
                self.states.insert(path, state.into());
            }
        }
        Ok(())
    }

    /// Stops following the ignored files that `selects` picks.
    pub fn drop_ignored(&mut self, selects: impl Fn(&Path, &FileState) -> bool) -> Result<()> {
        for (path, state) in self.states.clone() {
            if state.is_ignored && selects(&path, &state) {
                self.store.with(|db| {
                    write::put_file(db, self.tree, &path, None)?;
                    write::mark_settled(db, self.tree, &path, None)
                })?;
                self.states.remove(&path);
            }
        }
        Ok(())
    }
}
