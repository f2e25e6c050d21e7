//! The replica library's work in the writer's transaction.

use hcc_proto::{Code, Failure, Result};
use hcc_replica::{Changed, Error, Frame, Inbound, Part, Retention, Settings, Swept};

use crate::store::{errors::failed, imports, replication::changes::ReplicatedChanges, writer::Writer};

const UNDATED: &str = "0";
// Where both nodes imported one file, each made its own peers the owners. These keep the ones that went on working.
const OWNER_LAST_SEEN: &str =
    "SELECT last_seen_ms FROM peers WHERE (project, node, name) = (r.project, r.owner_node, r.owner)";
const UPDATED_OR_ASSIGNEE_THERE: &str = "updated_ms + EXISTS (
    SELECT 1 FROM peers WHERE (project, node, name) = (r.project, r.assignee_node, r.assignee) AND evidence <> 'dead')";

/// A first copy goes in this order. A task shows once its state is there, so that comes after its claim and ending.
/// Each comes with its rows' date, which decides where both nodes have one from before the project was shared.
const REPLICATED: [(&str, &str); 20] = [
    ("peers", UNDATED),
    ("tasks", UNDATED),
    ("task_fields", "updated_ms"),
    ("task_dependencies", UNDATED),
    ("task_endings", UNDATED),
    ("task_claims", OWNER_LAST_SEEN),
    ("claim_states", "updated_ms"),
    ("claim_confirmations", UNDATED),
    ("task_states", UPDATED_OR_ASSIGNEE_THERE),
    ("locks", OWNER_LAST_SEEN),
    ("lock_confirmations", UNDATED),
    ("withdrawals", UNDATED),
    ("retired_numbers", UNDATED),
    ("notes", "updated_ms"),
    ("handoffs", UNDATED),
    ("messages", UNDATED),
    ("deliveries", UNDATED),
    ("events", UNDATED),
    ("imported", UNDATED),
    ("import_namespaces", UNDATED),
];

pub fn replica_failed(error: Error) -> Failure {
    match error {
        Error::Sqlite(error) => failed(error),
        Error::TablesChanged => Code::PartnerUnreachable.because(error.to_string()),
        _ => Code::SyncMismatch.because(error.to_string()),
    }
}

pub struct Landed {
    pub arrivals: ReplicatedChanges,
    pub ends_round: bool,
    pub reply: Option<Frame>,
}

impl Writer {
    /// Stamps the rows of newly shared projects. It reads every replicated table.
    pub async fn capture_shared_rows(&mut self) -> Result<()> {
        self.with_replica(|db, replica| {
            for (table, date) in REPLICATED {
                replica.register_dated(db, table, Some("project IN shared_projects"), date)?;
            }
            imports::standing_keys().iter().try_for_each(|(table, keys)| replica.note_deleted(db, table, keys))
        })
        .await
    }

    pub async fn forget_what_was_synced(&mut self) -> Result<()> {
        self.with_replica(|db, replica| replica.reset(db)).await
    }

    /// With the first frame to send.
    pub async fn open_inbound(&mut self, settings: Settings) -> Result<(Inbound, Frame)> {
        self.with_replica(|db, _| {
            Inbound::new(db, settings).and_then(|inbound| inbound.hello(db).map(|hello| (inbound, hello)))
        })
        .await
    }

    pub async fn hello(&mut self, inbound: &Inbound) -> Result<Frame> {
        self.with_replica(|db, _| inbound.hello(db)).await
    }

    pub async fn land(&mut self, inbound: &mut Inbound, frame: &Frame, finds_clashes: bool) -> Result<Landed> {
        let (node, now_ms) = (self.nodes.id, self.now_ms);
        // The end of a repair may drop any number of rows.
        if frame.rows() > 0 && !frame.ends_round() {
            self.begin_with_journal_in_memory().await?;
        }
        self.with_replica(|db, _| {
            let applied = inbound.apply(db, frame, now_ms)?;
            let arrivals = ReplicatedChanges::of(db, node, &applied.changed, finds_clashes)?;
            Ok(Landed { arrivals, ends_round: applied.ends_round, reply: applied.reply })
        })
        .await
    }

    /// With how many landed.
    pub async fn retry_dead_letters(&mut self, finds_clashes: bool) -> Result<(ReplicatedChanges, usize)> {
        let node = self.nodes.id;
        self.with_replica(|db, _| {
            let changed = hcc_replica::retry_dead_letters(db)?;
            Ok((ReplicatedChanges::of(db, node, &changed, finds_clashes)?, changed.len()))
        })
        .await
    }

    pub async fn prune_tombstones(&mut self, retention: Retention, now_ms: i64, part: Part) -> Result<Swept> {
        self.sweep(part, |db| hcc_replica::prune(db, retention, now_ms, part)).await
    }

    pub async fn expire_conflicts(&mut self, until_ms: i64, part: Part) -> Result<Swept> {
        self.sweep(part, |db| hcc_replica::expire_conflicts(db, until_ms, part)).await
    }

    async fn sweep(
        &mut self,
        part: Part,
        sweep: impl FnOnce(&rusqlite::Connection) -> hcc_replica::Result<Swept>,
    ) -> Result<Swept> {
        if part.dry_run { self.look_directly(sweep).await } else { self.directly(|db, _| sweep(db)).await }
    }

    pub async fn restamp(&mut self, max_drift_ms: i64, apply: bool) -> Result<Vec<Changed>> {
        let now_ms = self.now_ms;
        self.with_replica(|db, replica| replica.restamp(db, now_ms, max_drift_ms, apply)).await
    }
}
