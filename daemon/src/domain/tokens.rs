//! What a token may do.

use hcc_proto::{Code, Result, pb};
use uuid::Uuid;

/// Each may do all that those before it may.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Read,
    Agent,
    Admin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: Uuid,
    pub name: Option<String>,
    pub scope: Scope,
    pub created_ms: i64,
    pub expires_ms: Option<i64>,
}

impl Token {
    pub fn is_good(&self, now_ms: i64) -> bool {
        self.expires_ms.is_none_or(|expires_ms| now_ms < expires_ms)
    }

    pub fn described(&self) -> pb::Token {
        pb::Token {
            id: self.id.to_string(),
            name: self.name.clone(),
            scope: self.scope.to_string(),
            created_at: Some(self.created_ms / 1000),
            expires_at: self.expires_ms.map(|ms| ms / 1000),
        }
    }
}

/// For the gRPC method at `path`. One that is not named here needs admin.
pub fn needed(path: &str) -> Scope {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    match (service.strip_prefix("hcc.v1."), method) {
        (None, _) if service.starts_with("grpc.health.") || service.starts_with("grpc.reflection.") => Scope::Read,
        (Some("Daemon"), "Info" | "ListProjects")
        | (Some("Peers"), "Identify" | "ListPeers")
        | (Some("Locks"), "ListLocks" | "CheckFiles")
        | (Some("Tasks"), "GetTask" | "ListTasks" | "PlanTeam")
        | (Some("Mail"), "Inbox" | "GetMessage" | "ListMessages" | "ListHandoffs")
        | (Some("Board"), "GetStatus" | "Advise" | "GetNote" | "ListNotes" | "Search" | "ListEvents" | "Watch")
        | (Some("Sync"), "GetSyncStatus" | "WaitForSync" | "ListConflicts" | "ListDeadLetters")
        | (Some("Data"), "Export") => Scope::Read,
        (Some("Daemon"), "RegisterProject")
        | (Some("Peers"), "Join" | "Heartbeat")
        | (Some("Locks"), "Acquire" | "Wait" | "Renew" | "Release" | "TakeOverLock")
        | (Some("Tasks"), "CreateTask" | "DispatchTask" | "EditTask" | "ClaimTasks" | "NextTasks")
        | (Some("Tasks"), "TakeOverTask" | "UpdateTask" | "ReopenTask" | "StartTeam")
        | (Some("Mail"), "Send" | "Ack" | "WaitForMail" | "CreateHandoff")
        | (Some("Board"), "SetNote" | "RemoveNote")
        | (Some("Hooks"), "Report" | "Confirm" | "AwaitWake" | "ReportWake") => Scope::Agent,
        _ => Scope::Admin,
    }
}

impl Scope {
    pub fn check(self, needed: Self, what: &str) -> Result<()> {
        if self < needed {
            let why = format!("{what} needs a token with the scope {needed}, and this one has {self}");
            return Err(Code::Forbidden.because(why).with("scope", needed.to_string()));
        }
        Ok(())
    }
}
