//! `--inject`: types a message into its recipients' terminals.

use hcc_proto::{Result, pb};

use crate::ops::client::Client;

#[derive(clap::Args, Default)]
pub struct Typing {
    /// Also type it, quoted, into each recipient's terminal where an idle agent that cannot be woken has the keyboard
    #[arg(long)]
    inject: bool,
    /// Do not press Enter after it
    #[arg(long, requires = "inject")]
    no_enter: bool,
}

/// The outcome of typing a message. It holds `None` if `--inject` was not given.
pub struct Typed(Option<pb::Injected>);

impl Typing {
    /// Types a stored message into its recipients' terminals, if `--inject` was given.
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
    /// Returns how many terminals the message was typed into.
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(0, |typed| typed.terminals.len())
    }

    pub fn skipped(&self) -> usize {
        self.0.as_ref().map_or(0, |typed| typed.skipped.len())
    }

    pub fn terminal(&self) -> Option<&String> {
        self.0.as_ref()?.terminals.first()
    }

    /// Returns `injected`, or the reason why nothing was typed, for the JSON output.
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
