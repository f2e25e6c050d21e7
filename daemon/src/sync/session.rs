//! Runs one link from its handshake to its end. Sending and receiving never wait for each other.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::{FutureExt, TryStreamExt};
use hcc_proto::{Code, Failure, Result, pb, pb::link_message::Kind};
use hcc_replica::Frame;
use prost::Message;
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinSet,
};
use uuid::Uuid;

use crate::{
    domain::pairing::Role,
    engine::{
        commands::link::{ApplyFrames, AskAgain, Connect, Disconnect, NoteHeartbeat, TakeSharing, link_closed},
        state::signals::Topic,
    },
    store::{
        errors::replica_failed,
        replication::feed::{Feed, FeedItem},
    },
    sync::{
        KEEP_ALIVE, Pair, answers,
        link::{Link, LinkState},
        unreachable,
    },
};

const PROTOCOL: u32 = 1;
/// The time limit of the handshake. It is long because the handshake may share a large project for the first time.
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(60);
const GOODBYE_WITHIN: Duration = Duration::from_secs(1);

/// What the partner sends.
pub type MessageStream = futures_util::stream::BoxStream<'static, Result<pb::LinkMessage>>;

/// The receiving end of the link's stream.
pub struct Incoming {
    stream: MessageStream,
    /// A message that was read while looking for more frames, and is returned next.
    ahead: Option<Result<Kind>>,
}

/// The sending end of the link's stream.
#[derive(Clone)]
pub struct Outgoing(pub mpsc::Sender<pb::LinkMessage>);

struct Session<'a> {
    pair: &'a Pair,
    id: Uuid,
    link: Arc<Link>,
    feed: Arc<Mutex<Feed>>,
    outgoing: &'a Outgoing,
}

/// Runs a link until it ends. Returns why it ended, and whether its handshake had finished.
pub async fn run_session(
    pair: &Pair,
    terms: &Role,
    stream: MessageStream,
    outgoing: Outgoing,
    displaced: impl Future<Output = ()>,
) -> (Failure, bool) {
    let (id, mut incoming, mut status) =
        (Uuid::new_v4(), Incoming { stream, ahead: None }, pair.engine.shared().watch_status());
    let _only_session = pair.session.lock().await;
    let (failure, for_partner) = tokio::select! {
        biased;
        () = displaced => (None, Code::PairingRefused.because("a newer connection has taken this one's place")),
        () = pair.stop.cancelled() => (None, unreachable("its daemon has stopped")),
        _ = status.wait_for(|now| now.pairing.active_role().as_ref() != Some(terms)) => {
            (None, unreachable("it has paused the sync or removed the pairing"))
        }
        Err(failure) = converse(pair, id, terms, &mut incoming, &outgoing) => (Some(failure.clone()), failure),
    };
    let before = pair.state.send_replace(LinkState::default());
    pair.state.send_modify(|state| (state.clock_offset_ms, state.error) = (before.clock_offset_ms, before.error));
    before.link.iter().for_each(|link| link.give_up_on_answers());
    failure.iter().for_each(|failure| pair.report(failure));
    // If the store has failed, the engine has closed the session already.
    let _ = pair.engine.submit_when_room(Disconnect(id)).await;
    tokio::spawn(tokio::time::timeout(GOODBYE_WITHIN, say_goodbye(incoming, outgoing, for_partner)));
    (failure.unwrap_or_else(link_closed), before.link.is_some())
}

/// Does the handshake, and then sends and receives until something fails.
async fn converse(
    pair: &Pair,
    id: Uuid,
    terms: &Role,
    incoming: &mut Incoming,
    outgoing: &Outgoing,
) -> Result<Infallible> {
    let (link, posted) = Link::new();
    let opening = async {
        let hello = exchange_greetings(pair, id, terms, incoming, outgoing).await?;
        let feed = pair.feeds.open(pair.config.replica(), matches!(terms, Role::Joiner(_))).await?;
        let session = Session { pair, id, link, feed: Arc::new(Mutex::new(feed)), outgoing };
        let first = session.exchange_hellos(hello, incoming).await?;
        Ok((session, first))
    };
    let too_slow = |_| unreachable("the partner did not finish the handshake");
    let (session, first) = tokio::time::timeout(HANDSHAKE_WITHIN, opening).await.map_err(too_slow).flatten()?;
    tracing::info!("the link is up");
    pair.state.send_modify(|state| (state.link, state.error) = (Some(session.link.clone()), None));
    let mut status = pair.engine.shared().watch_status();
    tokio::select! {
        biased;
        failed = session.receive(incoming) => failed,
        failed = session.send(first, posted) => failed,
        failed = session.send_heartbeats() => failed,
        _ = status.wait_for(|status| status.link != Some(id)) => Err(unreachable("the link was reset")),
    }
}

/// Exchanges greetings and opens the session in the engine. Returns this node's replication hello.
async fn exchange_greetings(
    pair: &Pair,
    link: Uuid,
    terms: &Role,
    incoming: &mut Incoming,
    outgoing: &Outgoing,
) -> Result<Frame> {
    let nodes = pair.engine.status().nodes.clone();
    let others =
        nodes.others.iter().map(|(id, name)| pb::NodeName { id: id.to_string(), name: name.clone() }).collect();
    let own = pb::Greeting {
        protocol: PROTOCOL,
        node: nodes.id.to_string(),
        others,
        now_ms: pair.engine.now().wall.millis(),
    };
    outgoing.send(Kind::Greeting(own)).await?;
    let Kind::Greeting(greeting) = incoming.next().await? else { return Err(out_of_order()) };
    if greeting.protocol != PROTOCOL {
        let why = format!("one node speaks link protocol {PROTOCOL} and the other {}", greeting.protocol);
        return Err(Code::SyncMismatch.because(format!("{why}; run the same version of hcc on both")));
    }
    note_clock(pair, greeting.now_ms);
    pair.engine.submit(Connect { link, role: terms.clone(), greeting }).await
}

fn note_clock(pair: &Pair, theirs_ms: i64) {
    // The offset is stored without notifying watchers, since none waits for it.
    pair.state.send_if_modified(|state| {
        state.clock_offset_ms = Some(theirs_ms.saturating_sub(pair.engine.now().wall.millis()));
        false
    });
}

impl Session<'_> {
    /// Exchanges shared projects and replication hellos, and returns the first item to send. That is read before any
    /// of the partner's rows are applied, so that both nodes see a conflict.
    async fn exchange_hellos(&self, hello: Frame, incoming: &mut Incoming) -> Result<FeedItem> {
        self.send_item(FeedItem { frame: Some(hello), ..self.next_item().await? }).await?;
        let Kind::Sharing(sharing) = incoming.next().await? else { return Err(out_of_order()) };
        self.pair.engine.submit(TakeSharing { link: self.id, sharing }).await?;
        let Kind::Frame(hello) = incoming.next().await? else { return Err(out_of_order()) };
        self.apply(vec![hello]).await?;
        self.next_item().await
    }

    async fn next_item(&self) -> Result<FeedItem> {
        self.pair.feeds.next(self.feed.clone().lock_owned().await).await
    }

    async fn send_item(&self, FeedItem { sharing, frame, .. }: FeedItem) -> Result<()> {
        if let Some(sharing) = sharing {
            self.outgoing.send(Kind::Sharing(sharing)).await?;
        }
        if let Some(frame) = frame {
            self.outgoing.send(Kind::Frame(frame.encode_to_vec())).await?;
            self.link.rows_sent.fetch_add(frame.rows() as u64, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Sends new rows and posted messages. Questions and answers wait for the end of a round, so that the partner has
    /// the rows that they depend on.
    async fn send(&self, first: FeedItem, mut posted: mpsc::UnboundedReceiver<Kind>) -> Result<Infallible> {
        let (mut commits, mut waiting) = (self.pair.engine.listen(Topic::Committed), Vec::new());
        self.send_item(first).await?;
        loop {
            commits.mark_unchanged();
            waiting.extend(std::iter::from_fn(|| posted.try_recv().ok()));
            for message in Vec::from_iter(waiting.extract_if(.., |message| !depends_on_rows(message))) {
                self.outgoing.send(message).await?;
            }
            let item = self.next_item().await?;
            let goes_on = item.goes_on;
            self.send_item(item).await?;
            if goes_on {
                continue;
            }
            for message in std::mem::take(&mut waiting) {
                if self.pair.state.borrow().ours_ahead_ms.is_none() {
                    self.outgoing.send(self.link.unless_given_up(message)).await?;
                } else if let Kind::Answer(answer) = message {
                    self.outgoing.send(Kind::Unanswered(answer.id)).await?;
                }
            }
            tokio::select! {
                biased;
                _ = commits.changed() => {}
                Some(message) = posted.recv() => waiting.push(message),
            }
        }
    }

    async fn receive(&self, incoming: &mut Incoming) -> Result<Infallible> {
        let mut answering = JoinSet::new();
        loop {
            let message = incoming.next().await?;
            while answering.try_join_next().is_some() {}
            let is_refusing = self.pair.state.borrow().theirs_ahead_ms.is_some();
            match message {
                Kind::Question(question) if is_refusing => self.link.post(Kind::Unanswered(question.id)),
                Kind::Answer(_) if is_refusing => {}
                Kind::Unanswered(id) => {
                    self.pair.state.send_if_modified(|state| std::mem::take(&mut state.overdue));
                    self.link.give_up_on(id);
                }
                Kind::Frame(frame) => {
                    self.apply(incoming.frames_from(frame, self.pair.config.replica().batch_bytes)).await?
                }
                Kind::Sharing(sharing) => self.pair.engine.submit(TakeSharing { link: self.id, sharing }).await?,
                Kind::Question(question) => {
                    drop(answering.spawn(answers::answer(self.pair, question, self.link.clone())))
                }
                Kind::Answer(answer) => {
                    self.pair.state.send_if_modified(|state| std::mem::take(&mut state.overdue));
                    self.link.deliver(answer);
                }
                Kind::Pulse(theirs_ms) => {
                    note_clock(self.pair, theirs_ms);
                    self.pair.engine.submit(NoteHeartbeat(self.id)).await?;
                }
                Kind::Greeting(_) | Kind::Goodbye(_) => return Err(out_of_order()),
            }
        }
    }

    async fn apply(&self, encoded: Vec<Vec<u8>>) -> Result<()> {
        let decode =
            |bytes: Vec<u8>| Frame::decode(&*bytes).map_err(|_| Code::SyncMismatch.because("a frame does not decode"));
        let frames = encoded.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
        let (rows, ours_ahead_ms) = {
            let outbound = &mut self.feed.lock().await.outbound;
            frames.iter().try_for_each(|frame| outbound.observe(frame)).map_err(replica_failed)?;
            (frames.iter().map(Frame::rows).sum::<usize>(), outbound.refused_ahead_ms())
        };
        let applied =
            self.pair.engine.submit(ApplyFrames { link: self.id, frames, is_refused: ours_ahead_ms.is_some() }).await?;
        self.link.rows_received.fetch_add(rows as u64, Ordering::Relaxed);
        applied.replies.iter().for_each(|reply| self.link.post(Kind::Frame(reply.encode_to_vec())));
        let ahead = (applied.refusing_ahead_ms, ours_ahead_ms);
        self.pair.state.send_if_modified(|state| {
            let is_news = (state.theirs_ahead_ms, state.ours_ahead_ms) != ahead;
            if is_news {
                ((state.theirs_ahead_ms, state.ours_ahead_ms), state.overdue) = (ahead, false);
                self.link.give_up_on_answers();
            }
            is_news
        });
        Ok(())
    }

    /// Sends this node's time at intervals. While it refuses the partner's stamps, it also asks the partner to try
    /// again.
    async fn send_heartbeats(&self) -> Result<Infallible> {
        loop {
            tokio::time::sleep(KEEP_ALIVE).await;
            self.link.post(Kind::Pulse(self.pair.engine.now().wall.millis()));
            if self.pair.state.borrow().theirs_ahead_ms.is_some() {
                self.link.post(Kind::Frame(self.pair.engine.submit(AskAgain(self.id)).await?.encode_to_vec()));
            }
        }
    }
}

fn depends_on_rows(message: &Kind) -> bool {
    matches!(message, Kind::Question(_) | Kind::Answer(_))
}

fn out_of_order() -> Failure {
    Code::SyncMismatch.because("the partner broke the link's protocol")
}

impl Incoming {
    async fn next(&mut self) -> Result<Kind> {
        if let Some(message) = self.ahead.take() {
            return message;
        }
        loop {
            let message = self.stream.try_next().await?;
            match message.ok_or_else(|| unreachable("the partner closed the link"))?.kind {
                Some(Kind::Goodbye(why)) => {
                    let why = Failure::from(why);
                    return Err(why.code.because(format!("the partner ended the link: {why}")));
                }
                Some(kind) => return Ok(kind),
                None => {}
            }
        }
    }

    /// Returns `first` with the frames that have already arrived after it, up to about `bytes`, so that they share one
    /// commit.
    fn frames_from(&mut self, first: Vec<u8>, bytes: usize) -> Vec<Vec<u8>> {
        let (mut taken, mut frames) = (first.len(), vec![first]);
        while taken < bytes / 2 && self.ahead.is_none() {
            match self.next().now_or_never() {
                Some(Ok(Kind::Frame(frame))) => {
                    taken += frame.len();
                    frames.push(frame);
                }
                Some(other) => self.ahead = Some(other),
                None => break,
            }
        }
        frames
    }
}

impl Outgoing {
    async fn send(&self, kind: Kind) -> Result<()> {
        if self.0.send(pb::LinkMessage { kind: Some(kind) }).await.is_err() {
            // Waiting gives the receiving side time to report the real reason.
            tokio::time::sleep(GOODBYE_WITHIN).await;
            return Err(unreachable("the partner closed the link"));
        }
        Ok(())
    }
}

/// Tells the partner why the link ends, and waits for it to close its side. Dropping the stream sooner would reset it,
/// with the goodbye unread.
async fn say_goodbye(mut incoming: Incoming, outgoing: Outgoing, why: Failure) {
    let _ = outgoing.send(Kind::Goodbye(why.into())).await;
    drop(outgoing);
    while let Ok(Some(_)) = incoming.stream.try_next().await {}
}
