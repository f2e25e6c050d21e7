//! Holds the state that the engine shares with the rest of the daemon.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

use crate::{
    domain::{
        edits::{
            GuardMode,
            claims::{ClaimFilter, EditClaims},
        },
        ids::ProjectId,
    },
    engine::state::{State, signals::Signals, status::NodeStatus},
    host::clock::Clock,
};

/// What code outside the engine can use without going through the engine's queue.
pub struct Shared {
    published: Mutex<Published>,
    status: watch::Sender<Arc<NodeStatus>>,
    is_storing: watch::Sender<bool>,
    /// It is notified when claims may have ended before their time.
    pub claims_ended: watch::Sender<()>,
    pub signals: Signals,
    pub clock: Arc<dyn Clock>,
    pub guard_mode: GuardMode,
}

/// The last committed state, and the edits that the guard has let through.
///
/// One mutex protects both, so the guard judges an edit and claims its file in one step, and two agents never both get
/// a file. The engine holds the mutex only briefly, and never during a disk write.
pub struct Published {
    pub state: Arc<State>,
    pub claims: BTreeMap<ProjectId, EditClaims>,
}

/// A change to the guard's edit claims. It takes effect only if its transaction commits.
pub enum EditChange {
    EndClaims(ProjectId, Box<ClaimFilter>),
    /// The project was merged into `heir`, or was purged if there is none.
    EndProject {
        project: ProjectId,
        heir: Option<ProjectId>,
    },
}

impl Shared {
    pub fn new(state: Arc<State>, clock: Arc<dyn Clock>, guard_mode: GuardMode) -> Self {
        Self {
            status: watch::Sender::new(state.status.clone()),
            published: Mutex::new(Published { state, claims: BTreeMap::new() }),
            is_storing: watch::Sender::new(true),
            claims_ended: watch::Sender::new(()),
            signals: Signals::default(),
            clock,
            guard_mode,
        }
    }

    /// Locks the published state. Release the lock quickly, because the guard and the engine both wait for it.
    pub fn published(&self) -> MutexGuard<'_, Published> {
        self.published.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads a project's edit claims.
    pub fn with_claims<T>(&self, project: ProjectId, look: impl FnOnce(&EditClaims) -> T) -> T {
        look(self.published().claims.get(&project).unwrap_or(&EditClaims::default()))
    }

    pub fn watch_status(&self) -> watch::Receiver<Arc<NodeStatus>> {
        self.status.subscribe()
    }

    /// Returns a receiver that says whether the last write reached the disk.
    pub fn watch_storing(&self) -> watch::Receiver<bool> {
        self.is_storing.subscribe()
    }

    pub(in crate::engine) fn set_storing(&self, is_storing: bool) {
        self.is_storing.send_if_modified(|old| std::mem::replace(old, is_storing) != is_storing);
    }

    /// Makes `state` the committed state that others see, and applies `changes` under the same lock.
    pub(in crate::engine) fn publish(&self, state: Arc<State>, changes: Vec<EditChange>) {
        let status = state.status.clone();
        let mut published = self.published();
        published.state = state;
        let ends_claims = !changes.is_empty();
        for change in changes {
            published.apply(change);
        }
        drop(published);
        if ends_claims {
            self.claims_ended.send_replace(());
        }
        self.status.send_if_modified(|old| !Arc::ptr_eq(&std::mem::replace(old, status.clone()), &status));
    }
}

impl Published {
    fn apply(&mut self, change: EditChange) {
        match change {
            EditChange::EndClaims(project, filter) => {
                if let Some(claims) = self.claims.get_mut(&project) {
                    claims.end(&filter);
                }
            }
            EditChange::EndProject { project, heir } => {
                if let Some((claims, heir)) = self.claims.remove(&project).zip(heir) {
                    self.claims.entry(heir).or_default().absorb(claims);
                }
            }
        }
    }
}
