//! The parameters of each MCP tool. Their doc comments become the descriptions that the model reads.

use rmcp::{schemars, schemars::JsonSchema};
use serde::Deserialize;

/// Declares parameter structs that refuse unknown fields, so that a misspelt parameter is an error and is not ignored.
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
        pub resources: Vec<String>,
        /// Why. Others see it when they are refused.
        pub reason: Option<String>,
        /// Your task. Give it if you have one, so that the locks are freed when it is finished.
        pub task: Option<i64>,
        /// A part of the file, such as a function. Different scopes coexist.
        pub scope: Option<String>,
        /// Only keep others from changing it, together with other shared holders.
        #[serde(default)]
        pub shared: bool,
        /// Queue for up to this long, at most 50.
        pub wait_seconds: Option<u32>,
    }

    pub struct LockRelease {
        /// As you locked them.
        #[serde(default)]
        pub resources: Vec<String>,
        pub scope: Option<String>,
        /// Release all of your locks instead.
        #[serde(default)]
        pub all: bool,
    }

    pub struct ChangeList {
        /// Only this file or folder.
        pub path: Option<String>,
        /// Only this peer's changes.
        pub by: Option<String>,
        /// Only those that are not committed yet.
        #[serde(default)]
        pub uncommitted: bool,
    }

    pub struct TaskList {
        /// Show this task in full.
        pub id: Option<i64>,
        /// List finished tasks too.
        #[serde(default)]
        pub all: bool,
    }

    pub struct TaskCreate {
        pub title: String,
        /// All that whoever takes it needs to know.
        pub body: Option<String>,
        /// Assign it to this peer.
        pub to: Option<String>,
        /// Lower goes first; the default is 100.
        pub priority: Option<i64>,
        /// Make it a subtask of this task.
        pub parent: Option<i64>,
        /// Tasks that must be done first.
        #[serde(default)]
        pub after: Vec<i64>,
    }

    pub struct TaskClaim {
        pub id: Option<i64>,
        /// With an id: take the task from an owner that is gone or blocked, for this reason.
        pub takeover_reason: Option<String>,
        /// Without an id: if no task is ready, wait up to this long for one, at most 50.
        pub wait_seconds: Option<u32>,
    }

    pub struct TaskReview {
        pub id: i64,
        /// True finishes the task. False sends it back to its owner.
        pub approve: bool,
        /// What has to change. Needed unless you approve.
        pub reason: Option<String>,
    }

    pub struct TaskUpdate {
        pub id: i64,
        /// running, review, blocked, done, abandoned, or pending to give it up.
        pub status: String,
        /// The result, or why it is blocked. Its creator and the tasks after it get this.
        pub summary: Option<String>,
    }

    pub struct SendMessage {
        /// A peer's name, human for your user, or all. Needed unless you give reply_to.
        pub to: Option<String>,
        pub body: String,
        /// The number of the message that this answers.
        pub reply_to: Option<i64>,
        /// Ask the recipient for an answer.
        #[serde(default)]
        pub wants_reply: bool,
        /// Wait up to this long for the answer, at most 50.
        pub wait_seconds: Option<u32>,
        /// The task it is about.
        pub task: Option<i64>,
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
        pub summary: String,
        pub task: Option<i64>,
        /// Mail it to this peer.
        pub to: Option<String>,
        /// What was tested.
        #[serde(default)]
        pub tests: Vec<String>,
        /// What may go wrong.
        #[serde(default)]
        pub risks: Vec<String>,
    }

    pub struct NoteGet {
        pub key: Option<String>,
    }

    pub struct NoteSet {
        pub key: String,
        pub value: String,
    }
}
