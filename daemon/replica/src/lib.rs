#![doc = include_str!("../README.md")]

mod inbound;
mod landing;
mod ledger;
mod outbound;
mod registry;
mod reports;
mod rows;
mod stamp;
mod table;
mod upkeep;
mod wire;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use inbound::{Applied, Before, Changed, Inbound};
pub use outbound::Outbound;
pub use registry::{Replica, tick};
pub use reports::{Conflict, DeadLetter, Status, conflicts, dead_letters, digests, is_delivered, status};
pub use rows::{Cell, decode as decode_row, encode_cells as encode_row, values as values_of};
pub use stamp::Vector;
pub use upkeep::{Part, Retention, Swept, drop_conflicts, expire_conflicts, prune, retry_dead_letters};
pub use wire::Frame;

/// The limits that both halves of a link work with.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// A batch ends at about this size. A larger row is sent in a batch of its own.
    pub batch_bytes: usize,
    /// How far ahead of this node's time a stamp may be.
    pub max_drift_ms: i64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { batch_bytes: 2_000_000, max_drift_ms: 300_000 }
    }
}

/// The ways in which replication can fail.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("the table {table} cannot be replicated: {why}")]
    Unfit { table: String, why: String },
    /// The nodes differ in their protocol or tables. Connecting again will not help until one of them changes.
    #[error("the nodes do not match: {0}")]
    Mismatch(String),
    #[error("the registered tables changed; connect again")]
    TablesChanged,
    #[error("the partner broke the protocol: {0}")]
    Protocol(&'static str),
    #[error("the hard cap is shorter than the retention")]
    HardCapTooShort,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Runs `work` in a savepoint, so that it takes effect whole or not at all and its reads see one snapshot. This works
/// inside the caller's transaction too.
fn atomically<T>(db: &rusqlite::Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    db.prepare_cached("SAVEPOINT replica")?.execute([])?;
    let outcome = work().and_then(|value| Ok(db.prepare_cached("RELEASE replica")?.execute([]).map(|_| value)?));
    if outcome.is_err() {
        // After some errors SQLite has rolled back already and refuses this.
        let _ = db.execute_batch("ROLLBACK TO replica; RELEASE replica");
    }
    outcome
}

/// The rules that the simulation switches off, one at a time, to show that its checks depend on each.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// Each start takes a new writer id.
    FreshWriter,
    /// The receiver merges the sender's vector only at the end of a round.
    LateVector,
    /// A tombstone is kept until the partner has it.
    HoldTombstones,
    /// A table is listed whole for a partner that has missed a pruned delete.
    RepairRound,
    /// The receiver of a repair takes over the sender's record of what was pruned.
    InheritPruned,
}

impl Rule {
    fn holds(self) -> bool {
        #[cfg(test)]
        return simulation::SWITCHED_OFF.get() != Some(self);
        #[cfg(not(test))]
        true
    }
}
