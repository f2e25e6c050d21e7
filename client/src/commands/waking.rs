//! What became of mail beyond being stored: a wake, or being typed into a terminal.

use hcc_proto::{Result, pb};
use serde_json::{Value, json};

use super::Client;

pub fn text(wake: &str) -> &'static str {
    match wake {
        "woken" => "stored, and they were woken",
        "working" => "stored; they are in a turn and get it at their next step",
        "waiting" => "stored; they were waiting for it",
        "failed" => "stored, not woken: waking them failed",
        "limit" => "stored, not woken: agents have woken them too often in a row, so it waits for a person",
        "exited" => "stored, not woken: they have exited, and get it on returning",
        "queued" => "stored; their node is not connected, and gets it at the next sync",
        _ => "stored, not woken",
    }
}

pub fn fields(wake: Option<&str>) -> Value {
    json!({"woken": wake == Some("woken")})
}

#[derive(clap::Args, Default)]
pub struct Typing {
    /// Also type it, quoted, into each recipient's terminal where an idle agent that cannot be woken has the keyboard
    #[arg(long)]
    inject: bool,
    /// Do not press Enter after it
    #[arg(long, requires = "inject")]
    no_enter: bool,
}

/// `None` without `--inject`.
pub struct Typed(Option<pb::Injected>);

impl Typing {
    pub async fn type_message(&self, client: &mut Client, message_id: i64) -> Result<Typed> {
        if !self.inject {
            return Ok(Typed(None));
        }
        let typed =
            client.patiently().call(pb::InjectMessageRequest { call: None, message_id, enter: !self.no_enter }).await;
        typed.map(|typed| Typed(Some(typed))).map_err(|failure| {
            failure.code.because(format!("message #{message_id} is stored, but not typed: {failure}"))
        })
    }
}

impl Typed {
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(0, |typed| typed.terminals.len())
    }

    pub fn skipped(&self) -> usize {
        self.0.as_ref().map_or(0, |typed| typed.skipped.len())
    }

    pub fn terminal(&self) -> Option<&String> {
        self.0.as_ref()?.terminals.first()
    }

    pub fn reason(&self) -> &str {
        match &self.0 {
            None => "no_inject",
            Some(_) if self.count() > 0 => "injected",
            Some(typed) => typed.skipped.first().map_or("session_not_running", String::as_str),
        }
    }

    pub fn text(&self) -> String {
        let line = |_| format!("\nterminals typed into: {}; skipped: {}", self.count(), self.skipped());
        self.0.as_ref().map(line).unwrap_or_default()
    }
}
