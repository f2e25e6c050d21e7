//! Holds what the engine owns from one transaction to the next.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::LocalBoxFuture;
use hcc_proto::{Failure, Result};
use hcc_replica::Inbound;
use uuid::Uuid;

use crate::{
    config::Config,
    domain::{
        ids::{ProjectId, RequestId},
        peers::Process,
        time::{Now, Uptime},
    },
    engine::{
        state::{State, load, project::Project, shared::Shared, view::View},
        transaction::Transaction,
    },
    host::{clock::Clock, system::Host},
    store::{replies::Replies, writer::Writer},
};

/// The committed state, the database connection and the other things that each transaction borrows.
pub struct Resources {
    pub(super) committed: Arc<State>,
    pub(super) store: Writer,
    pub(super) replies: Replies,
    pub(super) host: Box<dyn Host>,
    /// The open link. Its state cannot be rolled back, so a failed transaction closes it.
    pub(super) link: Option<OpenLink>,
    pub(super) shared: Arc<Shared>,
    pub(super) config: Config,
}

/// The engine's end of the link to the partner.
pub struct OpenLink {
    pub id: Uuid,
    pub inbound: Inbound,
    /// The digests of the ids of the projects that the partner has registered.
    pub offered: BTreeSet<Vec<u8>>,
    /// Whether the partner is refusing this node's rows, and so does not hear of this node's peers.
    pub is_refused: bool,
}

impl Resources {
    pub fn load(mut store: Writer, mut host: Box<dyn Host>, clock: Arc<dyn Clock>, config: Config) -> Result<Self> {
        let committed = Arc::new(load::at_start(&mut store, clock.now())?);
        watch_processes(&committed, &mut *host)?;
        host.publish_roots(&committed.roots)?;
        let shared = Arc::new(Shared::new(committed.clone(), clock, config.guard));
        Ok(Self { replies: Replies::load(&mut store)?, committed, store, host, link: None, shared, config })
    }

    pub fn has_kept_reply(&self, request: RequestId) -> bool {
        self.replies.has(request)
    }

    /// Runs a transaction whose commit does not wait for the disk, for rows that can be fetched again.
    pub fn run_unsynced<T>(&mut self, now: Now, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        self.store.set_synced(false);
        let outcome = Transaction::run(self, now, work);
        self.store.set_synced(true);
        outcome
    }

    /// Like [`Self::run_unsynced`], while other hosts wait for the head. It leaves any checkpoint to a later commit.
    pub fn run_under_head<T>(&mut self, now: Now, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        self.store.allow_checkpoints(false)?;
        let outcome = self.run_unsynced(now, work);
        self.store.allow_checkpoints(true).and(outcome)
    }

    pub fn into_store(self) -> Writer {
        self.store
    }

    pub fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    pub fn committed(&self) -> &State {
        &self.committed
    }

    pub fn now(&self) -> Now {
        self.shared.clock.now()
    }

    /// Tells the clock that the engine has woken, and when its timer was due. See [`Clock::woke_for`].
    pub fn woke_for(&self, due: Uptime) {
        self.shared.clock.woke_for(due);
    }

    /// Returns a future that completes when a watched process may have exited.
    pub fn any_exit(&self) -> LocalBoxFuture<'_, ()> {
        self.host.any_exit()
    }

    pub fn take_exits(&mut self) -> Vec<Process> {
        self.host.take_exits()
    }

    pub fn read(&mut self, now: Now) -> ReadTx<'_> {
        ReadTx { state: &self.committed, store: &mut self.store, replies: &self.replies, shared: &self.shared, now }
    }
}

pub(super) fn watch_processes(state: &State, host: &mut dyn Host) -> Result<()> {
    for process in state.real_projects().flat_map(Project::watched_processes) {
        host.watch(process).map_err(|error| Failure::io(format!("watching pid {}", process.pid), error))?;
    }
    Ok(())
}

/// A read's access to the committed state and to the database.
pub struct ReadTx<'r> {
    pub state: &'r State,
    pub store: &'r mut Writer,
    pub replies: &'r Replies,
    shared: &'r Shared,
    pub now: Now,
}

impl<'r> ReadTx<'r> {
    pub fn view(&self, project: ProjectId) -> Result<View<'r>> {
        Ok(View { state: self.state, project: self.state.project(project)?, shared: self.shared, now: self.now })
    }
}
