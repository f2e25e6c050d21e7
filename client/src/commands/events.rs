//! `event` and `watch`.

use hcc_proto::{Result, pb, text::one_line};
use serde_json::{Map, Value, json};

use super::{Client, RECONNECTS};
use crate::{
    args, connection,
    output::{self, Output, with},
    table::{ago, or_blank, table},
};

const DETAIL_BYTES: usize = 60;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the latest events, oldest first
    Tail {
        /// This many
        #[arg(long, default_value = "30", value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let Self::Tail { limit } = self;
        let events = latest(client, limit).await?;
        Ok(Output::new(&events, event_table(&events)))
    }
}

/// Oldest first.
pub async fn latest(client: &mut Client, limit: usize) -> Result<Vec<pb::Event>> {
    Ok(client.list(pb::ListEventsRequest::default(), limit).await?.rows.into_iter().rev().collect())
}

#[derive(clap::Args)]
pub struct Watch {
    /// Start after the event with this id; 0 is the beginning [default: now]
    #[arg(long, value_name = "CURSOR")]
    since: Option<i64>,
}

impl Watch {
    pub async fn run(mut self, client: &mut Client) -> Result<Output> {
        let mut reconnects = 0;
        loop {
            match self.follow(client, &mut reconnects).await {
                Err(failure) if reconnects < RECONNECTS && client.connection.can_recover_from(&failure) => {
                    reconnects += 1
                }
                outcome => return outcome.map(|()| Output::Exit(0)),
            }
        }
    }

    /// Returns once nobody reads the output.
    async fn follow(&mut self, client: &mut Client, reconnects: &mut u32) -> Result<()> {
        let mut stream =
            client.connection.stream(client.addressed(pb::WatchRequest { call: None, since: self.since })?).await?;
        loop {
            let events = connection::next(&mut stream).await?;
            (self.since, *reconnects) = (events.next.parse().ok(), 0);
            let line = |event: &pb::Event| match client.json {
                true => output::json_line(&with(event, json!({"cursor": event.id.to_string()})), false),
                false => format!(
                    "{}\n",
                    one_line(
                        &format!(
                            "{} {} {} {}",
                            event.id,
                            event.r#type,
                            event.actor.as_deref().unwrap_or("-"),
                            details(event)
                        ),
                        1000
                    )
                ),
            };
            if !output::write(&events.rows.iter().map(line).collect::<String>())? {
                return Ok(());
            }
        }
    }
}

/// The task, and the fields of the payload that say something.
pub fn details(event: &pb::Event) -> String {
    let payload: Map<String, Value> = serde_json::from_str(&event.payload).unwrap_or_default();
    let fields = payload.into_iter().filter_map(|(name, value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(items) if items.is_empty() => None,
        Value::String(text) if text.is_empty() || text == "*" || Some(&text) == event.actor.as_ref() => None,
        Value::String(text) => Some(format!("{name}={}", one_line(&text, DETAIL_BYTES))),
        other => Some(format!("{name}={other}")),
    });
    event.task_id.map(|task| format!("task={task}")).into_iter().chain(fields).collect::<Vec<_>>().join(" ")
}

pub fn event_table(events: &[pb::Event]) -> String {
    let row = |event: &pb::Event| {
        [event.id.to_string(), ago(event.created_at), or_blank(&event.actor), event.r#type.clone(), details(event)]
    };
    table(["ID", "WHEN", "WHO", "EVENT", "DETAILS"], events.iter().map(row))
}
