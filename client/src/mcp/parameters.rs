//! Each tool's parameters, and the command that they make.

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

/// Providers give up on a tool after about a minute.
const MAX_WAIT_SEC: u32 = 50;

/// A value is always joined to its option, so that none is taken for one.
pub struct Line {
    pub words: Vec<String>,
}

impl Line {
    pub fn of(command: &str) -> Self {
        Self { words: command.split(' ').map(String::from).collect() }
    }

    fn with<T: ToString>(mut self, option: &str, values: impl IntoIterator<Item = T>) -> Self {
        self.words.extend(values.into_iter().map(|value| format!("--{option}={}", value.to_string())));
        self
    }

    fn ending_in(mut self, operands: impl IntoIterator<Item = String>) -> Self {
        self.words.extend(["--".into()].into_iter().chain(operands));
        self
    }
}

/// A misspelt parameter is an error: `too` for `to` must not make a broadcast.
macro_rules! parameters {
    ($($item:item)*) => {$(
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

parameters! {
    pub struct LockAcquire {
        /// Paths, globs such as src/**/*.rs, or names such as port:3000. Relative ones start where your session
        /// started.
        resources: Vec<String>,
        /// Why. Others see it when they are refused.
        reason: Option<String>,
        /// Free the locks when this task is finished.
        task: Option<i64>,
        /// A part of the file, such as a function. Different scopes coexist.
        scope: Option<String>,
        /// Only keep others from changing it, together with other shared holders.
        #[serde(default)]
        shared: bool,
        /// Queue for up to this long, at most 50.
        wait_seconds: Option<u32>,
    }

    pub struct LockRelease {
        /// As you locked them.
        resources: Vec<String>,
        scope: Option<String>,
    }

    pub struct TaskList {
        /// Show this task in full.
        id: Option<i64>,
        /// List finished tasks too.
        #[serde(default)]
        all: bool,
    }

    pub struct TaskCreate {
        title: String,
        /// All that whoever takes it needs to know.
        body: Option<String>,
        /// Assign it to this peer.
        to: Option<String>,
        /// Lower goes first; the default is 100.
        priority: Option<i64>,
        /// Make it a subtask of this task.
        parent: Option<i64>,
        /// Tasks that must be done first.
        #[serde(default)]
        after: Vec<i64>,
    }

    pub struct TaskClaim {
        id: Option<i64>,
        /// With an id: take the task from an owner that is gone or blocked, for this reason.
        takeover_reason: Option<String>,
    }

    pub struct TaskUpdate {
        id: i64,
        /// running, review, blocked, done, abandoned, or pending to give it up.
        status: String,
        /// What happened, for the timeline.
        summary: Option<String>,
    }

    pub struct SendMessage {
        /// A peer's name, or all. Needed unless you give reply_to.
        to: Option<String>,
        body: String,
        /// The number of the message that this answers.
        reply_to: Option<i64>,
        /// Ask the recipient for an answer.
        #[serde(default)]
        wants_reply: bool,
        /// The task it is about.
        task: Option<i64>,
    }

    pub struct ReadMail {
        /// Read this message instead of the unread ones.
        pub id: Option<i64>,
        /// With an id: go on from this byte.
        #[serde(default)]
        pub offset: usize,
    }

    pub struct HandoffCreate {
        /// What was done and what is left.
        summary: String,
        task: Option<i64>,
        /// Mail it to this peer.
        to: Option<String>,
        /// What was tested.
        #[serde(default)]
        tests: Vec<String>,
        /// What may go wrong.
        #[serde(default)]
        risks: Vec<String>,
    }

    pub struct NoteGet {
        key: Option<String>,
    }

    pub struct NoteSet {
        key: String,
        value: String,
    }
}

impl LockAcquire {
    pub fn line(self) -> Line {
        let line = Line::of(if self.shared { "lock acquire --shared" } else { "lock acquire" })
            .with("resource", self.resources);
        let wait = self.wait_seconds.map(|seconds| seconds.min(MAX_WAIT_SEC));
        line.with("reason", self.reason).with("task", self.task).with("scope", self.scope).with("wait", wait)
    }
}

impl LockRelease {
    pub fn lines(self) -> Vec<Line> {
        self.resources
            .iter()
            .map(|resource| Line::of("lock release").with("resource", [resource]).with("scope", &self.scope))
            .collect()
    }
}

impl TaskList {
    pub fn lines(self) -> Vec<Line> {
        match self.id {
            Some(_) => vec![Line::of("task show").with("id", self.id), Line::of("handoff list").with("task", self.id)],
            None => vec![Line::of(if self.all { "task list --all" } else { "task list" })],
        }
    }
}

impl TaskCreate {
    pub fn line(self) -> Line {
        let line = Line::of("task create").with("title", [self.title]).with("body", self.body).with("to", self.to);
        line.with("priority", self.priority).with("parent", self.parent).with("after", self.after)
    }
}

impl TaskClaim {
    pub fn line(self) -> Line {
        let command = match (self.id, &self.takeover_reason) {
            (None, None) => "task next",
            (Some(_), None) => "task claim",
            (_, Some(_)) => "task takeover",
        };
        Line::of(command).with("id", self.id).with("reason", self.takeover_reason)
    }
}

impl TaskUpdate {
    pub fn line(self) -> Line {
        Line::of("task update").with("id", [self.id]).with("status", [self.status]).with("summary", self.summary)
    }
}

impl SendMessage {
    pub fn line(self) -> Result<Line, &'static str> {
        if self.to.is_none() && self.reply_to.is_none() {
            return Err("BAD_ARGS: give `to` or `reply_to`");
        }
        let line = Line::of(if self.reply_to.is_some() { "msg reply" } else { "msg send" }).with("id", self.reply_to);
        Ok(line
            .with("to", self.to)
            .with("body", [self.body])
            .with("task", self.task)
            .with("kind", self.wants_reply.then_some("ask")))
    }
}

impl HandoffCreate {
    pub fn line(self) -> Line {
        let line =
            Line::of("handoff create").with("summary", [self.summary]).with("task", self.task).with("to", self.to);
        line.with("tests", [json!(self.tests)]).with("risks", [json!(self.risks)])
    }
}

impl NoteGet {
    pub fn line(self) -> Line {
        self.key.map_or_else(|| Line::of("note list"), |key| Line::of("note get").ending_in([key]))
    }
}

impl NoteSet {
    pub fn line(self) -> Line {
        Line::of("note set").ending_in([self.key, self.value])
    }
}
