//! `gc` and `tmux gc`: delete old data, and close terminals whose command has exited.

use std::time::Duration;

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    args,
    ops::client::Client,
    output::{Output, with},
    progress::ProgressLine,
    text::table::{ago, table},
};

#[derive(clap::Args)]
pub struct Gc {
    /// What counts as old: a number of days, or a duration such as 12h
    #[arg(long, default_value = "7", value_name = "DAYS", value_parser = args::days, allow_negative_numbers = true)]
    older_than: Duration,
    /// Also events, finished tasks, read messages, handoffs and the sync's conflict log
    #[arg(long)]
    history: bool,
    /// Delete. Without it this is a dry run
    #[arg(long)]
    yes: bool,
    /// Every project, not only this one
    #[arg(long)]
    all: bool,
}

impl Gc {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let (older_than_ms, mut line) = (Some(self.older_than.as_millis() as i64), ProgressLine::default());
        let request = pb::CollectGarbageRequest {
            older_than_ms,
            history: self.history,
            apply: self.yes,
            all: self.all,
            ..Default::default()
        };
        let verb = if self.yes { "deleted" } else { "would delete" };
        let last = |report: pb::GarbageReport| {
            line.show(&format!("{verb} {}", report.categories.values().map(|tally| tally.deleted).sum::<u64>()));
            Ok(report.done.then_some(report))
        };
        let report = client.follow(client.addressed(request)?, last).await?;
        let row = |(name, tally): (&String, &pb::GarbageCount)| {
            let why: Vec<_> = tally.reasons.iter().map(|(reason, count)| format!("{count}: {reason}")).collect();
            [
                name.clone(),
                tally.deleted.to_string(),
                tally.protected.to_string(),
                tally.deferred.to_string(),
                why.join("; "),
            ]
        };
        let counts =
            table(["WHAT", &verb.to_uppercase(), "PROTECTED", "DEFERRED", "WHY"], report.categories.iter().map(row));
        let next = if self.yes { "" } else { "\nNothing was deleted. Add --yes to do it." };
        Ok(Output::new(&report, format!("From {} or before:\n{counts}{next}", ago(report.cutoff))))
    }
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Tmux {
    /// Close this project's terminals whose command exited long ago, with their output
    Gc {
        /// Only this peer's
        #[arg(long, value_name = "NAME")]
        peer: Option<String>,
        /// How long ago: a number of days, or a duration such as 12h
        #[arg(long, default_value = "14", value_name = "DAYS", value_parser = args::days, allow_negative_numbers = true)]
        older_than: Duration,
        /// Only list them, which is the default
        #[arg(long, conflicts_with = "yes")]
        dry_run: bool,
        /// Close them
        #[arg(long)]
        yes: bool,
    },
}

impl Tmux {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let Self::Gc { peer, older_than, yes, .. } = self;
        let older_than_ms = older_than.as_millis() as i64;
        let request = pb::CollectTerminalsRequest { call: None, older_than_ms, peer: peer.clone(), apply: yes };
        let collected = client.patiently().call(request).await?;
        let fate = if yes { "closed" } else { "would be closed; add --yes" };
        let row = |terminal: &pb::Terminal| {
            let fate = terminal.warning.as_ref().map_or(fate.into(), |why| format!("stays: {why}"));
            [terminal.peer_id.clone(), terminal.exited_at.map(ago).unwrap_or_default(), fate]
        };
        let text = table(["PEER", "EXITED", "OUTCOME"], collected.candidates.iter().chain(&collected.skipped).map(row));
        Ok(Output::new(
            with(collected, json!({"older_than_days": older_than.as_secs_f64() / 86_400.0, "peer": peer})),
            text,
        ))
    }
}
