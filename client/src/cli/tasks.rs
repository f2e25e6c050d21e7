//! `task`: creates, assigns, claims, updates and lists tasks.

use std::{path::PathBuf, time::Duration};

use hcc_proto::{Result, limits, pb};
use serde_json::json;

use super::typing::Typing;
use crate::{
    args,
    args::{Actor, Body, Id},
    ops::{client::Client, plan::Plan, tasks},
    output::{Output, with},
    text::{
        mail::wake_fields,
        tasks::{assigned, changed},
    },
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add a task
    Create(Create),
    /// Add a whole plan of tasks, or none if any is faulty
    Load {
        /// JSON or TOML, or - for stdin: {"tasks": [{"key", "title", "body", "after": [KEY], "parent", "to",
        /// "priority"}]}
        file: PathBuf,
        #[command(flatten)]
        actor: Actor,
    },
    /// Assign a new or existing task to a peer, and mail it
    Dispatch(Dispatch),
    /// List open tasks
    List(List),
    /// Show one task with its body, its summary and the results of the tasks before it
    Show(Id),
    /// Change a task's text, priority or dependencies. Anyone may
    Edit(Edit),
    /// Claim tasks, all of them or none. Exits 3 if another peer has one
    Claim(Claim),
    /// Claim the next ready task, unless you hold one that needs work
    Next(Next),
    /// Take a task, with its locks, from an owner that is gone or blocked
    Takeover(Takeover),
    /// Set a task's status
    Update {
        /// pending (which gives it up), claimed, running, review, blocked, done or abandoned
        #[arg(long)]
        status: String,
        #[command(flatten)]
        update: Update,
    },
    /// Say that you are working on a task
    Running(Update),
    /// Say that a task awaits review
    Review(Update),
    /// Finish a task that is in review
    Approve {
        #[command(flatten)]
        id: Id,
        #[command(flatten)]
        actor: Actor,
    },
    /// Send a task that is in review back to its owner
    Reject {
        #[command(flatten)]
        id: Id,
        /// What has to change. The owner is told
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        actor: Actor,
    },
    /// Say that you cannot go on. Others may then take it over
    Blocked(Update),
    /// Finish a task and free its locks
    Done(Update),
    /// Drop a task for good and free its locks
    Abandoned(Update),
    /// Make a finished task pending again
    Reopen {
        #[command(flatten)]
        id: Id,
        /// Why
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        actor: Actor,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Create(create) => create.run(client).await,
            Self::Load { file, actor } => {
                let plan = Plan::parse(&file.to_string_lossy(), &args::read_file(&file, "plan", limits::REQUEST)?)?;
                tasks::load(client.acting(actor), plan).await
            }
            Self::Approve { id, actor } => tasks::review(client.acting(actor), id.get(), None).await,
            Self::Reject { id, reason, actor } => tasks::review(client.acting(actor), id.get(), Some(reason)).await,
            Self::Dispatch(dispatch) => dispatch.run(client).await,
            Self::List(list) => list.run(client).await,
            Self::Show(id) => tasks::show(client, id.get()).await,
            Self::Edit(edit) => edit.run(client).await,
            Self::Claim(claim) => claim.run(client).await,
            Self::Next(next) => next.run(client).await,
            Self::Takeover(takeover) => takeover.run(client).await,
            Self::Update { status, update } => update.run(client, &status).await,
            Self::Running(update) => update.run(client, "running").await,
            Self::Review(update) => update.run(client, "review").await,
            Self::Blocked(update) => update.run(client, "blocked").await,
            Self::Done(update) => update.run(client, "done").await,
            Self::Abandoned(update) => update.run(client, "abandoned").await,
            Self::Reopen { id, reason, actor } => {
                let request = pb::ReopenTaskRequest { call: None, id: id.get(), reason, seen: None };
                client.acting(actor).call(request).await.map(changed)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Details {
    /// The task in full, or - for stdin
    #[arg(long, value_name = "TEXT")]
    body: Option<Body>,
    /// Lower goes first. A new task has 100
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i64>,
    /// A task that must be done first; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = args::number)]
    after: Vec<i64>,
}

impl Details {
    fn new_task(self, title: String) -> Result<pb::NewTask> {
        let body = self.body.map(Body::read).transpose()?.unwrap_or_default();
        Ok(pb::NewTask { title, body, priority: self.priority, after: self.after, ..Default::default() })
    }
}

#[derive(clap::Args)]
pub struct Create {
    /// One line
    #[arg(value_name = "TITLE", required_unless_present = "title")]
    words: Vec<String>,
    /// The same as TITLE
    #[arg(long, value_name = "TEXT", conflicts_with = "words")]
    title: Option<String>,
    #[command(flatten)]
    details: Details,
    /// Assign it to this peer, which need not have joined yet
    #[arg(long, visible_alias = "assignee", value_name = "PEER")]
    to: Option<String>,
    /// Make it a subtask of this one
    #[arg(long, value_name = "ID", value_parser = args::number)]
    parent: Option<i64>,
    /// Its role in the parent's team
    #[arg(long, visible_alias = "role", value_name = "ROLE")]
    team_role: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

impl Create {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let task = pb::NewTask {
            assignee: self.to,
            parent_id: self.parent,
            team_role: self.team_role,
            ..self.details.new_task(self.title.unwrap_or(self.words.join(" ")))?
        };
        tasks::create(client.acting(self.actor), task).await
    }
}

#[derive(clap::Args)]
pub struct Dispatch {
    /// The peer, which need not have joined yet
    #[arg(long, value_name = "PEER")]
    to: String,
    /// Create a task with this title
    #[arg(long, value_name = "TEXT", required_unless_present = "id")]
    title: Option<String>,
    /// Dispatch this existing task
    #[arg(long, value_parser = args::number, conflicts_with_all = ["title", "body", "priority", "after"])]
    id: Option<i64>,
    #[command(flatten)]
    details: Details,
    /// Mail this instead of the usual notice
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Take the task from its owner
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    typing: Typing,
    // This flag of hello-cc's is accepted and ignored, because not typing is the default.
    #[arg(long, hide = true, conflicts_with = "inject")]
    no_inject: bool,
    #[command(flatten)]
    actor: Actor,
}

impl Dispatch {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let Self { to, id, message, force, .. } = self;
        let task = self.title.map(|title| self.details.new_task(title)).transpose()?;
        let sent = client
            .acting(self.actor)
            .call(pb::DispatchTaskRequest { call: None, to, id, task, message, force, seen: None })
            .await?;
        let busy = sent
            .blocked_by_task
            .map(|held| format!("\n{} holds task #{held} already", sent.target))
            .unwrap_or_default();
        let typed = self.typing.type_message(client, sent.message_id).await?;
        let text = format!(
            "{}{busy}{}",
            assigned(sent.task.as_ref(), sent.assignee_joined, sent.wake.as_deref()),
            typed.text()
        );
        let delivery = json!({
            "injected": typed.count() > 0,
            "delivery": if typed.count() > 0 { "message+inject" } else { "message-only" },
            "injection_reason": typed.reason(),
            "session": typed.terminal(),
        });
        Ok(Output::new(with(with(&sent, wake_fields(sent.wake.as_deref())), delivery), text))
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Only tasks with this status: pending, claimed, running, review, blocked, done or abandoned
    #[arg(long)]
    status: Option<String>,
    /// Only tasks that this peer owns or is assigned
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
    /// Finished tasks too
    #[arg(long)]
    all: bool,
    /// At most this many
    #[arg(long, default_value_t = tasks::LISTED, value_name = "N", value_parser = args::limit)]
    limit: usize,
}

impl List {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let Self { status, peer, all, limit } = self;
        tasks::list(client, pb::ListTasksRequest { status, peer, all, ..Default::default() }, limit).await
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
    .args(["title", "body", "priority", "after", "not_after"]))]
pub struct Edit {
    #[command(flatten)]
    id: Id,
    /// One line
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    details: Details,
    /// No longer wait for this task; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = args::number)]
    not_after: Vec<i64>,
    #[command(flatten)]
    actor: Actor,
}

impl Edit {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let request = pb::EditTaskRequest {
            call: None,
            id: self.id.get(),
            title: self.title,
            body: self.details.body.map(Body::read).transpose()?,
            priority: self.details.priority,
            add_after: self.details.after,
            remove_after: self.not_after,
            seen: None,
        };
        client.acting(self.actor).call(request).await.map(changed)
    }
}

#[derive(clap::Args)]
pub struct Claim {
    /// The tasks' numbers
    #[arg(value_name = "ID", value_delimiter = ',', value_parser = args::number, required_unless_present = "id")]
    numbers: Vec<i64>,
    /// The same as ID; may be repeated
    #[arg(long, visible_alias = "ids", value_delimiter = ',', value_parser = args::number)]
    id: Vec<i64>,
    /// Claim it from its owner or assignee, or out of review. An owner is told
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    actor: Actor,
}

impl Claim {
    async fn run(self, client: &mut Client) -> Result<Output> {
        tasks::claim(client.acting(self.actor), [self.numbers, self.id].concat(), self.force).await
    }
}

#[derive(clap::Args)]
pub struct Next {
    /// Claim up to this many, at most 50
    #[arg(long, default_value = "1", value_name = "N")]
    count: u32,
    /// If none is ready, wait this long for one
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    wait: Option<Duration>,
    /// Claim more even though you hold a task
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    actor: Actor,
}

impl Next {
    async fn run(self, client: &mut Client) -> Result<Output> {
        tasks::next(client.acting(self.actor), self.count, self.force, self.wait).await
    }
}

#[derive(clap::Args)]
pub struct Takeover {
    #[command(flatten)]
    id: Id,
    /// Why. The owner is told
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// What must be true of the task or its owner: blocked, stale, blocked-or-stale or any [default: blocked-or-stale]
    #[arg(long)]
    policy: Option<String>,
    /// The silence after which an owner with no known process is stale; at least 2m [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = args::seconds)]
    stale_after: Option<i64>,
    /// The same as --policy any
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    actor: Actor,
}

impl Takeover {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let Self { id, reason, policy, stale_after: stale_after_sec, force, actor } = self;
        let request = pb::TakeOverTaskRequest { call: None, id: id.get(), reason, policy, stale_after_sec, force };
        tasks::take_over(client.acting(actor), request).await
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Update {
    #[command(flatten)]
    id: Id,
    /// The result, or the reason. The task's creator is told
    #[arg(long, visible_alias = "reason", value_name = "TEXT")]
    summary: Option<String>,
    /// Also mail this, or - for stdin
    #[arg(long, value_name = "TEXT")]
    body: Option<Body>,
    /// Whom to mail it [default: all]
    #[arg(long, value_name = "PEER")]
    to: Option<String>,
    /// Finish it even though it has open subtasks. A person can so finish another's task, or make it pending
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    actor: Actor,
}

impl Update {
    async fn run(self, client: &mut Client, status: &str) -> Result<Output> {
        let Self { id, summary, body, to, force, actor } = self;
        let request = pb::UpdateTaskRequest {
            call: None,
            id: id.get(),
            status: status.into(),
            summary,
            body: body.map(Body::read).transpose()?,
            to,
            force,
            seen: None,
        };
        tasks::update(client.acting(actor), request).await
    }
}
