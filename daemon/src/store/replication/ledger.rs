//! Calls the replica library inside the writer's transaction. Its *ledger* has a stamp for each replicated row.

use hcc_proto::Result;
use hcc_replica::{Changed, Frame, Inbound, Part, Retention, Settings, Swept};
use uuid::Uuid;

use crate::{
    domain::{ids::ProjectId, locks::GrantKey, time::WallTime},
    store::{
        replicated_tables::REPLICATED,
        replication::{changes::ReplicatedChanges, reports},
        write::imports::ImportedKind,
        writer::{WriteContext, Writer},
    },
};

/// Starts replicating the tables. No row is captured until its project is shared.
pub fn register_tables(store: &mut Writer) -> Result<()> {
    store.with_replica(|db, replica| {
        REPLICATED.iter().try_for_each(|table| replica.register_empty(db, table.name, "project IN shared_projects"))
    })
}

/// Stamps the rows of a project that has just been shared. It reads that project's rows, and no others.
pub fn capture_project(store: &mut Writer, project: ProjectId) -> Result<()> {
    let project = format!("x'{}'", Uuid::from(project).simple());
    store.with_replica(|db, replica| {
        for table in &REPLICATED {
            replica.capture(db, table.name, &table.rows_of(&project), table.date)?;
        }
        imported_keys(&project).iter().try_for_each(|(table, keys)| replica.note_deleted(db, table, keys))
    })
}

/// Returns a query for each table that selects the keys of imported rows which may since have been deleted. Tasks that
/// GC deleted are left out, because such a task comes back from the partner and then needs its ending.
fn imported_keys(project: &str) -> [(&'static str, String); 4] {
    let rows = |kind: ImportedKind| format!("imported_standings WHERE kind = '{kind}' AND project = {project}");
    let of_tasks =
        |kind| format!("SELECT uuid AS task, uuid AS request FROM {} AND uuid IN (SELECT uuid FROM tasks)", rows(kind));
    [
        ("task_claims", of_tasks(ImportedKind::Claim)),
        ("claim_states", of_tasks(ImportedKind::Claim)),
        ("task_endings", of_tasks(ImportedKind::Ending)),
        ("locks", format!("SELECT uuid AS request, 0 AS ordinal FROM {}", rows(ImportedKind::Lock))),
    ]
}

/// Forgets the ledger and the partner, so that another partner can start from nothing.
pub fn reset(store: &mut Writer) -> Result<()> {
    store.with_replica(|db, replica| replica.reset(db))
}

/// Whether the partner has confirmed that it has the lock as it is stored here.
pub fn partner_has_lock(store: &mut Writer, (request, ordinal): GrantKey) -> Result<bool> {
    store.read_with(|db| hcc_replica::is_delivered(db, "locks", &[&request, &ordinal]))
}

pub fn open_inbound(store: &mut Writer, settings: Settings) -> Result<Inbound> {
    store.with_replica(|db, _| Inbound::new(db, settings))
}

/// Returns the frame that asks the partner for what this node lacks.
pub fn hello(store: &mut Writer, inbound: &Inbound) -> Result<Frame> {
    store.with_replica(|db, _| inbound.hello(db))
}

/// The result of applying one of the partner's frames.
pub struct AppliedFrame {
    pub changes: ReplicatedChanges,
    pub ends_round: bool,
    pub reply: Option<Frame>,
}

/// Writes the partner's rows. Only the home looks for numbers that clash.
pub fn apply(store: &mut Writer, inbound: &mut Inbound, frame: &Frame, finds_clashes: bool) -> Result<AppliedFrame> {
    let WriteContext { nodes, now, .. } = store.context().clone();
    // The journal stays in memory only for bounded work. The last frame of a repair may drop any number of rows.
    if frame.rows() > 0 && !frame.ends_round() {
        store.begin_with_journal_in_memory()?;
    }
    store.with_replica(|db, _| {
        let applied = inbound.apply(db, frame, now.millis())?;
        let changes = ReplicatedChanges::of(db, nodes.id, &applied.changed, finds_clashes)?;
        Ok(AppliedFrame { changes, ends_round: applied.ends_round, reply: applied.reply })
    })
}

/// Retries the partner's rows that a table refused. Returns the changes, and how many rows were written.
pub fn retry_dead_letters(store: &mut Writer, finds_clashes: bool) -> Result<(ReplicatedChanges, usize)> {
    let node = store.context().nodes.id;
    store.with_replica(|db, _| {
        let changed = hcc_replica::retry_dead_letters(db)?;
        Ok((ReplicatedChanges::of(db, node, &changed, finds_clashes)?, changed.len()))
    })
}

pub fn prune_tombstones(store: &mut Writer, retention: Retention, now: WallTime, part: Part) -> Result<Swept> {
    sweep(store, part, |db| hcc_replica::prune(db, retention, now.millis(), part))
}

pub fn expire_conflicts(store: &mut Writer, only: Option<ProjectId>, until: WallTime, part: Part) -> Result<Swept> {
    sweep(store, part, |db| match only {
        None => hcc_replica::expire_conflicts(db, until.millis(), part),
        Some(project) => hcc_replica::drop_conflicts(db, part, |conflict| {
            Ok(conflict.logged_ms <= until.millis() && reports::subject_of(db, conflict)?.0 == Some(project))
        }),
    })
}

fn sweep(
    store: &mut Writer,
    part: Part,
    work: impl FnOnce(&rusqlite::Connection) -> hcc_replica::Result<Swept>,
) -> Result<Swept> {
    if part.dry_run { store.read_with(work) } else { store.write_with(work) }
}

/// Lists the rows whose stamps are too far in the future, and with `apply` gives them new stamps.
pub fn restamp(store: &mut Writer, max_drift_ms: i64, apply: bool) -> Result<Vec<Changed>> {
    let now = store.context().now;
    store.with_replica(|db, replica| replica.restamp(db, now.millis(), max_drift_ms, apply))
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    };

    use serde_json::json;

    use super::*;
    use crate::{
        domain::{
            ids::{NodeId, PeerId},
            mail::{Delivery, Recipient},
            tasks::{Task, TaskKey, TaskStatus},
        },
        store::{
            maintenance::schema,
            query::Query,
            write,
            write::{
                board::NewEvent,
                mail::NewMessage,
                tasks::{NewTask, TaskFields},
            },
        },
    };

    /// Gives a project `count` rows in each of the large tables.
    fn fill(store: &mut Writer, project: ProjectId, count: i64) {
        let (peer, now) = (PeerId::local("a"), WallTime::EPOCH);
        for number in 1..=count {
            let uuid = Uuid::new_v4();
            let key = TaskKey { uuid, number };
            let task = Task { key, status: TaskStatus::Done, claim: None, owner: None, assignee: None };
            let fields = TaskFields { title: Some("t"), body: Some(""), priority: Some(1) };
            let new = NewTask { parent: None, team_role: None, created_by: &peer, created_at: now, fields };
            write::tasks::put_new(store, project, key, new);
            write::tasks::put_state(store, project, &task, now);
            write::tasks::put_ending(store, project, &task, uuid.into(), now);
            let message = NewMessage {
                uuid,
                number,
                position: number,
                sender: &peer,
                recipient: &Recipient::Everyone,
                task: None,
                kind: "note",
                reply_to: None,
                thread: None,
                wakes: None,
                created_at: now,
                body: "b",
            };
            write::mail::put_message(store, project, message);
            let delivery = Delivery { message: uuid, position: number, previewed_at: None, read_at: None };
            write::mail::put_delivery(store, project, &peer, delivery);
            let event = NewEvent { id: uuid, kind: "e", actor: None, task: None, payload: &json!({}), created_at: now };
            write::board::put_event(store, project, event);
            write::board::put_note(store, project, &uuid.to_string(), "v", &peer, now);
            write::imports::put_row(store, project, uuid);
        }
    }

    fn share(store: &mut Writer, project: ProjectId) {
        write::projects::put_shared(store, project);
        capture_project(store, project).unwrap();
    }

    /// Shares a project with ten rows in each table, after one with `others` rows. Returns how many SQLite steps and
    /// new stamps that took.
    fn cost_of_sharing(others: i64) -> (u64, i64) {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        schema::initialize(&mut db, NodeId::default(), "n", WallTime::EPOCH).unwrap();
        let steps = Arc::new(AtomicU64::new(0));
        let counter = steps.clone();
        db.progress_handler(1, Some(move || counter.fetch_add(1, Relaxed) == u64::MAX)).unwrap();
        let (mut store, [large, small]) = (Writer::new(db, 1), [Uuid::new_v4().into(), Uuid::new_v4().into()]);
        fill(&mut store, large, others);
        fill(&mut store, small, 10);
        register_tables(&mut store).unwrap();
        share(&mut store, large);

        let stamps =
            |store: &mut Writer| store.one(Query::<i64>::value("SELECT count(*) AS value FROM replica_ledger", []));
        let before = stamps(&mut store).unwrap();
        steps.store(0, Relaxed);
        register_tables(&mut store).unwrap();
        share(&mut store, small);
        (steps.load(Relaxed), stamps(&mut store).unwrap() - before)
    }

    #[test]
    fn sharing_a_project_costs_by_its_own_size() {
        let ((few_steps, few_stamps), (many_steps, many_stamps)) = (cost_of_sharing(10), cost_of_sharing(2000));
        assert_eq!([few_stamps, many_stamps], [110, 110]);
        assert!(many_steps < few_steps + 1000, "{few_steps} steps beside a small project, {many_steps} beside a large");
    }
}
