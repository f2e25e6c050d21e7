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

/// A home that takes longer counts as cut off.
const PROMPT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct LinkState {
    pub link: Option<Arc<Link>>,
    /// By how much the partner's stamps are too far ahead for this node, and this node's for the partner.
    pub theirs_ahead_ms: Option<i64>,
    pub ours_ahead_ms: Option<i64>,
    /// A question has gone unanswered for too long, and no answer has come since.
    pub overdue: bool,
    pub clock_offset_ms: Option<i64>,
    /// Why the last link ended, or the last attempt failed.
    pub error: Option<Failure>,
}

impl LinkState {
    /// While rows flow both ways.
    pub fn usable_link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref().filter(|_| self.theirs_ahead_ms.or(self.ours_ahead_ms).is_none())
    }

    pub fn is_prompt(&self) -> bool {
        self.usable_link().is_some() && !self.overdue
    }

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

pub struct Link {
    /// Each entry stands for a caller that waits, so the callers bound it.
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
        // The link may have ended.
        let _ = self.outbox.send(message);
    }

    pub(super) fn ask(self: &Arc<Self>, about: pb::question::About, state: watch::Sender<LinkState>) -> Answers {
        // No question has more than two answers.
        let (id, (sender, answers)) = (self.last_question.fetch_add(1, Ordering::Relaxed), mpsc::channel(2));
        self.unanswered().insert(id, sender);
        self.post(Kind::Question(pb::Question { id, about: Some(about) }));
        Answers { id, answers, link: self.clone(), state }
    }

    /// The withdrawal of a question that was given up may have gone ahead of it, and could not undo it. What goes
    /// in its place still draws the answer that ends `overdue`.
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

pub struct Answers {
    id: u64,
    answers: mpsc::Receiver<pb::Answer>,
    link: Arc<Link>,
    state: watch::Sender<LinkState>,
}

impl Answers {
    /// `None` when none can come any more.
    pub async fn next<R: prost::Message + Default>(&mut self) -> Option<Result<R>> {
        let pb::Answer { reply, failure, .. } = self.answers.recv().await?;
        Some(match failure {
            Some(failure) => Err(failure.into()),
            None => R::decode(&*reply).map_err(|_| Code::SyncMismatch.because("the partner's answer does not decode")),
        })
    }

    /// Also `None` when it is late.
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
