//! `msg`, `ask` and `broadcast`: send and read mail.

use std::time::Duration;

use hcc_proto::{Code, Result, pb};
use serde_json::json;

use super::typing::Typing;
use crate::{
    args,
    args::{Actor, Body, Id},
    ops::{
        client::{Client, Rows},
        mail,
    },
    output::{Output, with},
    progress::show_progress,
    text::{
        mail::{in_full, wake_fields},
        table::blocks,
    },
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Send a message
    Send {
        #[command(flatten)]
        addressed: Addressed,
        #[command(flatten)]
        envelope: Envelope,
    },
    /// List your unread mail, oldest first. This marks nothing read
    Inbox {
        /// If there is none, wait this long for some
        #[arg(long, value_name = "DURATION", value_parser = args::duration)]
        wait: Option<Duration>,
        /// Read messages too
        #[arg(long)]
        all: bool,
        /// At most this many
        #[arg(long, default_value = "20", value_name = "N", value_parser = args::limit)]
        limit: usize,
        #[command(flatten)]
        actor: Actor,
    },
    /// Show one message whole
    Show(Id),
    /// Mark a message read
    Ack {
        #[command(flatten)]
        id: Id,
        #[command(flatten)]
        actor: Actor,
    },
    /// Answer a message, and mark it read
    Reply {
        /// Its number
        #[arg(value_name = "ID", required_unless_present = "id")]
        first: Option<String>,
        /// The text, or - for stdin
        #[arg(value_name = "TEXT")]
        words: Vec<String>,
        /// The same as ID
        #[arg(long, value_parser = args::number)]
        id: Option<i64>,
        /// The same as TEXT
        #[arg(long, value_name = "TEXT", conflicts_with = "words")]
        body: Option<Body>,
        /// A peer, or all [default: the message's sender]
        #[arg(long, value_name = "PEER")]
        to: Option<String>,
        #[command(flatten)]
        envelope: Envelope,
    },
    /// Show the conversation that a message belongs to
    Thread {
        #[command(flatten)]
        id: Id,
        /// At most this many
        #[arg(long, default_value = "50", value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
}

// A recipient and a text, each given by its place or by its option.
#[derive(clap::Args)]
pub struct Addressed {
    /// A peer, `human` for the user, or `all`
    #[arg(value_name = "PEER")]
    whom: Option<String>,
    /// The text, or - for stdin
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// The same as PEER. With only --body, `msg send` goes to all
    #[arg(long, value_name = "PEER")]
    to: Option<String>,
    /// The same as TEXT
    #[arg(long, value_name = "TEXT", conflicts_with = "words")]
    body: Option<Body>,
}

impl Addressed {
    fn split(self) -> Result<(Option<String>, Body)> {
        let mut words = self.whom.into_iter().chain(self.words);
        let to = self.to.or_else(|| words.next());
        let words: Vec<_> = words.collect();
        if self.body.is_none() && words.is_empty() {
            return Err(Code::BadArgs.because("give a peer and a text, such as: alice 'is the parser ready?'"));
        }
        Ok((to, Body::one_of(self.body, words)?))
    }
}

#[derive(clap::Args)]
pub struct Envelope {
    /// The task it is about
    #[arg(long, value_name = "ID", value_parser = args::number)]
    task: Option<i64>,
    /// A word for what sort of message it is
    #[arg(long)]
    kind: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

impl Envelope {
    async fn send(
        self,
        client: &mut Client,
        to: Option<String>,
        body: Body,
        reply_to: Option<i64>,
        typing: Option<Typing>,
    ) -> Result<Output> {
        let request =
            pb::SendRequest { call: None, to, body: body.read()?, kind: self.kind, task_id: self.task, reply_to };
        let (sent, mut text) = mail::send(client.acting(self.actor), request).await?;
        let mut fields = wake_fields(sent.wake.as_deref());
        if let (Some(typing), Some(message)) = (typing, &sent.message) {
            let typed = typing.type_message(client, message.id).await?;
            text.push_str(&typed.text());
            let counts = json!({"injected": typed.count(), "skipped": typed.skipped()});
            fields =
                with(fields, if message.recipient == "all" { counts } else { json!({"injected": typed.count() > 0}) });
        }
        Ok(Output::new(with(sent, fields), text))
    }
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Send { addressed, envelope } => {
                let (to, body) = addressed.split()?;
                envelope.send(client, to, body, None, None).await
            }
            Self::Reply { first, words, id, body, to, envelope } => {
                let mut words = first.into_iter().chain(words);
                let id = id.map_or_else(|| args::number(&words.next().unwrap_or_default()), Ok);
                let id = id.map_err(|why| Code::BadArgs.because(format!("the message's ID is {why}")))?;
                envelope.send(client, to, Body::one_of(body, words.collect())?, Some(id), None).await
            }
            Self::Inbox { wait, all, limit, actor } => {
                let inbox = inbox(client.acting(actor), wait.filter(|timeout| !timeout.is_zero()), all, limit).await?;
                Ok(inbox.output(&inbox.rows, each_in_full(&inbox)))
            }
            Self::Show(id) => {
                let message = client.call(pb::GetMessageRequest { call: None, id: id.get() }).await?;
                Ok(Output::new(&message, in_full(&message)))
            }
            Self::Ack { id, actor } => {
                let acked = client.acting(actor).call(pb::AckRequest { call: None, id: id.get() }).await?;
                Ok(Output::new(&acked, format!("{} has read message #{}", acked.peer, acked.id)))
            }
            Self::Thread { id, limit } => {
                let message = client.call(pb::GetMessageRequest { call: None, id: id.get() }).await?;
                let thread = client
                    .list(pb::ListMessagesRequest { thread_of: Some(message.id), ..Default::default() }, limit)
                    .await?;
                Ok(thread.output(
                    json!({"message": message, "thread_id": message.thread_id, "messages": thread.rows}),
                    each_in_full(&thread),
                ))
            }
        }
    }
}

/// Lists the caller's inbox. With `wait`, it first waits that long for the inbox to have mail.
async fn inbox(client: &mut Client, wait: Option<Duration>, all: bool, limit: usize) -> Result<Rows<pb::Message>> {
    if let Some(timeout) = wait {
        show_progress("waiting for mail");
        let page = Some(pb::Page::first(limit.try_into().unwrap_or(0)));
        let request = |timeout_ms| pb::WaitForMailRequest { call: None, page: page.clone(), all, timeout_ms };
        let first = client.wait(timeout, request, Some).await?;
        if first.next.is_empty() {
            return Ok(Rows { rows: first.rows, more: false });
        }
    }
    client.list(pb::InboxRequest { all, ..Default::default() }, limit).await
}

#[derive(clap::Args)]
pub struct Ask {
    #[command(flatten)]
    addressed: Addressed,
    /// Wait this long for the answer, and print it
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    typing: Typing,
    #[command(flatten)]
    envelope: Envelope,
}

impl Ask {
    pub async fn run(mut self, client: &mut Client) -> Result<Output> {
        let (to, body) = self.addressed.split()?;
        let to = to.ok_or_else(|| Code::BadArgs.because("name whom to ask"))?;
        self.envelope.kind.get_or_insert_with(|| "ask".into());
        let sent = self.envelope.send(client, Some(to), body, None, Some(self.typing)).await?;
        let (Some(timeout), Output::Result { data, text }) = (self.wait, &sent) else { return Ok(sent) };
        let (reply, answer) = mail::await_reply(client, data["id"].as_i64().unwrap_or_default(), timeout).await?;
        Ok(Output::new(with(data, json!({"reply": reply})), format!("{text}{answer}")))
    }
}

#[derive(clap::Args)]
pub struct Broadcast {
    /// The text, or - for stdin
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// The same as TEXT
    #[arg(long, value_name = "TEXT")]
    body: Option<Body>,
    #[command(flatten)]
    typing: Typing,
    #[command(flatten)]
    envelope: Envelope,
}

impl Broadcast {
    pub async fn run(mut self, client: &mut Client) -> Result<Output> {
        self.envelope.kind.get_or_insert_with(|| "broadcast".into());
        self.envelope.send(client, None, Body::one_of(self.body, self.words)?, None, Some(self.typing)).await
    }
}

fn each_in_full(messages: &Rows<pb::Message>) -> String {
    blocks(messages.rows.iter().map(in_full))
}
