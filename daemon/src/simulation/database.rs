//! A model of a cluster's database with one project: its rows, its head's lock, and the network to each host.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::{StreamExt, stream::BoxStream};
use hcc_proto::{Code, Result};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use uuid::Uuid;

use crate::{
    domain::{
        cluster::progress::{Head, Position},
        hosts::{HostRow, HostState},
        ids::{NodeId, ProjectId},
    },
    store::cluster::{
        database::{
            Connection, Database, IntentMark, LockedHead, Member, Overview, Page, PageRequest, Part, SharedRow,
        },
        replies,
    },
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// Pages are small, so that most fetches after a fault take several.
const PAGE_ROWS: usize = 12;

/// What the database has committed.
#[derive(Clone, Default)]
pub struct Contents {
    hosts: BTreeMap<NodeId, HostRow>,
    head: Option<Head>,
    commits: BTreeMap<i64, (Uuid, Instant)>,
    members: BTreeMap<NodeId, IntentMark>,
    last_commits: BTreeMap<NodeId, i64>,
    rows: BTreeMap<Position, Option<Vec<u8>>>,
    versions: BTreeMap<(String, Vec<u8>), i64>,
}

/// The transaction that holds the head.
struct Holder {
    connection: u64,
    active_at: Instant,
    pinned: Vec<NodeId>,
    parts: Vec<Part>,
    announces: bool,
}

/// What is wrong between one host and the database.
#[derive(Clone, Copy, Default)]
pub struct Trouble {
    /// Nothing passes, and nothing says so.
    pub is_silent: bool,
    pub delay_ms: u64,
    /// Half of its commits succeed without an answer.
    pub loses_answers: bool,
}

pub struct Model {
    pub contents: Contents,
    pub troubles: BTreeMap<NodeId, Trouble>,
    pub is_down: bool,
    /// Plants a fault for the checker to find: heartbeats are answered, but not stored.
    pub drops_heartbeats: bool,
    /// It is notified whenever a host locks the head.
    pub locked: Arc<Notify>,
    holder: Option<Holder>,
    /// Connections up to this number have been broken by a restart.
    broken_up_to: u64,
    connections: u64,
    listeners: Vec<(NodeId, mpsc::UnboundedSender<(ProjectId, i64)>)>,
    started: Instant,
    started_us: i64,
    random: fastrand::Rng,
}

impl Model {
    pub fn new(mut contents: Contents, now_us: i64, random: fastrand::Rng) -> Arc<Mutex<Self>> {
        contents.commits.values_mut().for_each(|(_, made_at)| *made_at = Instant::now());
        let (troubles, is_down, drops_heartbeats, locked, holder, broken_up_to, connections, listeners) =
            Default::default();
        let (started, started_us) = (Instant::now(), now_us);
        Arc::new(Mutex::new(Self {
            contents,
            troubles,
            is_down,
            drops_heartbeats,
            locked,
            holder,
            broken_up_to,
            connections,
            listeners,
            started,
            started_us,
            random,
        }))
    }

    /// Stops the server. What it has committed stays.
    pub fn crash(&mut self) {
        (self.is_down, self.holder, self.broken_up_to) = (true, None, self.connections);
        self.listeners.clear();
    }

    fn now_us(&self) -> i64 {
        self.started_us + self.started.elapsed().as_micros() as i64
    }

    fn trouble(&self, node: NodeId) -> Trouble {
        self.troubles.get(&node).copied().unwrap_or_default()
    }

    fn holder(&mut self) -> Option<&mut Holder> {
        self.holder.take_if(|holder| holder.active_at.elapsed() > IDLE_TIMEOUT);
        self.holder.as_mut()
    }

    fn beat(&mut self, node: NodeId, name: &str) {
        if !self.drops_heartbeats {
            let row = HostRow { id: node, name: name.into(), state: HostState::Joined, beat_us: self.now_us() };
            self.contents.hosts.insert(node, row);
        }
    }

    fn page(&self, node: NodeId, request: &PageRequest) -> Option<Page> {
        let Contents { hosts, head, commits, members, rows, .. } = &self.contents;
        let is_wanted = |(at, _): &(&Position, _)| {
            **at != request.after && (at.table != replies::TABLE || at.key.starts_with(Uuid::from(node).as_bytes()))
        };
        let found = Vec::from_iter(rows.range(&request.after..).filter(is_wanted).take(PAGE_ROWS));
        let row = |(at, value): &(&Position, &Option<Vec<u8>>)| SharedRow {
            table: at.table.clone(),
            key: at.key.clone(),
            value: (*value).clone(),
        };
        Some(Page {
            head: head.clone()?,
            id_at_seen: commits.get(&request.seen).map(|(id, _)| *id),
            members: members.iter().map(|(node, sent)| Member { node: *node, sent: *sent }).collect(),
            hosts: hosts.values().cloned().collect(),
            now_us: self.now_us(),
            rows: found.iter().map(row).collect(),
            next: found.get(PAGE_ROWS - 1).map(|(at, _)| (*at).clone()),
        })
    }

    fn commit(&mut self, node: NodeId, parts: Vec<Part>) {
        let Contents { head, commits, members, last_commits, rows, versions, .. } = &mut self.contents;
        let head = head.as_mut().expect("it was locked");
        for Part { commit, rows: written, sent, counters } in parts {
            for SharedRow { table, key, value } in written {
                if let Some(version) = versions.insert((table.clone(), key.clone()), commit.version) {
                    rows.remove(&Position { version, table: table.clone(), key: key.clone() });
                }
                rows.insert(Position { version: commit.version, table, key }, value);
            }
            if let Some(counters) = counters {
                (head.last, head.counters) = (commit, counters);
                commits.insert(commit.version, (commit.commit_id, Instant::now()));
                last_commits.insert(node, commit.version);
                let mark = members.entry(node).or_default();
                *mark = if sent.serial > 0 { sent } else { *mark };
            }
        }
    }

    fn announce(&self) {
        let Some(head) = &self.contents.head else { return };
        let (news, troubles) = ((head.project, head.last.version), &self.troubles);
        let hears = |node| troubles.get(node).is_none_or(|trouble| !trouble.is_silent);
        self.listeners.iter().filter(|(node, _)| hears(node)).for_each(|(_, listener)| _ = listener.send(news));
    }
}

/// One host's way to the model. With a number, it is a connection.
#[derive(Clone)]
pub struct Access {
    pub model: Arc<Mutex<Model>>,
    pub node: NodeId,
    pub name: String,
    pub number: u64,
}

fn broken() -> hcc_proto::Failure {
    Code::ClusterUnreachable.because("the connection broke")
}

impl Access {
    fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap()
    }

    /// Carries a request or an answer.
    async fn travel(&self) -> Result<()> {
        let delay_ms = {
            let mut model = self.model();
            model.trouble(self.node).delay_ms + model.random.u64(..3)
        };
        sleep(Duration::from_millis(delay_ms)).await;
        if self.model().trouble(self.node).is_silent {
            pending::<()>().await;
        }
        let model = self.model();
        if model.is_down || (1..=model.broken_up_to).contains(&self.number) { Err(broken()) } else { Ok(()) }
    }

    /// Runs a statement once `is_blocked` is false, as the server would after waiting for a lock.
    async fn call<T>(
        &self,
        is_blocked: impl Fn(&Holder) -> bool,
        statement: impl FnOnce(&mut Model) -> Result<T>,
    ) -> Result<T> {
        self.travel().await?;
        let began = Instant::now();
        while self.model().holder().is_some_and(|holder| is_blocked(holder)) {
            if began.elapsed() > LOCK_TIMEOUT {
                return Err(Code::Busy.because("the lock timed out"));
            }
            sleep(Duration::from_millis(5).max(began.elapsed() / 4)).await;
        }
        let answer = {
            let mut model = self.model();
            model
                .holder()
                .filter(|it| it.connection == self.number)
                .into_iter()
                .for_each(|it| it.active_at = Instant::now());
            if model.is_down { Err(broken()) } else { statement(&mut model) }
        };
        self.travel().await.and(answer)
    }
}

#[tonic::async_trait]
impl Database for Access {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let count = |model: &mut Model| {
            model.connections += 1;
            Ok(model.connections)
        };
        Ok(Box::new(Self { number: self.call(|_| false, count).await?, ..self.clone() }))
    }

    async fn listen(&self) -> Result<BoxStream<'static, (ProjectId, i64)>> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.travel().await?;
        self.model().listeners.push((self.node, sender));
        Ok(UnboundedReceiverStream::new(receiver).boxed())
    }
}

#[tonic::async_trait]
impl Connection for Access {
    async fn beat(&mut self) -> Result<Overview> {
        let beat = |model: &mut Model| {
            model.beat(self.node, &self.name);
            let Contents { hosts, head, .. } = &model.contents;
            Ok(Overview {
                hosts: hosts.values().cloned().collect(),
                heads: head.iter().cloned().collect(),
                now_us: model.now_us(),
            })
        };
        self.call(|holder| holder.pinned.contains(&self.node), beat).await
    }

    async fn fetch(&mut self, request: &PageRequest) -> Result<Option<Page>> {
        self.call(|_| false, |model| Ok(model.page(self.node, request))).await
    }

    async fn add_project(&mut self, project: ProjectId, name: &str, _: &[HostRow]) -> Result<()> {
        let head = Head { project, name: name.into(), ..Head::default() };
        self.call(|_| false, |model| Ok(_ = model.contents.head.get_or_insert(head))).await
    }

    async fn lock(&mut self, _: ProjectId, silent: &[NodeId]) -> Result<Option<LockedHead>> {
        let lock = |model: &mut Model| {
            model.holder = Some(Holder {
                connection: self.number,
                active_at: Instant::now(),
                pinned: silent.into(),
                parts: Vec::new(),
                announces: false,
            });
            model.locked.notify_waiters();
            let pinned = silent.iter().map(|node| model.contents.hosts[node].clone()).collect();
            Ok(model.contents.head.clone().map(|head| LockedHead { head, now_us: model.now_us(), pinned }))
        };
        self.call(|_| true, lock).await
    }

    async fn announce(&mut self, _: ProjectId, _: i64) -> Result<()> {
        let announce = |model: &mut Model| {
            model.announce();
            Ok(())
        };
        self.call(|_| false, announce).await
    }

    async fn write(&mut self, _: ProjectId, part: &Part, announces: bool) -> Result<()> {
        let write = |model: &mut Model| {
            let holder = model.holder().filter(|it| it.connection == self.number).ok_or_else(broken)?;
            holder.parts.push(part.clone());
            holder.announces = announces;
            Ok(())
        };
        self.call(|_| false, write).await
    }

    async fn commit(&mut self) -> Result<()> {
        let commit = |model: &mut Model| {
            let holder = model.holder.take_if(|it| it.connection == self.number).ok_or_else(broken)?;
            model.commit(self.node, holder.parts);
            model.beat(self.node, &self.name);
            if holder.announces {
                model.announce();
            }
            if model.trouble(self.node).loses_answers && model.random.bool() { Err(broken()) } else { Ok(()) }
        };
        self.call(|_| false, commit).await
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.call(|_| false, |model| Ok(model.holder.take_if(|it| it.connection == self.number))).await.map(drop)
    }

    async fn mark_went_back(&mut self, _: ProjectId, _: i64) -> Result<()> {
        panic!("a host says that commits were lost, and the model loses none")
    }

    async fn prune(&mut self, _: ProjectId, age_ms: i64) -> Result<bool> {
        let prune = |model: &mut Model| {
            let Contents { head: Some(head), commits, last_commits, rows, .. } = &mut model.contents else {
                return Ok(false);
            };
            let old = commits.iter().rfind(|(_, (_, made_at))| made_at.elapsed().as_millis() as i64 > age_ms);
            head.pruned = old.map_or(head.pruned, |(version, _)| *version);
            commits.retain(|version, _| *version >= head.pruned);
            let is_needed =
                |at: &Position| at.table != replies::TABLE || last_commits.values().any(|last| *last == at.version);
            rows.retain(|at, value| at.version > head.pruned || (value.is_some() && is_needed(at)));
            Ok(false)
        };
        self.call(|_| true, prune).await
    }
}
