//! An open link as the rest of the daemon sees it: its state, and questions to the partner.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use hcc_proto::{Code, Failure, Result, pb, pb::link_message::Kind};
use tokio::sync::{mpsc, watch};

/// How long a prompt answer may take. A partner that takes longer counts as unreachable.
const PROMPT: Duration = Duration::from_secs(1);

/// The state of the link to the partner.
#[derive(Clone, Default)]
pub struct LinkState {
    /// The link, while it is open.
    pub link: Option<Arc<Link>>,
    /// How far ahead the partner's stamps are, while this node refuses them.
    pub theirs_ahead_ms: Option<i64>,
    /// How far ahead this node's stamps are, while the partner refuses them.
    pub ours_ahead_ms: Option<i64>,
    /// Whether a question has gone unanswered for too long, and no answer has come since.
    pub overdue: bool,
    /// How far the partner's clock is ahead of this node's.
    pub clock_offset_ms: Option<i64>,
    /// Why the last link ended, or the last attempt failed.
    pub error: Option<Failure>,
}

impl LinkState {
    /// Returns the link if it is open and neither node refuses the other's rows.
    pub fn usable_link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref().filter(|_| self.theirs_ahead_ms.or(self.ours_ahead_ms).is_none())
    }

    /// Whether the link is usable and no answer is overdue.
    pub fn is_responsive(&self) -> bool {
        self.usable_link().is_some() && !self.overdue
    }

    /// Describes what is wrong with the link, if anything.
    pub fn trouble(&self) -> Option<String> {
        let ahead = |whose: &str, ahead_ms: i64, there: &str| {
            format!(
                "{whose} rows are dated {} s ahead of the other's clock, so they are refused; correct the wrong clock, \
                 and if it was ahead run `hccctl sync restamp` {there}",
                ahead_ms / 1000
            )
        };
        let theirs = self.theirs_ahead_ms.map(|ms| ahead("the partner's", ms, "there"));
        let ours = self.ours_ahead_ms.map(|ms| ahead("this node's", ms, "here"));
        ours.or(theirs).or_else(|| self.error.as_ref().map(Failure::to_string))
    }
}

/// An open link: its outgoing messages, and the questions that wait for answers.
pub struct Link {
    /// The messages to send. The channel needs no bound, since its questions and answers stand for callers that wait.
    outbox: mpsc::UnboundedSender<Kind>,
    unanswered: Mutex<HashMap<u64, mpsc::Sender<pb::Answer>>>,
    last_question: AtomicU64,
    pub rows_sent: AtomicU64,
    pub rows_received: AtomicU64,
}

impl Link {
    pub(super) fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<Kind>) {
        let (outbox, posted) = mpsc::unbounded_channel();
        let (unanswered, last_question, rows_sent, rows_received) = Default::default();
        (Arc::new(Self { outbox, unanswered, last_question, rows_sent, rows_received }), posted)
    }

    pub(super) fn post(&self, message: Kind) {
        // If the link has ended, the message is dropped.
        let _ = self.outbox.send(message);
    }

    pub(super) fn ask(self: &Arc<Self>, about: pb::question::About, state: watch::Sender<LinkState>) -> Answers {
        // No question has more than two answers.
        let (id, (sender, answers)) = (self.last_question.fetch_add(1, Ordering::Relaxed), mpsc::channel(2));
        self.unanswered().insert(id, sender);
        self.post(Kind::Question(pb::Question { id, about: Some(about) }));
        Answers { id, answers, link: self.clone(), state }
    }

    /// Replaces a question whose asker has given up with one that has no effect. The withdrawal may have been sent
    /// already, and could not undo a later question. The replacement still gets an answer, which clears `overdue`.
    pub(super) fn unless_given_up(&self, message: Kind) -> Kind {
        match message {
            Kind::Question(pb::Question { id, .. }) if !self.unanswered().contains_key(&id) => {
                Kind::Question(pb::Question { id, about: Some(pb::question::About::Arrival(pb::Done {})) })
            }
            message => message,
        }
    }

    pub(super) fn deliver(&self, answer: pb::Answer) {
        if let Some(asker) = self.unanswered().get(&answer.id) {
            let _ = asker.try_send(answer);
        }
    }

    pub(super) fn give_up_on(&self, question: u64) {
        self.unanswered().remove(&question);
    }

    pub(super) fn give_up_on_answers(&self) {
        self.unanswered().clear();
    }

    fn unanswered(&self) -> MutexGuard<'_, HashMap<u64, mpsc::Sender<pb::Answer>>> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Receives the answers to one question. Dropping it gives the question up.
pub struct Answers {
    id: u64,
    answers: mpsc::Receiver<pb::Answer>,
    link: Arc<Link>,
    state: watch::Sender<LinkState>,
}

impl Answers {
    /// Waits for the next answer. Returns `None` when no more can come.
    pub async fn next<R: prost::Message + Default>(&mut self) -> Option<Result<R>> {
        let pb::Answer { reply, failure, .. } = self.answers.recv().await?;
        Some(match failure {
            Some(failure) => Err(failure.into()),
            None => R::decode(&*reply).map_err(|_| Code::SyncMismatch.because("the partner's answer does not decode")),
        })
    }

    /// Like [`Self::next`], but if the answer is late it marks the link as overdue and returns `None`.
    pub async fn next_soon<R: prost::Message + Default>(&mut self) -> Option<Result<R>> {
        let answer = tokio::time::timeout(PROMPT, self.next()).await;
        if answer.is_err() {
            self.state.send_modify(|state| state.overdue = true);
        }
        answer.ok().flatten()
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        self.link.give_up_on(self.id);
    }
}
