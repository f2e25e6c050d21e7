//! Makes the database calls of one project: it fetches what others have committed, and runs this host's rounds.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::OptionFuture;
use hcc_proto::{Code, Result};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    cluster::{
        pool::in_time,
        session::{QUICK_FAILURE, Session},
    },
    domain::{
        cluster::progress::Progress,
        hosts::{HostRow, HostState},
        ids::{NodeId, ProjectId},
    },
    engine::{
        commands::cluster::{fetching::Fetched, heartbeats},
        handle::EngineHandle,
        rounds::Decided,
        state::{State, signals::Topic},
        stopping,
    },
    metrics::METRICS,
    store::cluster::database::{Connection, Page, PageRequest},
};

/// The engine applies a page in one step, which should take about 20 ms.
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 512 << 10;
/// A page that is fetched under the head fits in a socket's buffer, so that a host that freezes meanwhile is idle, and
/// the database ends its transaction.
const BYTES_UNDER_HEAD: usize = 64 << 10;
/// A host that is further behind than this catches up before it takes the head.
const VERSIONS_UNDER_HEAD: i64 = 8;
/// While hosts queue for the head, each fetches the others' commits there, and waking all of them for each commit only
/// takes their time. So then only every so many commits are announced at once, and the last one after a short delay.
const ANNOUNCE_EVERY: i64 = 8;
const ANNOUNCE_WITHIN: Duration = Duration::from_millis(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub struct Follower {
    project: ProjectId,
    /// The highest version that has been announced since the last fetch began.
    announced: AtomicI64,
    /// Whether to fetch although nothing was announced.
    must_look: AtomicBool,
    /// The version of this host's last commit, if that has not been announced.
    unannounced: AtomicI64,
    wake: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Rest,
    Fetch,
    Round,
    Announce,
}

impl Follower {
    pub fn new(project: ProjectId) -> Self {
        Self {
            project,
            announced: AtomicI64::new(0),
            must_look: AtomicBool::new(false),
            unannounced: AtomicI64::new(0),
            wake: Notify::new(),
        }
    }

    pub fn announce(&self, version: i64) {
        self.announced.fetch_max(version, Relaxed);
        self.wake.notify_one();
    }

    pub fn look_again(&self) {
        self.must_look.store(true, Relaxed);
        self.wake.notify_one();
    }

    pub async fn run(self: Arc<Self>, session: &Session) -> Infallible {
        let (engine, id) = (&session.engine, self.project);
        let mut news = engine.listen(Topic::Cluster(id));
        // An earlier session may have been stopped in the middle of a commit.
        let interrupted = Code::ClusterUnreachable.because("the connection was replaced");
        let _ = engine.step(move |step| step.abandon(id, Some(&interrupted))).await;
        let mut has_failed = false;
        loop {
            news.mark_unchanged();
            let mut next = self.next(&engine.snapshot());
            if next == Next::Rest {
                has_failed = false;
                // The host that makes a later commit announces that instead.
                let unannounced = self.unannounced.load(Relaxed);
                let must_announce = unannounced > 0 && unannounced == self.progress(&engine.snapshot()).version;
                next = tokio::select! {
                    biased;
                    _ = news.changed() => continue,
                    () = self.wake.notified() => continue,
                    Some(()) = OptionFuture::from(must_announce.then(|| sleep(ANNOUNCE_WITHIN))) => Next::Announce,
                };
            }
            let started = Instant::now();
            let Err(failure) = self.use_connection(session, next).await else {
                // A fetch may succeed between two rounds that fail.
                has_failed &= next == Next::Fetch;
                continue;
            };
            self.must_look.store(true, Relaxed);
            if std::mem::replace(&mut has_failed, true) || started.elapsed() >= QUICK_FAILURE {
                if failure.code == Code::ClusterUnreachable {
                    session.lose_database(&failure).await;
                } else {
                    let _ = engine.step(move |step| step.fail(id, &failure)).await;
                }
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    fn next(&self, state: &State) -> Next {
        let project = state.project(self.project).ok().filter(|_| state.hosts.failure.is_none());
        let Some((progress, link)) = project.and_then(|it| Some((it.cluster?, &it.transient.link))) else {
            return Next::Rest;
        };
        let lag = self.announced.load(Relaxed) - progress.version;
        let must_look = link.is_behind || self.must_look.load(Relaxed);
        if link.went_back {
            return if must_look || self.announced.load(Relaxed) > 0 { Next::Fetch } else { Next::Rest };
        }
        let is_far_behind =
            progress.copying.is_some() || link.cursor.is_some() || must_look || lag > VERSIONS_UNDER_HEAD;
        match (link.wants_head, is_far_behind) {
            (true, false) => Next::Round,
            _ if is_far_behind || lag > 0 => Next::Fetch,
            _ => Next::Rest,
        }
    }

    async fn use_connection(&self, session: &Session, next: Next) -> Result<()> {
        let _turn = session.rounds.acquire().await.map_err(|_| stopping())?;
        let mut connection = session.pool.take().await?;
        let outcome = match next {
            Next::Round => self.round(&session.engine, &mut *connection).await,
            Next::Announce => in_time(connection.announce(self.project, self.unannounced.swap(0, Relaxed))).await,
            _ => self.fetch(&session.engine, &mut *connection).await,
        };
        session.pool.give_back(connection, outcome)
    }

    fn progress(&self, state: &State) -> Progress {
        state.project(self.project).ok().and_then(|project| project.cluster).unwrap_or_default()
    }

    async fn read_page(&self, state: &State, db: &mut dyn Connection, bytes: usize) -> Result<Option<Page>> {
        let (progress, link) = (self.progress(state), &state.project(self.project)?.transient.link);
        let after = link.cursor.as_ref().map_or_else(|| progress.start(), |cursor| cursor.after.clone());
        self.announced.store(0, Relaxed);
        self.must_look.store(false, Relaxed);
        in_time(db.fetch(&PageRequest {
            project: self.project,
            after,
            seen: progress.seen.version,
            rows: PAGE_ROWS,
            bytes,
        }))
        .await
    }

    /// Fetches and applies one page, without the head.
    async fn fetch(&self, engine: &EngineHandle, db: &mut dyn Connection) -> Result<()> {
        let (id, state) = (self.project, engine.snapshot());
        let page = self.read_page(&state, db, PAGE_BYTES).await?;
        // The rows that this host is about to merge in may name nodes that the cluster does not know.
        let knows_all =
            |page: &Page| state.status.nodes.others.keys().all(|node| page.hosts.iter().any(|host| host.id == *node));
        let Some(page) = page.filter(knows_all) else {
            let expected = state.status.cluster().and_then(|membership| membership.former_partner);
            let row = |(id, name): (&NodeId, &String)| {
                let state = if Some(*id) == expected { HostState::Expected } else { HostState::Left };
                HostRow { id: *id, name: name.clone(), state, beat_us: 0 }
            };
            let hosts = Vec::from_iter(state.status.nodes.others.iter().map(row));
            self.must_look.store(true, Relaxed);
            return in_time(db.add_project(id, &state.project(id)?.name, &hosts)).await;
        };
        let (resynced_us, beat_at) = (page.head.resynced_us, state.hosts.beat_at);
        let fetched = engine.step(move |step| step.take_page(id, &page, beat_at)).await?;
        if fetched == (Fetched::WentBack { must_mark: true }) {
            in_time(db.mark_went_back(id, resynced_us)).await?;
        }
        Ok(())
    }

    /// Takes the head, and commits this host's intents and what its commands decide.
    async fn round(&self, engine: &EngineHandle, db: &mut dyn Connection) -> Result<()> {
        let (id, _timed) = (self.project, METRICS.cluster_round_seconds.start_timer());
        let (outcome, was_sent) = match self.write(engine, db).await {
            Ok(false) => return in_time(db.roll_back()).await,
            Ok(true) => match in_time(db.commit()).await {
                Ok(()) => (engine.step(move |step| step.finish(id, true)).await, true),
                failed => (failed, true),
            },
            Err(failure) => (Err(failure), false),
        };
        if let Err(failure) = outcome.clone() {
            METRICS.cluster_failed_rounds.inc();
            engine.step(move |step| step.abandon(id, was_sent.then_some(&failure))).await?;
        }
        outcome
    }

    /// Does a round's work up to its commit. Returns whether there is anything to commit.
    async fn write(&self, engine: &EngineHandle, db: &mut dyn Connection) -> Result<bool> {
        let (id, state) = (self.project, engine.snapshot());
        let silent = heartbeats::silent_holders(&state, state.project(id)?);
        let Some(locked) = in_time(db.lock(id, &silent)).await?.map(Arc::new) else {
            self.must_look.store(true, Relaxed);
            return Ok(false);
        };
        let page = if self.progress(&state).is_at(&locked.head) {
            None
        } else {
            self.read_page(&state, db, BYTES_UNDER_HEAD).await?
        };
        let version = locked.head.last.version + 1;
        let announces = version - self.progress(&state).version <= 2 || version % ANNOUNCE_EVERY == 0;
        let (head, beat_at) = (locked.clone(), state.hosts.beat_at);
        let mut decided = engine.step(move |step| step.begin(id, &head, page.as_ref(), beat_at)).await?;
        loop {
            let part = match decided {
                Decided::Write(part) => part,
                Decided::LetGo(fetched) => {
                    self.must_look.fetch_or(fetched != Fetched::Complete, Relaxed);
                    return Ok(false);
                }
            };
            in_time(db.write(id, &part, announces)).await?;
            if part.counters.is_some() {
                self.unannounced.store(if announces { 0 } else { version }, Relaxed);
                return Ok(true);
            }
            let head = locked.clone();
            decided = engine.step(move |step| step.next_part(id, &head, part.sent)).await?;
        }
    }
}
