//! What the arbiter keeps in memory, so that deciding needs no disk.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};

use hcc_proto::{Result, address};
use uuid::Uuid;

use crate::{
    domain::{
        edits::EditClaims,
        locks::{GrantKey, LockTable},
        pairing,
        pairing::Pairing,
        peers::{Process, Roster},
        secret::Digest,
        terminals::Terminal,
        tokens::Token,
    },
    engine::{
        briefing::Briefing,
        waiters::Waiter,
        wakes::{Interest, Sleeper},
    },
    store,
    store::{
        Db,
        edits::Editor,
        numbers::Numbered,
        projects::{Counters, Root},
    },
};

#[derive(Default)]
pub struct Live {
    pub projects: HashMap<Uuid, Project>,
    pub roots: BTreeMap<PathBuf, Root>,
    pub last_edits: BTreeMap<PathBuf, Vec<Editor>>,
    pub tokens: BTreeMap<Digest, Token>,
}

#[derive(Default)]
pub struct Project {
    pub id: Uuid,
    pub name: String,
    pub shared: bool,
    pub counters: Counters,
    pub roster: Roster,
    pub locks: LockTable,
    /// By local peer. A task may be assigned to a name that has not joined yet.
    pub unread: HashMap<String, Unread>,
    pub terminals: BTreeMap<Uuid, Terminal>,

    // The rest is never stored.
    pub waiters: Vec<Waiter>,
    /// What agents were refused, oldest first. They are told when it comes free.
    pub interests: Vec<Interest>,
    pub sleepers: HashMap<String, Sleeper>,
    pub claims: EditClaims,
    pub briefings: HashMap<String, Briefing>,
    /// Rises whenever an agent's context may have changed.
    pub version: u64,
    /// The locks that no longer count until the next sync. Each is its owner's again unless it is granted anew.
    pub lapsed_locks: LockTable,
    /// On a joiner: the locks whose TTL was raised lately, each with when.
    pub extended_locks: Vec<(GrantKey, i64)>,
    /// What has come from the partner since the home last settled.
    pub unsettled_locks: BTreeSet<GrantKey>,
    pub claims_are_unsettled: bool,
    pub has_withdrawals: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Unread {
    pub all: u32,
    /// Those that no hook has previewed.
    pub new: u32,
}

impl Project {
    pub fn unread_of(&self, peer: &str) -> Unread {
        self.unread.get(peer).copied().unwrap_or_default()
    }

    pub fn draw(&mut self, kind: Numbered, pairing: &Pairing) -> i64 {
        let draws_odd = pairing.partner.as_ref().filter(|_| self.shared).map(|partner| partner.draws_odd);
        let counter = kind.counter(&mut self.counters);
        *counter = pairing::next_number(*counter, draws_odd);
        *counter
    }

    pub fn processes(&self) -> impl Iterator<Item = Process> {
        let of_peers = self.roster.all().flat_map(|peer| peer.watched_processes());
        let running = self.terminals.values().filter(|terminal| terminal.exited_ms.is_none());
        let own_locks = self.locks.all().filter(|lock| address::is_local(&lock.terms.owner));
        of_peers
            .chain(running.map(|terminal| terminal.pane.process))
            .chain(own_locks.filter_map(|lock| lock.terms.process))
    }
}

impl Live {
    /// All but the peers, whose standing depends on the link.
    pub async fn load(db: &mut Db) -> Result<Self> {
        let mut live = Self { roots: store::projects::roots(db).await?.into_iter().collect(), ..Self::default() };
        live.tokens = store::tokens::all(db).await?;
        // The nil project is what a directory outside every project shows. Nothing is written to it.
        live.project(Uuid::nil());
        for (id, name, counters) in store::projects::all(db).await? {
            let project = live.project(id);
            (project.name, project.counters) = (name, counters);
        }
        for id in store::pairing::shared(db).await? {
            live.project(id).shared = true;
        }
        for (id, lock) in store::locks::all(db).await? {
            live.project(id).locks.put(lock);
        }
        for (id, peer, all, new) in store::mail::unread_counts(db).await? {
            live.project(id).unread.insert(peer, Unread { all, new });
        }
        for (id, terminal) in store::terminals::all(db).await? {
            live.project(id).terminals.insert(terminal.id, terminal);
        }
        for (path, editor) in store::edits::all(db).await? {
            live.last_edits.entry(path).or_default().push(editor);
        }
        Ok(live)
    }

    pub fn project(&mut self, id: Uuid) -> &mut Project {
        self.projects.entry(id).or_insert_with(|| Project { id, ..Project::default() })
    }

    /// Takes over from `old` what the disk does not have. Briefings start afresh: one that was prepared in the
    /// failed batch never went out.
    pub fn inherit(&mut self, old: Self) {
        self.last_edits.extend(old.last_edits);
        for (id, old) in old.projects {
            let Some(project) = self.projects.get_mut(&id) else { continue };
            for peer in old.roster.local() {
                project.roster.set_times(&peer.name, peer.last_seen_ms, peer.renewed_ms);
            }
            (project.waiters, project.claims) = (old.waiters, old.claims);
            project.extended_locks = old.extended_locks;
            (project.interests, project.sleepers) = (old.interests, old.sleepers);
        }
    }
}
