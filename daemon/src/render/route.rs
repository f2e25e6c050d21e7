//! Words instructions to an agent as shell commands or as MCP tool calls, whichever it can use.

use hcc_proto::{pb, text::shell_word};

/// How an agent reaches hcc. Its methods say how to do each thing that way.
#[derive(Clone, Debug)]
pub enum Route {
    /// The agent runs hccctl. The text is the command for that, quoted for a shell.
    Shell(String),
    /// The agent uses the MCP tools, because its shell is in a sandbox that blocks sockets.
    Mcp,
}

impl Default for Route {
    fn default() -> Self {
        Self::Shell("hccctl".into())
    }
}

impl Route {
    /// Returns the route of an agent whose shell runs hccctl as `program`, or cannot run it.
    pub fn of(program: &Option<String>) -> Self {
        program.clone().map_or(Self::Mcp, Self::Shell)
    }

    /// Says how to run a command that writes files, and so has no MCP tool.
    pub fn command(&self, arguments: &str) -> String {
        match self {
            Self::Shell(program) => format!("run `{program} {arguments}`"),
            Self::Mcp => format!("ask for approval to run `hccctl {arguments}` outside your sandbox"),
        }
    }

    pub fn program(&self) -> &str {
        match self {
            Self::Shell(program) => program,
            Self::Mcp => "hccctl",
        }
    }

    /// Returns a summary of the commands or tools, for the agent's introduction.
    pub fn overview(&self) -> String {
        match self {
            Self::Shell(program) => format!(
                "From your shell, `{program}` takes: `lock acquire PATH --reason WHY`, `lock release PATH`, \
                 `msg send PEER TEXT`, `task list`, `task next`, `task done ID --summary TEXT`, `status`, `--help`. \
                 If a sandbox blocks it, use the tools of the MCP server hcc."
            ),
            Self::Mcp => {
                "Use the tools of the MCP server hcc, such as status, lock_acquire, lock_release, send_message, \
                          task_claim and task_update. The hccctl command does not work inside your sandbox."
                    .into()
            }
        }
    }

    pub fn send(&self, peer: &str) -> String {
        self.either(&format!("msg send --to {} --body TEXT", shell_word(peer)), "send_message")
    }

    /// Says how to queue for a lock on `path`, tied to the agent's `task` if it has one.
    pub fn wait_for(&self, path: &str, task: Option<i64>) -> String {
        let (flag, parameter) = task.map(|id| (format!(" --task {id}"), format!(" and task {id}"))).unwrap_or_default();
        self.either(
            &format!("lock acquire --resource {} --wait 90s{flag}", shell_word(path)),
            &format!("lock_acquire with wait_seconds{parameter}"),
        )
    }

    pub fn lock_for(&self, task: i64) -> String {
        self.either(&format!("lock acquire PATH --task {task}"), &format!("lock_acquire with task {task}"))
    }

    pub fn release(&self) -> String {
        self.either("lock release PATH", "lock_release")
    }

    /// Tells a lead how to plan work and pass knowledge on.
    pub fn plan(&self) -> &'static str {
        match self {
            Self::Shell(_) => {
                "load a plan of tasks with `task load FILE`; pass results on with `handoff create`, and shared facts \
                 with `note set`"
            }
            Self::Mcp => {
                "load a plan of tasks with task_load; pass results on with handoff_create, and shared facts \
                 with note_set"
            }
        }
    }

    pub fn ask_human(&self) -> &'static str {
        match self {
            Self::Shell(_) => "call your user with `ask human TEXT`",
            Self::Mcp => "call your user with send_message to human, with wants_reply",
        }
    }

    pub fn next_task(&self) -> String {
        self.either("task next", "task_claim")
    }

    pub fn take_over(&self, id: i64) -> String {
        self.either(
            &format!("task takeover {id} --reason TEXT"),
            &format!("task_claim with id {id} and a takeover_reason"),
        )
    }

    pub fn finish(&self, id: i64) -> String {
        self.either(&format!("task done|review|blocked {id} --summary TEXT"), &format!("task_update with id {id}"))
    }

    pub fn review(&self, id: i64) -> String {
        match self {
            Self::Shell(program) => {
                format!("`{program} task approve {id}` or `{program} task reject {id} --reason TEXT`")
            }
            Self::Mcp => format!("the hcc tool task_review with id {id}"),
        }
    }

    pub fn reply(&self, id: i64) -> String {
        self.either(&format!("msg reply {id} --body TEXT"), &format!("send_message with reply_to {id}"))
    }

    pub fn read_whole(&self, id: i64) -> String {
        match self {
            Self::Shell(program) => format!("`{program} msg show {id}`, then `{program} msg ack {id}`"),
            Self::Mcp => format!("the hcc tool read_mail with id {id}"),
        }
    }

    /// Says how to carry out `action`. It is `None` if there is nothing to do, or no way to do it on this route.
    pub fn perform(&self, action: &pb::Action) -> Option<String> {
        let tool = match (self, action.kind.as_str()) {
            (_, "none") => return None,
            (Self::Shell(_), _) => return Some(format!("`{}`", action.command)),
            (Self::Mcp, "task.claim") => format!("task_claim with id {}", action.task_id()),
            (Self::Mcp, "task.takeover") => return Some(self.take_over(action.task_id())),
            (Self::Mcp, "task.next") => "task_claim".into(),
            (Self::Mcp, "task.update") => format!("task_update with id {} and status running", action.task_id()),
            (Self::Mcp, "team.plan") => format!("task_create with parent {}", action.task_id()),
            (Self::Mcp, _) => return None,
        };
        Some(self.either("", &tool))
    }

    fn either(&self, arguments: &str, tool: &str) -> String {
        match self {
            Self::Shell(program) => format!("`{program} {arguments}`"),
            Self::Mcp => format!("the hcc tool {tool}"),
        }
    }
}
