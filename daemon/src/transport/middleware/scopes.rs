//! Which scope of token each gRPC method needs.

use crate::domain::tokens::Scope;

/// Returns the scope that the gRPC method at `path` needs. One that is not named here needs admin.
pub fn needed(path: &str) -> Scope {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    match (service.strip_prefix("hcc.v1."), method) {
        (None, _) if service.starts_with("grpc.health.") || service.starts_with("grpc.reflection.") => Scope::Read,
        (Some("Daemon"), "Info" | "ListProjects")
        | (Some("Peers"), "Identify" | "GetPeer" | "ListPeers")
        | (Some("Locks"), "ListLocks" | "CheckFiles")
        | (Some("Tasks"), "GetTask" | "ListTasks" | "GetPlan" | "PlanTeam")
        | (Some("Mail"), "Inbox" | "GetMessage" | "ListMessages" | "ListHandoffs")
        | (Some("Board"), "GetStatus" | "Advise" | "GetNote" | "ListNotes" | "Search" | "ListEvents" | "Watch")
        | (Some("Changes"), "ListChanges" | "ListMergeConflicts")
        | (Some("Needs"), "ListNeeds" | "WatchOverview")
        | (Some("Sync"), "GetSyncStatus" | "WaitForSync" | "ListConflicts" | "ListDeadLetters")
        | (Some("Cluster"), "GetClusterStatus")
        | (Some("Data"), "Export") => Scope::Read,
        (Some("Daemon"), "RegisterProject")
        | (Some("Cluster"), "WaitForCluster")
        | (Some("Peers"), "Join" | "Heartbeat")
        | (Some("Locks"), "Acquire" | "Wait" | "Renew" | "Release" | "ReleaseAll" | "TakeOverLock")
        | (Some("Tasks"), "CreateTask" | "DispatchTask" | "EditTask" | "ClaimTasks" | "NextTasks")
        | (Some("Tasks"), "TakeOverTask" | "UpdateTask" | "ReopenTask" | "StartTeam")
        | (Some("Tasks"), "LoadTasks" | "WaitForTask" | "ApproveTask" | "RejectTask")
        | (Some("Mail"), "Send" | "Ack" | "WaitForMail" | "WaitForReply" | "CreateHandoff")
        | (Some("Board"), "SetNote" | "RemoveNote")
        | (Some("Hooks"), "Report" | "Confirm" | "AwaitWake" | "ReportWake" | "KeepAlive" | "ReportExit") => {
            Scope::Agent
        }
        _ => Scope::Admin,
    }
}
