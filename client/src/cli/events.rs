//! `event` and `watch`: show a project's latest events, or follow new ones.

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    args, connection,
    ops::{
        client::{Client, RECONNECTS},
        status::latest_events,
    },
    output,
    output::{Output, with},
    text::events::{event_line, event_table},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the latest events, oldest first
    Tail {
        /// This many
        #[arg(long, default_value = "30", value_name = "N", value_parser = args::limit)]
        limit: usize,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(clap::Args, Clone)]
pub struct Filter {
    /// Only what this peer did
    #[arg(long, value_name = "PEER")]
    by: Option<String>,
    /// Only this type, such as task.done, or this group: change, clock, guard, handoff, lock, merge, message, note,
    /// peer, plan, project, task, team or terminal. Repeat it, or give a list with commas
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// Only events of this task
    #[arg(long, value_name = "ID", value_parser = args::number)]
    task: Option<i64>,
}

impl From<Filter> for pb::EventFilter {
    fn from(Filter { by, types, task }: Filter) -> Self {
        Self { by, types, task_id: task }
    }
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let Self::Tail { limit, filter } = self;
        let events = latest_events(client.patiently(), Some(filter.into()), limit).await?;
        Ok(Output::new(&events, event_table(&events)))
    }
}

#[derive(clap::Args)]
pub struct Watch {
    /// Start after the event with this id; 0 is the beginning [default: now]
    #[arg(long, value_name = "CURSOR")]
    since: Option<i64>,
    #[command(flatten)]
    filter: Filter,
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

    /// Prints events as they come, and keeps the cursor for a reconnect. Returns `Ok` once stdout's reader has gone.
    async fn follow(&mut self, client: &mut Client, reconnects: &mut u32) -> Result<()> {
        let request = pb::WatchRequest { call: None, since: self.since, filter: Some(self.filter.clone().into()) };
        let mut stream = client.connection.stream(client.addressed(request)?).await?;
        loop {
            let events = connection::next(&mut stream).await?;
            (self.since, *reconnects) = (events.next.parse().ok(), 0);
            let line = |event: &pb::Event| match client.json {
                true => output::json_line(&with(event, json!({"cursor": event.id.to_string()})), false),
                false => event_line(event),
            };
            if !output::write(&events.rows.iter().map(line).collect::<String>())? {
                return Ok(());
            }
        }
    }
}
