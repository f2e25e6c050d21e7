//! Pairing, and the link to the partner. The link carries replicated rows, and requests called questions. All decisions
//! are left to the engine.

pub mod answers;
pub mod dialer;
pub mod feeds;
pub mod forwarding;
pub mod link;
pub mod listener;
pub mod near_matches;
pub mod session;
pub mod status;
pub mod wakes;

use std::{sync::Arc, time::Duration};

pub use answers::resolved;
use hcc_proto::{Code, Failure, Result, pb};
pub use link::{Answers, LinkState};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    config::SyncConfig, domain::ids::ProjectId, engine::handle::EngineHandle, store::readers::Readers,
    sync::feeds::Feeds,
};

/// A link that is silent for this long is pinged, and one that leaves a ping unanswered for twice that is dead.
pub const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// The size limit of a message on the link, which leaves room for the largest row.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// A handle to this node's side of the pair. A clone shares its state.
#[derive(Clone)]
pub struct Pair(Arc<Shared>);

/// The shared contents of a [`Pair`].
pub struct Shared {
    engine: EngineHandle,
    readers: Readers,
    feeds: Box<dyn Feeds>,
    config: SyncConfig,
    stop: CancellationToken,
    state: watch::Sender<LinkState>,
    listening: Mutex<Option<listener::Listening>>,
    /// The token that ends the newest stream that the partner has opened.
    newest_stream: watch::Sender<CancellationToken>,
    /// The running session holds this mutex, so that there is only one.
    session: Mutex<()>,
    dial_now: Notify,
    check_the_listener: Notify,
}

impl std::ops::Deref for Pair {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Pair {
    pub fn new(
        engine: EngineHandle,
        readers: Readers,
        feeds: Box<dyn Feeds>,
        config: SyncConfig,
        stop: CancellationToken,
    ) -> Self {
        let (state, listening, newest_stream, session, dial_now, check_the_listener) = Default::default();
        Self(Arc::new(Shared {
            engine,
            readers,
            feeds,
            config,
            stop,
            state,
            listening,
            newest_stream,
            session,
            dial_now,
            check_the_listener,
        }))
    }

    /// Listens or dials as the pairing says, until the daemon stops and the link has been closed.
    pub async fn run(self) {
        tokio::join!(listener::keep_listening(&self), dialer::keep_dialling(&self));
        drop(self.session.lock().await);
    }

    pub fn state(&self) -> watch::Receiver<LinkState> {
        self.state.subscribe()
    }

    /// Cuts short the joiner's wait for its next attempt.
    pub fn dial_now(&self) {
        self.dial_now.notify_waiters();
    }

    /// Sends a question to the partner. Returns `None` if the link is not usable.
    pub fn ask(&self, about: pb::question::About) -> Option<Answers> {
        self.state.borrow().usable_link().map(|link| link.ask(about, self.state.clone()))
    }

    /// Like [`Self::ask`], for a caller that cannot wait. After a late answer it returns `None` until an answer comes.
    pub fn ask_if_responsive(&self, about: pb::question::About) -> Option<Answers> {
        let is_responsive = self.state.borrow().is_responsive();
        is_responsive.then(|| self.ask(about)).flatten()
    }

    /// Returns when the home has all that is committed here, and this node all that the home had.
    pub async fn catch_up_with_home(&self) -> Result<()> {
        let mut answers =
            self.ask_if_responsive(pb::question::About::Arrival(pb::Done {})).ok_or_else(home_unreachable)?;
        answers.next_soon::<pb::Done>().await.unwrap_or_else(|| Err(home_unreachable())).map(drop)
    }

    /// Whether this node is a joiner whose home decides for `project`.
    pub fn asks_the_home(&self, project: ProjectId) -> bool {
        self.engine.snapshot().authority(project).asks_the_home()
    }

    /// Returns when the home decides for `project` and answers in time.
    pub async fn until_home_decides(&self, project: ProjectId) {
        // Neither wait can fail, since both senders live as long as the daemon.
        let _ = self.engine.shared().watch_status().wait_for(|_| self.asks_the_home(project)).await;
        let _ = self.state().wait_for(LinkState::is_responsive).await;
    }

    /// Records why the link is down, and logs it unless the reason is the same as before.
    fn report(&self, failure: &Failure) {
        self.state.send_if_modified(|state| {
            let is_news = state.error.as_ref() != Some(failure);
            if is_news {
                tracing::warn!(why = %failure, "the link is down");
                state.error = Some(failure.clone());
            }
            is_news
        });
    }
}

pub fn home_unreachable() -> Failure {
    Code::HomeUnreachable.because("the pair's home decides this, and is cut off or slow; see `hccctl sync status`")
}

pub fn unreachable(why: impl std::fmt::Display) -> Failure {
    Code::PartnerUnreachable.because(why.to_string())
}

/// Converts a gRPC status to the failure that the partner sent, or else to one for a broken connection.
pub fn link_failure(status: tonic::Status) -> Failure {
    let broke = unreachable(format!("the connection broke: {}", status.message()));
    if status.details().is_empty() { broke } else { status.into() }
}
