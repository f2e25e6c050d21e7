//! The tables that a pair or a cluster replicates.

pub struct ReplicatedTable {
    pub name: &'static str,
    /// An SQL expression for when the row `r` was written. It decides between two versions of a row that both nodes
    /// had before the project was shared.
    pub date: &'static str,
    found_by: FoundBy,
}

/// The index through which one project's rows are found.
enum FoundBy {
    Project,
    Task,
    Message,
    EventFeed,
}

impl ReplicatedTable {
    /// An SQL condition that selects a project's rows, as `r`. `project` is its id as an SQL literal.
    pub fn rows_of(&self, project: &str) -> String {
        match self.found_by {
            FoundBy::Project => format!("r.project = {project}"),
            FoundBy::Task => format!("r.task IN (SELECT uuid FROM tasks WHERE project = {project})"),
            FoundBy::Message => format!("r.message IN (SELECT uuid FROM messages WHERE project = {project})"),
            FoundBy::EventFeed => {
                format!("(r.created_ms, r.uuid) IN (SELECT created_ms, uuid FROM event_feed WHERE project = {project})")
            }
        }
    }
}

const UNDATED: &str = "0";
// If both nodes imported the same file, each made its own peers the owners and assignees. These two dates let the
// version win whose peer went on working.
const OWNER_LAST_SEEN: &str =
    "SELECT last_seen_ms FROM peers WHERE (project, node, name) = (r.project, r.owner_node, r.owner)";
const UPDATED_OR_ASSIGNEE_THERE: &str = "updated_ms + EXISTS (
    SELECT 1 FROM peers WHERE (project, node, name) = (r.project, r.assignee_node, r.assignee) AND evidence <> 'dead')";

const fn table(name: &'static str, date: &'static str, found_by: FoundBy) -> ReplicatedTable {
    ReplicatedTable { name, date, found_by }
}

/// The replicated tables, in the order of a first copy. A task becomes visible once its state arrives, so the state
/// comes after its claim and ending.
pub const REPLICATED: [ReplicatedTable; 20] = [
    table("peers", UNDATED, FoundBy::Project),
    table("tasks", UNDATED, FoundBy::Project),
    table("task_fields", "updated_ms", FoundBy::Task),
    table("task_dependencies", UNDATED, FoundBy::Task),
    table("task_endings", UNDATED, FoundBy::Task),
    table("task_claims", OWNER_LAST_SEEN, FoundBy::Task),
    table("claim_states", "updated_ms", FoundBy::Task),
    table("claim_confirmations", UNDATED, FoundBy::Task),
    table("task_states", UPDATED_OR_ASSIGNEE_THERE, FoundBy::Task),
    table("locks", OWNER_LAST_SEEN, FoundBy::Project),
    table("lock_confirmations", UNDATED, FoundBy::Project),
    table("withdrawals", UNDATED, FoundBy::Project),
    table("retired_numbers", UNDATED, FoundBy::Project),
    table("notes", "updated_ms", FoundBy::Project),
    table("handoffs", UNDATED, FoundBy::Project),
    table("messages", UNDATED, FoundBy::Project),
    table("deliveries", UNDATED, FoundBy::Message),
    table("events", UNDATED, FoundBy::EventFeed),
    table("imported", UNDATED, FoundBy::Project),
    table("import_namespaces", UNDATED, FoundBy::Project),
];

/// The tables that a cluster replicates besides.
pub const CLUSTER_ONLY: [ReplicatedTable; 2] =
    [table("lock_waiters", UNDATED, FoundBy::Project), table("host_reports", UNDATED, FoundBy::Project)];
