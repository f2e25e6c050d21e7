//! Writes hello-cc's rows, a page at a time. An import that was interrupted goes on where it stopped.

use std::{collections::HashSet, sync::Arc};

use hcc_proto::{Result, pb};
use uuid::Uuid;

use crate::{
    domain::{
        locks::{Firm, Lock, LockTable, resource::Resource, settle::TaskClaim},
        peers::{Ending, Peer},
        tasks::TaskKey,
    },
    engine::{core::Core, job::Work, live::Project, signals::Topic, turn::Turn},
    store,
    store::{
        events::Event,
        hello_cc::rows::{OldEvent, OldHandoff, OldLock, OldMessage, OldTask},
        imports::ImportedKind,
        mail::{Delivery, Message},
        numbers::Numbered,
        projects::Counters,
    },
};

/// What an import carries from one page to the next.
#[derive(Clone, Default)]
pub struct Importing {
    pub project: Uuid,
    pub dry_run: bool,
    /// A number above this was free before the import, and is reserved for it.
    floor: Counters,
    /// In a dry run, what the project's counters would be.
    imagined: Counters,
    /// The old peers, each with when it joined.
    peers: Arc<Vec<(String, i64)>>,
}

impl Importing {
    pub fn new(project: Uuid, dry_run: bool) -> Self {
        Self { project, dry_run, ..Self::default() }
    }
}

pub enum Page {
    /// The source's highest numbers, its peers, and the owners of its locks with when each expires.
    Start(Counters, Vec<(Uuid, Peer)>, Vec<(String, i64)>),
    Tasks(Vec<OldTask>),
    Messages(Vec<OldMessage>),
    Handoffs(Vec<OldHandoff>),
    Events(Vec<OldEvent>),
    /// The last.
    Locks(Vec<(OldLock, Resource)>),
}

pub struct Import(pub Importing, pub Page);

impl Work for Import {
    /// With what this page added.
    type Reply = (Importing, pb::ImportReport);

    async fn run(&self, core: &mut Core) -> Result<Self::Reply> {
        let mut step = Step { turn: core.turn(self.0.project)?, import: self.0.clone(), added: Default::default() };
        match &self.1 {
            Page::Start(highest, peers, holders) => step.start(*highest, peers, holders).await?,
            Page::Tasks(tasks) => step.tasks(tasks).await?,
            Page::Messages(messages) => step.messages(messages).await?,
            Page::Handoffs(handoffs) => step.handoffs(handoffs).await?,
            Page::Events(events) => step.events(events).await?,
            Page::Locks(locks) => step.locks(locks).await?,
        }
        step.turn.project.version += u64::from(!self.0.dry_run);
        Ok((step.import, step.added))
    }
}

struct Step<'a> {
    turn: Turn<'a>,
    import: Importing,
    added: pb::ImportReport,
}

impl Step<'_> {
    /// Those that were never imported. They count as imported from now on.
    async fn new_among<'r, T>(&mut self, rows: &'r [T], id: impl Fn(&T) -> Uuid) -> Result<Vec<&'r T>> {
        let known: HashSet<_> =
            store::imports::known(self.turn.db().await?, &Vec::from_iter(rows.iter().map(&id))).await?;
        let new: Vec<_> = rows.iter().filter(|row| !known.contains(&id(row))).collect();
        for row in new.iter().filter(|_| !self.import.dry_run) {
            self.turn.node.store.put_imported(self.import.project, id(row));
        }
        Ok(new)
    }

    /// Each row with its number here. A dry run gets none to write.
    async fn numbered<'r, T>(
        &mut self,
        kind: Numbered,
        rows: Vec<&'r T>,
        old: impl Fn(&T) -> i64,
    ) -> Result<Vec<(&'r T, i64)>> {
        let olds: Vec<_> = rows.iter().map(|row| old(row)).collect();
        let taken = store::imports::taken_numbers(self.turn.db().await?, self.import.project, kind, &olds).await?;
        let mut number = |old: i64| {
            if old > *kind.counter(&mut self.import.floor) && !taken.contains(&old) {
                return old;
            }
            let new = if self.import.dry_run {
                let mut imagined =
                    Project { counters: self.import.imagined, shared: self.turn.project.shared, ..Project::default() };
                let new = imagined.draw(kind, &self.turn.node.partner.pairing);
                self.import.imagined = imagined.counters;
                new
            } else {
                self.turn.next_number(kind)
            };
            self.added.renumbered.push(pb::NewNumbers { kind: kind.to_string(), old, new: vec![new] });
            new
        };
        let numbered: Vec<_> = rows.into_iter().zip(olds).map(|(row, old)| (row, number(old))).collect();
        Ok(if self.import.dry_run { Vec::new() } else { numbered })
    }

    async fn start(&mut self, highest: Counters, peers: &[(Uuid, Peer)], holders: &[(String, i64)]) -> Result<()> {
        let (project, counters, now_ms) = (self.import.project, self.turn.project.counters, self.turn.now_ms());
        self.import.floor = store::imports::floor(self.turn.db().await?, project).await?.unwrap_or(counters);
        self.import.imagined = counters.at_least(highest);
        self.import.peers = Arc::new(peers.iter().map(|(_, peer)| (peer.name.clone(), peer.created_ms)).collect());
        let new = self.new_among(peers, |(id, _)| *id).await?;
        self.added.peers = new.len() as u64;
        if self.import.dry_run {
            return Ok(());
        }
        self.turn.node.store.put_import_floor(project, self.import.floor);
        self.turn.node.store.put_import_namespace(project);
        self.turn.raise_counters(highest);
        for (_, peer) in new {
            // hcc knows none of their processes. The long silent count as dead, or nothing would ever clear them away.
            let is_there = peer.is_active(now_ms)
                || holders.iter().any(|(name, until_ms)| *name == peer.name && *until_ms > now_ms);
            if self.turn.project.roster.get(&peer.name).is_none() {
                self.turn.put_peer(Peer { ended: (!is_there).then_some(Ending::SessionEnded), ..peer.clone() });
            }
        }
        Ok(())
    }

    async fn tasks(&mut self, tasks: &[OldTask]) -> Result<()> {
        let (new, project) = (self.new_among(tasks, |task| task.uuid).await?, self.import.project);
        self.added.tasks = new.len() as u64;
        for (old, number) in self.numbered(Numbered::Task, new, |task| task.row.id).await? {
            let (task, decided_by, store) = (old.as_task(number), self.turn.decider(), &mut self.turn.node.store);
            let [updated_ms, claimed_ms, ended_ms] = [None, task.row.claimed_at, task.row.completed_at]
                .map(|time| time.unwrap_or(task.row.updated_at) * 1000);
            store.put_new_task(project, &task, old.parent, task.row.created_at * 1000, updated_ms);
            if let Some(owner) = task.row.owner.clone() {
                store.put_imported_standing(project, ImportedKind::Claim, old.uuid);
                store.put_claim(
                    project,
                    old.uuid,
                    &TaskClaim { request: old.uuid, owner, decided_by, claimed_ms, finished: false },
                );
            }
            if task.status.is_finished() {
                store.put_imported_standing(project, ImportedKind::Ending, old.uuid);
                store.put_task_ending(project, &task, old.uuid, ended_ms);
            } else if task.claim.is_some() {
                store.put_claim_state(project, old.uuid, old.uuid, task.status, updated_ms);
            }
        }
        Ok(())
    }

    async fn messages(&mut self, messages: &[OldMessage]) -> Result<()> {
        let (new, project) = (self.new_among(messages, |message| message.uuid).await?, self.import.project);
        (self.added.messages, self.added.message_reads) =
            (new.len() as u64, new.iter().map(|old| old.reads.len() as u64).sum());
        for (old, id) in self.numbered(Numbered::Message, new, |message| message.row.id).await? {
            let OldMessage { uuid, task, reply_to, thread, .. } = *old;
            let (task, row) = (task.map(|uuid| TaskKey { uuid, number: 0 }), pb::Message { id, ..old.row.clone() });
            // Their old numbers keep them in order, whichever of them get new ones.
            let (position, created_ms) = (old.row.id, row.created_at * 1000);
            let message = Message { uuid, task, reply_to, thread, row };
            self.turn.node.store.put_message(project, &message, &old.row.body, (position, created_ms), None);
            for (peer, read_ms) in old.inboxes(&self.import.peers) {
                self.turn.deliver(peer, Delivery { position, message: uuid, previewed_ms: None, read_ms });
            }
        }
        Ok(())
    }

    async fn handoffs(&mut self, handoffs: &[OldHandoff]) -> Result<()> {
        let new = self.new_among(handoffs, |handoff| handoff.uuid).await?;
        self.added.handoffs = new.len() as u64;
        for (old, id) in self.numbered(Numbered::Handoff, new, |handoff| handoff.row.id).await? {
            let handoff = pb::Handoff { id, ..old.row.clone() };
            self.turn.node.store.put_handoff(
                self.import.project,
                old.uuid,
                &handoff,
                old.task,
                handoff.created_at * 1000,
            );
        }
        Ok(())
    }

    async fn events(&mut self, events: &[OldEvent]) -> Result<()> {
        let (new, project) = (self.new_among(events, |event| event.uuid).await?, self.import.project);
        self.added.events = new.len() as u64;
        for old in new.into_iter().filter(|_| !self.import.dry_run) {
            let event =
                Event { kind: &old.kind, actor: old.actor.as_deref(), task: old.task, payload: old.payload.clone() };
            self.turn.node.store.put_event(project, old.uuid, event, old.created_ms);
            self.turn.node.batch.topics.insert(Topic::Events(project));
        }
        Ok(())
    }

    async fn locks(&mut self, locks: &[(OldLock, Resource)]) -> Result<()> {
        let (new, now_ms) = (self.new_among(locks, |(lock, _)| lock.uuid).await?, self.turn.now_ms());
        let (mut held, mut all) = (LockTable::default(), LockTable::default());
        self.turn
            .project
            .locks
            .all()
            .for_each(|lock| [&mut held, &mut all].into_iter().for_each(|table| table.put(lock.clone())));
        let (unexpired, expired): (Vec<_>, Vec<_>) = new.into_iter().partition(|(old, _)| old.expires_ms > now_ms);
        (self.added.locks, self.added.expired_locks) = ((unexpired.len() + expired.len()) as u64, expired.len() as u64);
        for (old, resource) in unexpired.into_iter().chain(expired) {
            let (lock, has_expired) = (old.as_lock(resource.clone()), old.expires_ms <= now_ms);
            let rivals = if has_expired { &all } else { &held };
            let rival = rivals.overlapping(resource).find(|other| other.terms.excludes(&lock.terms)).cloned();
            all.put(lock.clone());
            if let Some(other) = rival {
                self.added.overlapping_locks.push(pb::Overlap {
                    resource: old.spelled.clone(),
                    owner: lock.terms.owner,
                    other_resource: other.resource.text,
                    other_owner: other.terms.owner,
                    outcome: if has_expired { "it had expired anyway" } else { "it is not held; the other is" }.into(),
                });
            } else if !has_expired {
                held.put(lock.clone());
                self.hold(lock, old.task).await?;
            }
        }
        if !self.import.dry_run {
            self.turn.node.store.delete_import_floor(self.import.project);
        }
        Ok(())
    }

    async fn hold(&mut self, mut lock: Lock, task: Option<Uuid>) -> Result<()> {
        if !self.import.dry_run {
            lock.terms.task = store::tasks::open_key(self.turn.db().await?, task).await?;
            lock.firm = self.turn.decider().map(|decided_by| Firm { fence: self.turn.next_fence(), decided_by });
            if self.turn.project.roster.get(&lock.terms.owner).is_none() {
                self.turn.put_peer(Peer::new(&lock.terms.owner, "other", lock.renewed_ms.min(self.turn.now_ms())));
            }
            self.turn.node.store.put_imported_standing(self.import.project, ImportedKind::Lock, lock.grant.0);
            self.turn.put_lock(lock);
        }
        Ok(())
    }
}
