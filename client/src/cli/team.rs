//! `team`: splits a task into subtasks for several peers, and shows their progress.

use std::collections::BTreeMap;

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    args,
    args::{Actor, Body},
    ops::client::{ALL, Client},
    output::Output,
    text::{
        handoffs,
        table::{or_blank, table},
        tasks::{headline, task_table},
    },
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show the subtasks that `team start` would create
    Plan(Spec),
    /// Create the subtasks and mail their assignees
    Start {
        #[command(flatten)]
        spec: Spec,
        /// The first subtask's priority; each next one gets one more [default: 100]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        priority: Option<i64>,
        /// The body of each subtask, or - for stdin
        #[arg(long, value_name = "TEXT")]
        body: Option<Body>,
        /// Add to a task that has subtasks already
        #[arg(long)]
        force: bool,
    },
    /// Show a task's subtasks and their handoffs
    Status {
        /// The parent task
        #[arg(long, value_name = "ID", value_parser = args::number)]
        task: i64,
    },
}

#[derive(clap::Args)]
pub struct Spec {
    /// The task to split
    #[arg(long, visible_alias = "task", value_name = "ID", value_parser = args::number)]
    from_task: i64,
    /// A subtask: TITLE, ROLE:TITLE or PEER:ROLE:TITLE; may be repeated
    #[arg(long, value_name = "ITEM")]
    item: Vec<String>,
    /// Several items, separated by commas
    #[arg(long, value_delimiter = ',')]
    items: Vec<String>,
    /// Peers that get the unassigned items in turn, separated by commas. codex:2 makes two names
    #[arg(long, value_delimiter = ',')]
    workers: Vec<String>,
    /// How many subtasks to make when there are no items [default: 3]
    #[arg(long, value_name = "N")]
    count: Option<u32>,
    #[command(flatten)]
    actor: Actor,
}

impl Spec {
    /// Sets the acting peer on `client`, and returns the rest of the arguments for the request.
    fn for_client(self, client: &mut Client) -> Option<pb::TeamSpec> {
        client.acting(self.actor);
        Some(pb::TeamSpec {
            parent_id: self.from_task,
            items: [self.item, self.items].concat(),
            workers: self.workers,
            count: self.count,
        })
    }
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let under =
            |parent: Option<&pb::Task>, text: String| format!("{}\n{text}", parent.map(headline).unwrap_or_default());
        match self {
            Self::Plan(spec) => {
                let spec = spec.for_client(client);
                let plan = client.call(pb::PlanTeamRequest { call: None, spec }).await?;
                let rows =
                    plan.items.iter().map(|item| [item.role.clone(), or_blank(&item.assignee), item.title.clone()]);
                Ok(Output::new(&plan, under(plan.parent.as_ref(), table(["ROLE", "ASSIGNEE", "TITLE"], rows))))
            }
            Self::Start { spec, priority, body, force } => {
                let (spec, body) = (spec.for_client(client), body.map(Body::read).transpose()?);
                let team = client.call(pb::StartTeamRequest { call: None, spec, priority, body, force }).await?;
                Ok(Output::new(&team, under(team.parent.as_ref(), task_table(&team.children))))
            }
            Self::Status { task } => {
                let parent = client.call(pb::GetTaskRequest { call: None, id: task }).await?;
                let mut children = client
                    .list(pb::ListTasksRequest { all: true, parent_id: Some(task), ..Default::default() }, ALL)
                    .await?
                    .rows;
                children.sort_by_key(|child| (child.priority, child.id));
                let handoffs = client
                    .list(
                        pb::ListHandoffsRequest { task_id: Some(task), with_subtasks: true, ..Default::default() },
                        ALL,
                    )
                    .await?
                    .rows;
                let mut counts = BTreeMap::new();
                children.iter().for_each(|child| *counts.entry(&child.status).or_insert(0) += 1);
                let text = format!("{}\n\nHandoffs\n{}", task_table(&children), handoffs::each_in_full(&handoffs));
                let handoffs: Vec<_> = handoffs.iter().map(handoffs::row).collect();
                Ok(Output::new(
                    json!({"parent": parent, "children": children, "handoffs": handoffs, "counts": counts}),
                    under(Some(&parent), text),
                ))
            }
        }
    }
}
