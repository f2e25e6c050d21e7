//! Sends mail and marks it as read. That includes handoffs, and the notices that other commands send.

use hcc_proto::{Code, HUMAN, Result, limits, pb, text};
use serde_json::json;

use crate::{
    domain::{
        cluster::notices,
        ids::PeerId,
        input,
        mail::{Delivery, EVERYONE, ReadMark, Recipient, WakeSource},
        numbers::Numbered,
        peers::{Evidence, identity::Actor},
        tasks::TaskKey,
    },
    engine::{
        commands::{Caller, Command, briefing, peers, tasks, wakes},
        transaction::project::ProjectTx,
    },
    store::{read, read::mail::StoredMessage, write, write::mail::NewMessage},
};

/// The kind of the notice that tells an owner who tried to get its task.
pub const OWNER_CONFLICT: &str = "task.owner-conflict";
/// The kind of the notice that tells a worker that its task has passed the review.
pub const APPROVED: &str = "task.approved";
/// The kinds of notices that are not worth a turn, and so wake nobody.
const QUIET_KINDS: [&str; 2] = [OWNER_CONFLICT, APPROVED];

/// A message from the acting peer that has not been sent yet.
pub struct Draft<'a> {
    pub kind: &'a str,
    pub body: &'a str,
    pub task: Option<TaskKey>,
    /// The message that this one replies to.
    pub answers: Option<&'a StoredMessage>,
}

impl Command for pb::SendRequest {
    type Reply = pb::Sent;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Sent> {
        let body = input::filled("message", &self.body, limits::BODY)?;
        let kind = input::label("kind", self.kind.as_deref())?;
        let project = tx.id();
        let original =
            self.reply_to.map(|number| tx.store().by_number(read::mail::get(project, number))).transpose()?;
        let to = match (&self.to, original.as_ref().map(|original| &original.row)) {
            (Some(to), _) => recipient(tx, to)?,
            (None, Some(own)) if own.sender == tx.me().address() => Recipient::from_address(&own.recipient),
            (None, Some(original)) => Recipient::from_address(&original.sender),
            (None, None) => Recipient::Everyone,
        };
        let task = tasks::find_key(tx, self.task_id)?.or(original.as_ref().and_then(|original| original.task));
        if let Some(original) = &original {
            let is_unnamed = caller.hints.named.is_none() && caller.hints.env_peer.is_none();
            // The answer then comes from `human`, so that any further question is listed as a need too.
            if is_unnamed && humans_inbox(tx, &original.row).is_some() {
                tx.act_as(Actor { id: PeerId::local(HUMAN), kind: HUMAN.into(), session_peer: None });
            }
            acknowledge(tx, &original.row)?;
        }
        let kind = kind.as_deref().unwrap_or(if original.is_some() { "reply" } else { "note" });
        send(tx, &to, Draft { kind, body, task, answers: original.as_ref() })
    }
}

impl Command for pb::AckRequest {
    type Reply = pb::Acked;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Acked> {
        let (project, peer, id) = (tx.id(), tx.me(), self.id);
        let message = tx.store().by_number(read::mail::get(project, id))?.row;
        let is_open_question = match humans_inbox(tx, &message).filter(|_| message.kind == "ask") {
            Some(inbox) => {
                tx.store().all(read::mail::delivered(project, &inbox, id))?.iter().any(|it| it.read_at.is_none())
            }
            None => false,
        };
        if !acknowledge(tx, &message)? {
            let to = message.recipient;
            return Err(
                Code::NotFound.because(format!("message #{id} is not in the inbox of {peer}; it was sent to {to}"))
            );
        }
        if is_open_question {
            let body = format!("Your question #{id} has been read, and has no answer for now");
            notify(tx, &PeerId::from_address(&message.sender), "reply", &body, None);
        }
        Ok(pb::Acked { id, peer: peer.into() })
    }
}

/// Returns the size of a handoff, as its limit counts it.
pub fn handoff_bytes(handoff: &pb::CreateHandoffRequest) -> usize {
    let items = [&handoff.changed_files, &handoff.tests, &handoff.risks].into_iter().flatten();
    handoff.summary.len() + items.map(|item| item.len() + 1).sum::<usize>()
}

impl Command for pb::CreateHandoffRequest {
    type Reply = pb::Handoff;

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Handoff> {
        let summary = input::filled("summary", &self.summary, limits::BODY)?;
        limits::BODY.check("handoff, with its files, tests and risks,", handoff_bytes(self))?;
        let to = self.to.as_deref().map(|to| recipient(tx, to)).transpose()?;
        let task = tasks::find_key(tx, self.task_id)?;

        let (project, id, now) = (tx.id(), tx.node().new_id(), tx.now());
        let handoff = pb::Handoff {
            id: tx.next_number(Numbered::Handoff),
            task_id: self.task_id,
            from_peer: tx.me().into(),
            to_peer: to.as_ref().map(Recipient::to_string),
            summary: summary.into(),
            changed_files: self.changed_files.clone(),
            tests: self.tests.clone(),
            risks: self.risks.clone(),
            created_at: now.seconds(),
        };
        write::mail::put_handoff(tx.store(), project, id, &handoff, task.map(|task| task.uuid), now);
        tx.record("handoff.created", task, json!({"handoff_id": handoff.id, "to": handoff.to_peer}));
        if let Some(to) = &to {
            let mut body = format!("Handoff #{}: {summary}", handoff.id);
            if [&self.changed_files, &self.tests, &self.risks].iter().any(|list| !list.is_empty()) {
                body += &format!("\n`hccctl handoff show {}` lists its changed files, tests and risks.", handoff.id);
            }
            send(tx, to, Draft { kind: "handoff", body: &text::clip(&body, limits::BODY.bytes), task, answers: None })?;
        }
        Ok(handoff)
    }
}

/// Resolves a recipient that a caller typed. It fails for an unknown peer, and suggests a similar name.
pub fn recipient(tx: &ProjectTx, text: &str) -> Result<Recipient> {
    if text.trim() == EVERYONE {
        return Ok(Recipient::Everyone);
    }
    let (me, roster) = (tx.me(), &tx.project().roster);
    let peer = if text.trim() == me.address() { me.clone() } else { tx.view().resolve_peer(text)? };
    if peer == me || peer.name() == HUMAN || roster.get(&peer).is_some() {
        return Ok(Recipient::Peer(peer));
    }
    let is_human = peer.name().eq_ignore_ascii_case(HUMAN);
    let suggestion = if is_human { Some(HUMAN) } else { roster.closest(peer.name()).map(PeerId::address) };
    let hint = suggestion.map_or("see `hccctl peers`".into(), |other| format!("did you mean {other}?"));
    let failure = Code::NotFound.because(format!("there is no peer {peer}; {hint}"));
    Err(failure.with("peer", peer.address()).with("suggestion", suggestion))
}

/// Sends a message to one peer or to everyone. A broadcast wakes nobody.
pub fn send(tx: &mut ProjectTx, to: &Recipient, draft: Draft) -> Result<pb::Sent> {
    match to {
        Recipient::Peer(peer) => Ok(send_to_peer(tx, peer, draft)),
        Recipient::Everyone => {
            let inboxes = broadcast_recipients(tx)?;
            Ok(post(tx, to, &inboxes, None, draft))
        }
    }
}

/// Returns every other peer, except the dead ones and the long-silent ones that hold nothing.
fn broadcast_recipients(tx: &mut ProjectTx) -> Result<Vec<PeerId>> {
    let me = tx.me();
    let (view, store) = tx.view_and_store();
    let mut recipients = Vec::new();
    for peer in view.project.roster.all().filter(|peer| peer.id != me && peer.evidence() != Evidence::Dead) {
        let is_long_silent = view.is_long_silent(peer) && !view.clock_recently_jumped();
        if !is_long_silent || peers::holds_something(&view, store, &peer.id)? {
            recipients.push(peer.id.clone());
        }
    }
    Ok(recipients)
}

/// Sends a message to one peer, and asks for that peer to be woken unless its kind is a quiet one.
pub fn send_to_peer(tx: &mut ProjectTx, to: &PeerId, draft: Draft) -> pb::Sent {
    let source = if tx.is_a_person() { WakeSource::Person } else { WakeSource::Agent };
    send_from(tx, source, to, draft)
}

/// Like [`send_to_peer`], but `source` says how the wake counts.
pub fn send_from(tx: &mut ProjectTx, source: WakeSource, to: &PeerId, draft: Draft) -> pb::Sent {
    let source = (!QUIET_KINDS.contains(&draft.kind)).then_some(source);
    let mut sent = post(tx, &Recipient::Peer(to.clone()), std::slice::from_ref(to), source, draft);
    if let Some(source) = source {
        wakes::note_mail(tx, to, source);
        sent.wake = Some(wakes::outcome(&tx.view(), to).to_string());
    }
    sent
}

/// Stores a message, records its event, and delivers it to each of `inboxes`.
fn post(tx: &mut ProjectTx, to: &Recipient, inboxes: &[PeerId], wakes: Option<WakeSource>, draft: Draft) -> pb::Sent {
    let Draft { kind, body, task, answers } = draft;
    let (project, sender, now) = (tx.id(), tx.me(), tx.now());
    let (uuid, number) = (tx.node().new_id(), tx.next_number(Numbered::Message));
    let position = if notices::is_temporary(number) { tx.project().counters.message + 1 } else { number };
    let message = NewMessage {
        uuid,
        number,
        position,
        sender: &sender,
        recipient: to,
        task: task.map(|task| task.uuid),
        kind,
        reply_to: answers.map(|original| original.uuid),
        thread: answers.map(|original| original.thread.unwrap_or(original.uuid)),
        wakes,
        created_at: now,
        body,
    };
    write::mail::put_message(tx.store(), project, message);
    let row = pb::Message {
        id: number,
        sender: sender.into(),
        recipient: to.to_string(),
        task_id: task.map(|task| task.number),
        kind: kind.into(),
        reply_to: answers.map(|original| original.row.id),
        thread_id: answers.map_or(Some(number), |original| original.row.thread_id),
        created_at: now.seconds(),
        ..pb::Message::default()
    };
    let payload = json!({
        "message_id": number,
        "recipient": row.recipient,
        "kind": kind,
        "reply_to": row.reply_to,
        "thread_id": row.thread_id,
    });
    tx.record("message.sent", task, payload);
    for peer in inboxes {
        tx.put_delivery(peer, Delivery { message: uuid, position, previewed_at: None, read_at: None }, None);
    }
    pb::Sent { message: Some(row), recipients: inboxes.len() as u32, wake: None }
}

/// Sends a notice from the acting peer to `to`, unless they are the same peer.
pub fn notify(tx: &mut ProjectTx, to: &PeerId, kind: &str, body: &str, task: Option<TaskKey>) {
    if *to != tx.me() {
        send_to_peer(tx, to, Draft { kind, body, task, answers: None });
    }
}

/// Sends a notice as [`notify`] does, unless the same one is still unread. Use it where retries would repeat a notice.
pub fn notify_once(tx: &mut ProjectTx, to: &PeerId, kind: &str, body: &str, task: Option<TaskKey>) -> Result<()> {
    let (project, me) = (tx.id(), tx.me());
    let is_empty = to.is_local() && tx.project().unread_of(to).all == 0;
    if is_empty || !tx.store().one(read::mail::has_unread_duplicate(project, to, &me, body))? {
        notify(tx, to, kind, body, task);
    }
    Ok(())
}

/// Sends a notice in the name of a peer that did not call. It does not revive that peer if it is dead.
pub fn notify_on_behalf_of(
    tx: &mut ProjectTx,
    sender: PeerId,
    to: &PeerId,
    kind: &str,
    body: &str,
    task: Option<TaskKey>,
) {
    let mut tx = tx.as_daemon();
    tx.act_on_behalf_of(Actor { session_peer: Some(sender.clone()), id: sender, kind: String::new() });
    notify(&mut tx, to, kind, body, task);
}

/// Returns the inbox of `human` that a message went to, if the acting peer is a person and so may answer for it.
fn humans_inbox(tx: &ProjectTx, message: &pb::Message) -> Option<PeerId> {
    Some(PeerId::from_address(&message.recipient)).filter(|to| to.name() == HUMAN && tx.is_a_person())
}

/// Marks a message read because the acting peer has answered or acknowledged it. Returns false if it is not that
/// peer's.
fn acknowledge(tx: &mut ProjectTx, message: &pb::Message) -> Result<bool> {
    let inbox = humans_inbox(tx, message).unwrap_or(tx.me());
    if tx.project().transient.briefings.contains_key(&inbox) {
        briefing::of_caller(tx).note_seen(message.id);
    }
    mark(tx, &inbox, message.id, ReadMark::Read)
}

/// Changes the mark of a message in a peer's inbox. Returns false if the message is not there.
pub fn mark(tx: &mut ProjectTx, inbox: &PeerId, number: i64, mark: ReadMark) -> Result<bool> {
    let (project, number) = (tx.id(), tx.project().transient.link.numberings.current(number));
    // If two messages share the number, neither is marked, because it could be the wrong one.
    let [old] = tx.store().all(read::mail::delivered(project, inbox, number))?[..] else { return Ok(false) };
    if let Some(marked) = old.marked(mark, tx.now()) {
        tx.put_delivery(inbox, marked, Some(old));
        let event = match mark {
            ReadMark::Unread => "message.unread",
            ReadMark::Previewed => "message.previewed",
            ReadMark::Read => "message.ack",
        };
        tx.record(event, None, json!({"message_id": number}));
    }
    Ok(true)
}

/// Recounts a local peer's unread mail from the database.
pub fn recount(tx: &mut ProjectTx, peer: &PeerId) -> Result<()> {
    let query = read::mail::unread_of(tx.id(), peer);
    let unread = tx.store().one(query)?;
    tx.set_unread(peer, unread);
    Ok(())
}
