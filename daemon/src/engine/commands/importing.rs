//! Imports hello-cc's rows, a page at a time. An interrupted import continues where it stopped.

use std::{collections::HashSet, sync::Arc};

use hcc_proto::{Code, Result, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId},
        locks::{Lock, resource::Resource},
        mail::{Delivery, Recipient},
        numbers::{Counters, Numbered},
        peers::{Ending, Peer},
        tasks::claims::TaskClaim,
        time::WallTime,
    },
    engine::{
        commands::Work,
        transaction::{Transaction, project::ProjectTx},
    },
    store::{
        hello_cc::rows::{OldEvent, OldHandoff, OldLock, OldMessage, OldTask},
        read, write,
        write::{
            board::NewEvent,
            imports::ImportedKind,
            mail::NewMessage,
            tasks::{NewTask, TaskFields},
        },
    },
};

/// What an import carries from one page to the next.
#[derive(Clone, Default)]
pub struct ImportProgress {
    project: ProjectId,
    dry_run: bool,
    /// The project's counters before the import. The numbers above them are reserved for imported rows.
    floor: Counters,
    /// In a dry run, what the project's counters would be.
    dry_run_counters: Counters,
    /// The peers of the source, each with the time at which it joined.
    peers: Arc<Vec<(PeerId, WallTime)>>,
}

impl ImportProgress {
    pub fn new(project: ProjectId, dry_run: bool) -> Self {
        Self { project, dry_run, ..Self::default() }
    }
}

/// One page of rows from a hello-cc database.
pub enum ImportPage {
    /// The first page. `holders` are the owners of the source's locks, each with when its lock expires.
    Start {
        highest: Counters,
        peers: Vec<(Uuid, Peer)>,
        holders: Vec<(PeerId, WallTime)>,
    },
    Tasks(Vec<OldTask>),
    Messages(Vec<OldMessage>),
    Handoffs(Vec<OldHandoff>),
    Events(Vec<OldEvent>),
    /// The source's locks, which are the last page.
    Locks(Vec<(OldLock, Resource)>),
}

/// Imports one page. The reply has the progress for the next, and what this page added.
pub struct Import(pub ImportProgress, pub ImportPage);

impl Work for Import {
    type Reply = (ImportProgress, pb::ImportReport);

    fn run(&self, tx: &mut Transaction) -> Result<Self::Reply> {
        let Self(progress, page) = self;
        if tx.state().is_clustered(progress.project) {
            return Err(Code::BadState.because(
                "an import cannot write to a project that is shared with a cluster; import into a project of its own, \
                 made with `hccctl init` in an empty folder, and move that in with `hccctl project merge`",
            ));
        }
        let mut import =
            PageImport { tx: tx.project(progress.project)?, progress: progress.clone(), added: Default::default() };
        match page {
            ImportPage::Start { highest, peers, holders } => import.start(*highest, peers, holders)?,
            ImportPage::Tasks(tasks) => import.tasks(tasks)?,
            ImportPage::Messages(messages) => import.messages(messages)?,
            ImportPage::Handoffs(handoffs) => import.handoffs(handoffs)?,
            ImportPage::Events(events) => import.events(events)?,
            ImportPage::Locks(locks) => import.locks(locks)?,
        }
        Ok((import.progress, import.added))
    }
}

struct PageImport<'t, 'r> {
    tx: ProjectTx<'t, 'r>,
    progress: ImportProgress,
    added: pb::ImportReport,
}

impl PageImport<'_, '_> {
    /// Returns the rows that were never imported, and marks them as imported unless this is a dry run.
    fn new_among<'a, T>(&mut self, rows: &'a [T], id: impl Fn(&T) -> Uuid) -> Result<Vec<&'a T>> {
        let ids: Vec<_> = rows.iter().map(&id).collect();
        let known: HashSet<_> = self.tx.store().all(read::imports::known(&ids))?.into_iter().collect();
        let new: Vec<_> = rows.iter().filter(|row| !known.contains(&id(row))).collect();
        if !self.progress.dry_run {
            new.iter().for_each(|row| write::imports::put_row(self.tx.store(), self.progress.project, id(row)));
        }
        Ok(new)
    }

    /// Pairs each row with its number in this project: the old one if that is free, or else a new one. A dry run
    /// reports the new numbers but returns no rows, so that nothing is written.
    fn numbered<'a, T>(
        &mut self,
        kind: Numbered,
        rows: Vec<&'a T>,
        old: impl Fn(&T) -> i64,
    ) -> Result<Vec<(&'a T, i64)>> {
        let olds: Vec<_> = rows.iter().map(|row| old(row)).collect();
        let taken = self.tx.store().all(read::numbers::taken(self.progress.project, kind, &olds))?;
        let taken: HashSet<_> = taken.into_iter().collect();
        let mut number = |old: i64| {
            if old > self.progress.floor.highest(kind) && !taken.contains(&old) {
                return old;
            }
            let new = if self.progress.dry_run {
                self.progress.dry_run_counters.draw(kind, self.tx.authority().parity())
            } else {
                self.tx.next_number(kind)
            };
            self.added.renumbered.push(pb::NewNumbers { kind: kind.to_string(), old, new: vec![new] });
            new
        };
        let numbered: Vec<_> = rows.into_iter().zip(olds).map(|(row, old)| (row, number(old))).collect();
        Ok(if self.progress.dry_run { Vec::new() } else { numbered })
    }

    fn start(&mut self, highest: Counters, peers: &[(Uuid, Peer)], holders: &[(PeerId, WallTime)]) -> Result<()> {
        let (project, counters, now) = (self.progress.project, self.tx.project().counters, self.tx.now());
        self.progress.floor = self.tx.store().optional(read::imports::floor(project))?.unwrap_or(counters);
        self.progress.dry_run_counters = counters.at_least(highest);
        self.progress.peers = Arc::new(peers.iter().map(|(_, peer)| (peer.id.clone(), peer.created_at)).collect());
        let new = self.new_among(peers, |(id, _)| *id)?;
        self.added.peers = new.len() as u64;
        if self.progress.dry_run {
            return Ok(());
        }
        write::imports::begin(self.tx.store(), project, self.progress.floor);
        self.tx.raise_counters(highest);
        for (_, peer) in new {
            // hcc knows no process of an imported peer, so one that is not active and holds no lock counts as dead.
            let is_there = peer.is_active(now) || holders.iter().any(|(id, until)| *id == peer.id && *until > now);
            if self.tx.project().roster.get(&peer.id).is_none() {
                self.tx.put_peer(Peer { ended: (!is_there).then_some(Ending::SessionEnded), ..peer.clone() });
            }
        }
        Ok(())
    }

    fn tasks(&mut self, tasks: &[OldTask]) -> Result<()> {
        let (new, project) = (self.new_among(tasks, |task| task.uuid)?, self.progress.project);
        self.added.tasks = new.len() as u64;
        for (old, number) in self.numbered(Numbered::Task, new, |task| task.row.id)? {
            let (task, row, request) = (old.as_task(number), &old.row, old.uuid.into());
            let time = |seconds: Option<i64>| WallTime::from_seconds(seconds.unwrap_or(row.updated_at));
            let (decided_by, store) = (self.tx.authority().decider(), self.tx.task_store());
            let new = NewTask {
                parent: old.parent,
                team_role: row.team_role.as_deref(),
                created_by: &PeerId::local(&row.created_by),
                created_at: WallTime::from_seconds(row.created_at),
                fields: TaskFields { title: Some(&row.title), body: Some(&row.body), priority: Some(row.priority) },
            };
            write::tasks::put_new(store, project, task.key, new);
            write::tasks::put_state(store, project, &task, time(None));
            if let Some(owner) = task.owner.clone() {
                let claim = TaskClaim { request, owner, decided_by, claimed_at: time(row.claimed_at), finished: false };
                write::imports::put_deletable(store, project, ImportedKind::Claim, old.uuid);
                write::tasks::put_claim(store, project, old.uuid, &claim);
            }
            if task.status.is_finished() {
                write::imports::put_deletable(store, project, ImportedKind::Ending, old.uuid);
                write::tasks::put_ending(store, project, &task, request, time(row.completed_at));
            } else if task.claim.is_some() {
                write::tasks::put_claim_state(store, project, &task, time(None));
            }
        }
        Ok(())
    }

    fn messages(&mut self, messages: &[OldMessage]) -> Result<()> {
        let new = self.new_among(messages, |message| message.uuid)?;
        self.added.messages = new.len() as u64;
        self.added.message_reads = new.iter().map(|old| old.reads.len() as u64).sum();
        for (old, number) in self.numbered(Numbered::Message, new, |message| message.row.id)? {
            // The old number orders the inbox, even for a message that gets a new number.
            let position = old.row.id;
            let message = NewMessage {
                uuid: old.uuid,
                number,
                position,
                sender: &PeerId::local(&old.row.sender),
                recipient: &Recipient::from_address(&old.row.recipient),
                task: old.task,
                kind: &old.row.kind,
                reply_to: old.reply_to,
                thread: old.thread,
                wakes: None,
                created_at: WallTime::from_seconds(old.row.created_at),
                body: &old.row.body,
            };
            write::mail::put_message(self.tx.store(), self.progress.project, message);
            for (peer, read_at) in old.inboxes(&self.progress.peers) {
                self.tx.put_delivery(
                    &peer,
                    Delivery { message: old.uuid, position, previewed_at: None, read_at },
                    None,
                );
            }
        }
        Ok(())
    }

    fn handoffs(&mut self, handoffs: &[OldHandoff]) -> Result<()> {
        let new = self.new_among(handoffs, |handoff| handoff.uuid)?;
        self.added.handoffs = new.len() as u64;
        for (old, id) in self.numbered(Numbered::Handoff, new, |handoff| handoff.row.id)? {
            let (handoff, created_at) =
                (pb::Handoff { id, ..old.row.clone() }, WallTime::from_seconds(old.row.created_at));
            write::mail::put_handoff(self.tx.store(), self.progress.project, old.uuid, &handoff, old.task, created_at);
        }
        Ok(())
    }

    fn events(&mut self, events: &[OldEvent]) -> Result<()> {
        let new = self.new_among(events, |event| event.uuid)?;
        self.added.events = new.len() as u64;
        if self.progress.dry_run {
            return Ok(());
        }
        for OldEvent { uuid, kind, actor, task, payload, created_at } in new {
            self.tx.put_event(NewEvent {
                id: *uuid,
                kind,
                actor: actor.as_ref(),
                task: *task,
                payload,
                created_at: *created_at,
            });
        }
        Ok(())
    }

    fn locks(&mut self, locks: &[(OldLock, Resource)]) -> Result<()> {
        let (new, now) = (self.new_among(locks, |(lock, _)| lock.uuid)?, self.tx.now());
        self.added.locks = new.len() as u64;
        let (unexpired, expired): (Vec<_>, Vec<_>) = new.into_iter().partition(|(old, _)| old.expires_at > now);
        self.added.expired_locks = expired.len() as u64;
        // `held` has the locks in force. `all` also has the expired and refused ones, so that every overlap is
        // reported.
        let mut held = self.tx.project().locks.clone();
        let mut all = held.clone();
        for (old, resource) in unexpired.into_iter().chain(expired) {
            let (lock, has_expired) = (old.as_lock(resource.clone()), old.expires_at <= now);
            let rivals = if has_expired { &all } else { &held };
            let rival = rivals.overlapping(resource).find(|other| other.terms.excludes(&lock.terms)).cloned();
            all.put(lock.clone());
            if let Some(other) = rival {
                self.added.overlapping_locks.push(pb::Overlap {
                    resource: old.spelled.clone(),
                    owner: lock.terms.owner.into(),
                    other_resource: other.resource.text,
                    other_owner: other.terms.owner.into(),
                    outcome: if has_expired { "it had expired anyway" } else { "it is not held; the other is" }.into(),
                });
            } else if !has_expired {
                held.put(lock.clone());
                self.hold(lock, old.task)?;
            }
        }
        if !self.progress.dry_run {
            write::imports::finish(self.tx.store(), self.progress.project);
        }
        Ok(())
    }

    fn hold(&mut self, mut lock: Lock, task: Option<Uuid>) -> Result<()> {
        if self.progress.dry_run {
            return Ok(());
        }
        let tx = &mut self.tx;
        lock.terms.task = tx.store().optional(read::tasks::open_key(task))?;
        lock.firm = tx.next_firm();
        if tx.project().roster.get(&lock.terms.owner).is_none() {
            tx.put_peer(Peer::new(lock.terms.owner.clone(), "other", lock.renewed_at.min(tx.now())));
        }
        write::imports::put_deletable(tx.store(), self.progress.project, ImportedKind::Lock, lock.grant.0.into());
        tx.put_lock(lock);
        Ok(())
    }
}
