//! The arbiter's state, and how its changes are committed or given up.

use std::{collections::HashSet, sync::Arc};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure, Result};
use tokio::sync::watch;
use uuid::Uuid;

use crate::{
    config::Config,
    domain::{
        clock::{Clock, Mark, Reading},
        peers::Process,
        restore::Restore,
    },
    engine::{
        live::Live,
        partner::{NodeStatus, Partnership},
        signals::{Signals, Topic},
        turn::Turn,
        unsaved::Unsaved,
        waiters::Served,
    },
    host::{clock::HostClock, exits::Exits, files, tree::Roots},
    metrics::METRICS,
    store,
    store::{Writer, requests::Replies},
};

/// How far the stored clock may lag while there are writes.
const MARK_EVERY_MS: i64 = 1000;

pub struct Core {
    pub live: Live,
    pub node: Node,
    pub committed_roots: watch::Sender<Arc<Roots>>,
    pub standing: watch::Sender<Arc<NodeStatus>>,
    pub host_clock: HostClock,
    /// Exits whose consequences are not on disk yet.
    pub exited: Vec<Process>,
    /// Memory holds changes that the disk refused, and reloading has not worked yet.
    pub needs_reload: bool,
    stored_mark: Mark,
    data_dir: DataDir,
}

/// What all projects share.
pub struct Node {
    pub store: Writer,
    pub replies: Replies,
    pub exits: Exits,
    pub signals: Arc<Signals>,
    pub config: Config,
    pub partner: Partnership,
    pub restore: Restore,
    pub clock: Clock,
    /// One reading serves a whole batch.
    pub now: Reading,
    /// No lease ends before this wall time.
    pub next_lease_end_ms: i64,
    /// In running time.
    pub prune_due_ms: i64,
    /// Where pruning goes on.
    pub prune_after: i64,
    /// The wall time that it left, and the reading that showed it.
    pub last_jump_forward: Option<(i64, Reading)>,
    pub unsaved: Unsaved,
    pub batch: Uncommitted,
}

/// What a commit has yet to write, or to make known.
#[derive(Default)]
pub struct Uncommitted {
    pub counters: HashSet<Uuid>,
    pub roots: bool,
    pub clock: bool,
    pub standing: bool,
    pub checkpoint: bool,
    pub topics: HashSet<Topic>,
    pub served: Vec<Served>,
    pub counted: Vec<prometheus::IntCounter>,
}

impl Node {
    pub fn set_time(&mut self, now: Reading) {
        (self.now, self.store.now_ms) = (now, now.wall_ms);
    }

    pub fn keep_reply(&mut self, request: Uuid, method: &str, reply: &impl prost::Message) {
        self.replies.keep(&mut self.store, request, method, reply, self.now.wall_ms);
    }
}

impl Core {
    pub async fn load(
        data_dir: DataDir,
        mut store: Writer,
        host_clock: HostClock,
        config: Config,
    ) -> anyhow::Result<Self> {
        let (now, stored_mark) = (host_clock.now(), store::node::clock(store.db().await?).await?);
        let node = Node {
            store,
            replies: Replies::default(),
            exits: Exits::new()?,
            signals: Arc::default(),
            config,
            partner: Partnership::default(),
            restore: Restore::default(),
            clock: Clock::resume(stored_mark, now.running_ms),
            now,
            next_lease_end_ms: 0,
            prune_due_ms: 0,
            prune_after: 0,
            last_jump_forward: None,
            unsaved: Unsaved::default(),
            batch: Uncommitted::default(),
        };
        let (live, committed_roots, standing, exited) = Default::default();
        let mut core = Self {
            live,
            node,
            committed_roots,
            standing,
            host_clock,
            exited,
            needs_reload: true,
            stored_mark,
            data_dir,
        };
        let pairing = store::pairing::load(core.node.store.db().await?).await?;
        // After a crash, each node errs on the side that cannot make two firm holders.
        let guess_ms = if pairing.is_joiner() { stored_mark.wall_ms } else { now.wall_ms };
        core.node.partner.heard_ms = pairing.partner.and_then(|partner| partner.cut_ms).unwrap_or(guess_ms);
        core.reload().await?;
        Ok(core)
    }

    pub fn turn(&mut self, project: Uuid) -> Result<Turn<'_>> {
        let found = self.live.projects.get_mut(&project);
        Ok(Turn::new(
            found.ok_or_else(|| Code::NotFound.because(format!("there is no project {project}")))?,
            &mut self.node,
        ))
    }

    /// Gives each project a turn.
    pub fn each_project(&mut self, mut act: impl FnMut(&mut Turn)) {
        for project in self.live.projects.values_mut() {
            let mut turn = Turn::new(project, &mut self.node);
            act(&mut turn);
            turn.serve_waiters();
        }
    }

    /// Whether the disk believes in a grace that has ended.
    pub fn grace_end_is_unstored(&self) -> bool {
        self.stored_mark.grace_left_ms > 0
    }

    /// Puts the batch on disk with one fsync, and only then tells waiters and watchers.
    pub async fn commit(&mut self) -> Result<()> {
        let mut mark = self.stored_mark;
        if self.node.store.has_changes() || self.node.batch.clock {
            self.write_what_was_put_off(&mut mark);
        }
        if self.node.batch.roots {
            // First, since a hook that does not find its root stays silent.
            self.publish_roots()?;
        }
        if self.node.store.has_changes() {
            self.node.batch.topics.insert(Topic::Committed);
        }
        self.node.store.commit().await?;
        self.stored_mark = mark;

        let batch = std::mem::take(&mut self.node.batch);
        if batch.roots {
            self.share_roots();
        }
        if batch.standing {
            self.publish_standing();
        }
        batch.counted.iter().for_each(|counter| counter.inc());
        self.node.signals.raise(batch.topics);
        batch.served.into_iter().for_each(Served::answer);
        if batch.checkpoint
            && let Err(failure) = self.node.store.checkpoint().await
        {
            tracing::warn!(%failure, "the WAL was not checkpointed");
        }
        Ok(())
    }

    fn write_what_was_put_off(&mut self, stored_mark: &mut Mark) {
        self.write_counters();
        let Node { store, batch, clock, .. } = &mut self.node;
        if batch.clock || clock.mark().wall_ms - stored_mark.wall_ms >= MARK_EVERY_MS {
            *stored_mark = clock.mark();
            store.put_clock(*stored_mark);
        }
    }

    pub(super) fn write_counters(&mut self) {
        for id in self.node.batch.counters.drain() {
            self.node.store.put_counters(id, self.live.projects[&id].counters);
        }
    }

    /// Gives up the batch and goes back to what the disk holds.
    pub async fn abandon(&mut self, failure: &Failure) {
        tracing::error!(%failure, "a batch was not stored");
        METRICS.storage_failures.inc();
        self.node.store.roll_back().await;
        for served in std::mem::take(&mut self.node.batch).served {
            served.put_back(&mut self.live);
        }
        // The link's halves have moved past what the disk holds.
        (self.node.partner.link, self.node.partner.is_synced) = (None, false);
        self.needs_reload = true;
        if let Err(failure) = self.reload().await {
            tracing::error!(%failure, "the live state was not reloaded");
        }
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.reload_within_batch().await?;
        self.share_roots();
        self.publish_standing();
        self.publish_roots()?;
        self.needs_reload = false;
        Ok(())
    }

    /// It sees the batch's changes, and tells nobody.
    pub(super) async fn reload_within_batch(&mut self) -> Result<()> {
        self.write_counters();
        let db = self.node.store.db().await?;
        let (nodes, mut live) = (store::node::all(db).await?, Live::load(db).await?);
        self.node.replies = Replies::load(db).await?;
        self.node.partner.pairing = store::pairing::load(db).await?;
        self.node.restore = store::node::last_restore(db).await?;
        (self.node.store.nodes, self.node.store.has_ledger) = (nodes, self.node.partner.pairing.has_ledger());
        for (id, peer) in store::peers::all(self.node.store.db().await?).await? {
            let contact = self.node.contact(&peer.name);
            live.project(id).roster.put(peer.across(contact));
        }
        for process in live.projects.values().flat_map(|project| project.processes()) {
            self.node
                .exits
                .watch(process)
                .map_err(|error| Failure::io(format!("watching pid {}", process.pid), error))?;
        }
        let old = std::mem::replace(&mut self.live, live);
        self.live.inherit(old);
        self.node.next_lease_end_ms = 0;
        Ok(())
    }

    fn share_roots(&self) {
        let roots = self.live.roots.iter().map(|(path, root)| (path.clone(), root.project));
        self.committed_roots.send_replace(Arc::new(roots.collect()));
    }

    fn publish_roots(&self) -> Result<()> {
        files::publish_roots(&self.data_dir, self.live.roots.keys().map(|path| path.as_path())).map_err(|error| {
            Code::StorageFailed.because(format!("cannot write {}: {error}", self.data_dir.roots().display()))
        })
    }
}
