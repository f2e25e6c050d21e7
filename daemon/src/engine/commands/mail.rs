//! Sending and reading mail, and handoffs.

use hcc_proto::{Code, Result, address, limits, pb, text};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        input,
        input::EVERYONE,
        peers::{Evidence, Peer},
        tasks::TaskKey,
    },
    engine::{
        job::{Caller, Command},
        signals::Topic,
        turn::Turn,
    },
    store,
    store::{
        mail::{Delivery, Inbox, Message},
        numbers::Numbered,
    },
};

pub struct Draft<'a> {
    /// A peer, or [`EVERYONE`].
    pub to: &'a str,
    pub kind: &'a str,
    pub body: &'a str,
    pub task: Option<TaskKey>,
    pub answers: Option<&'a Message>,
}

impl Command for pb::SendRequest {
    type Reply = pb::Sent;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Sent> {
        let body = input::filled("message", &self.body, limits::BODY)?;
        let kind = input::label("kind", self.kind.as_deref())?;
        let (project, me) = (turn.project.id, turn.me());
        let original = match self.reply_to {
            Some(number) => Some(store::mail::get(turn.db().await?, project, number).await?),
            None => None,
        };
        let to = match (&self.to, &original) {
            (Some(to), _) => turn.recipient(to)?,
            (None, Some(own)) if own.row.sender == me => own.row.recipient.clone(),
            (None, Some(original)) => original.row.sender.clone(),
            (None, None) => EVERYONE.into(),
        };
        let task = turn.task_key(self.task_id).await?.or(original.as_ref().and_then(|original| original.task));
        if let Some(original) = &original {
            turn.mark(original.row.id, Mark::Read).await?;
        }
        let kind = kind.as_deref().unwrap_or(if original.is_some() { "reply" } else { "note" });
        Ok(turn.post(Draft { to: &to, kind, body, task, answers: original.as_ref() }))
    }
}

impl Command for pb::AckRequest {
    type Reply = pb::Acked;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Acked> {
        let (project, peer, id) = (turn.project.id, turn.me(), self.id);
        if !turn.mark(id, Mark::Read).await? {
            let to = store::mail::get(turn.db().await?, project, id).await?.row.recipient;
            return Err(
                Code::NotFound.because(format!("message #{id} is not in the inbox of {peer}; it was sent to {to}"))
            );
        }
        Ok(pb::Acked { id, peer })
    }
}

impl Command for pb::CreateHandoffRequest {
    type Reply = pb::Handoff;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Handoff> {
        let summary = input::filled("summary", &self.summary, limits::BODY)?;
        let items = [&self.changed_files, &self.tests, &self.risks].into_iter().flatten();
        limits::BODY.check("handoff", summary.len() + items.map(|item| item.len() + 1).sum::<usize>())?;
        let to_peer = self.to.as_deref().map(|to| turn.recipient(to)).transpose()?;
        let task = turn.task_key(self.task_id).await?;

        let handoff = pb::Handoff {
            id: turn.next_number(Numbered::Handoff),
            task_id: self.task_id,
            from_peer: turn.me(),
            to_peer,
            summary: summary.into(),
            changed_files: self.changed_files.clone(),
            tests: self.tests.clone(),
            risks: self.risks.clone(),
            created_at: turn.node.now.seconds(),
        };
        turn.node.store.put_handoff(
            turn.project.id,
            Uuid::now_v7(),
            &handoff,
            task.map(|task| task.uuid),
            turn.node.now.wall_ms,
        );
        turn.record("handoff.created", task, json!({"handoff_id": handoff.id, "to": handoff.to_peer}));
        if let Some(to) = &handoff.to_peer {
            let body = format!("Handoff #{}: {summary}", handoff.id);
            turn.post(Draft { to, kind: "handoff", body: &text::clip(&body, limits::BODY.bytes), task, answers: None });
        }
        Ok(handoff)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Previewed,
    Read,
}

impl Turn<'_> {
    /// A peer that exists, or [`EVERYONE`].
    pub fn recipient(&self, text: &str) -> Result<String> {
        if text.trim() == EVERYONE {
            return Ok(EVERYONE.into());
        }
        let name = if text.trim() == self.me() { self.me() } else { self.view().address(text)? };
        if name == self.me() || self.project.roster.get(&name).is_some() {
            return Ok(name);
        }
        let suggestion = self.project.roster.closest(address::name(&name));
        let hint = suggestion.map_or("see `hccctl peers`".into(), |other| format!("did you mean {other}?"));
        Err(Code::NotFound
            .because(format!("there is no peer {name}; {hint}"))
            .with("peer", name)
            .with("suggestion", suggestion))
    }

    pub fn post(&mut self, draft: Draft) -> pb::Sent {
        let Draft { to, kind, body, task, answers } = draft;
        let (sender, id) = (self.me(), self.next_number(Numbered::Message));
        let row = pb::Message {
            id,
            recipient: to.into(),
            task_id: task.map(|task| task.number),
            kind: kind.into(),
            reply_to: answers.map(|original| original.row.id),
            thread_id: answers.map_or(Some(id), |original| original.row.thread_id),
            created_at: self.node.now.seconds(),
            sender: sender.clone(),
            ..pb::Message::default()
        };
        let (reply_to, thread) =
            answers.map(|original| (original.uuid, original.thread.unwrap_or(original.uuid))).unzip();
        let message = Message { uuid: Uuid::now_v7(), task, reply_to, thread, row };
        // That somebody wanted its task is not worth a turn of its own.
        let rung_by_a_person = (to != EVERYONE && kind != "task.owner-conflict").then(|| self.actor_is_a_person());
        self.node.store.put_message(self.project.id, &message, body, (id, self.node.now.wall_ms), rung_by_a_person);
        let payload = json!({
            "message_id": id,
            "recipient": to,
            "kind": kind,
            "reply_to": message.row.reply_to,
            "thread_id": message.row.thread_id,
        });
        self.record("message.sent", task, payload);

        let is_present = |peer: &&Peer| peer.evidence() != Evidence::Dead && peer.name != sender;
        let inboxes: Vec<String> = match to {
            EVERYONE => self.project.roster.all().filter(is_present).map(|peer| peer.name.clone()).collect(),
            _ => vec![to.into()],
        };
        for peer in &inboxes {
            self.deliver(peer, Delivery { position: id, message: message.uuid, previewed_ms: None, read_ms: None });
        }
        let wake = rung_by_a_person.map(|by_a_person| self.ring(to, by_a_person).to_string());
        pb::Sent { message: Some(message.row), recipients: inboxes.len() as u32, wake }
    }

    pub fn deliver(&mut self, peer: &str, delivery: Delivery) {
        self.node.store.put_delivery(self.inbox(peer), delivery);
        if address::is_local(peer) && delivery.read_ms.is_none() {
            let unread = self.project.unread.entry(peer.into()).or_default();
            (unread.all, unread.new) = (unread.all + 1, unread.new + 1);
            self.node.batch.topics.insert(Topic::Inbox(self.project.id, peer.into()));
        }
    }

    /// Tells another peer what the acting one did.
    pub fn notify(&mut self, to: &str, kind: &str, body: &str, task: Option<TaskKey>) {
        if to != self.me() {
            self.post(Draft { to, kind, body, task, answers: None });
        }
    }

    /// For notices that a caller's retries would repeat.
    pub async fn notify_once(&mut self, to: &str, kind: &str, body: &str, task: Option<TaskKey>) -> Result<()> {
        let (inbox, me) = (self.inbox(to), self.me());
        let (sender, is_empty) =
            (self.node.store.nodes.locate(&me), address::is_local(to) && self.project.unread_of(to).all == 0);
        if is_empty || !inbox.has_unread_twin(self.db().await?, sender, body).await? {
            self.notify(to, kind, body, task);
        }
        Ok(())
    }

    /// Returns whether the message is in the acting peer's inbox.
    pub async fn mark(&mut self, number: i64, mark: Mark) -> Result<bool> {
        let (me, now_ms) = (self.me(), self.now_ms());
        let inbox = self.inbox(&me);
        let Some(old) = inbox.delivery(self.db().await?, number).await? else { return Ok(false) };
        if old.read_ms.is_some() || (mark == Mark::Previewed && old.previewed_ms.is_some()) {
            return Ok(true);
        }
        let unread = self.project.unread.entry(me.clone()).or_default();
        unread.new = unread.new.saturating_sub(old.previewed_ms.is_none().into());
        let (delivery, event) = match mark {
            Mark::Previewed => (Delivery { previewed_ms: Some(now_ms), ..old }, "message.previewed"),
            Mark::Read => {
                unread.all = unread.all.saturating_sub(1);
                (Delivery { read_ms: Some(now_ms), ..old }, "message.ack")
            }
        };
        self.node.store.put_delivery(inbox, delivery);
        self.record(event, None, json!({"message_id": number}));
        Ok(true)
    }

    pub fn inbox<'p>(&self, peer: &'p str) -> Inbox<'p> {
        let (peer, node) = self.node.store.nodes.locate(peer);
        Inbox { project: self.project.id, node, peer }
    }
}
