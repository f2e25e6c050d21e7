//! Finds and deletes old history, a few rows at a time.

use hcc_proto::Result;
use rusqlite::params;
use uuid::Uuid;

use crate::{
    domain::{
        gc::{Category, KeepReasons},
        ids::ProjectId,
        time::WallTime,
    },
    store::{query::Query, value::row, writer::Writer},
};

/// An event, handoff, message or task that GC may delete.
pub struct HistoryRow {
    /// The row's position or number, after which a scan continues.
    pub place: i64,
    uuid: Uuid,
    /// The time from which the row's age counts. It is `None` for an open task, and for the feed entry of an event that
    /// the partner deleted.
    pub dated_at: Option<WallTime>,
    /// The reasons that there may be to keep the row.
    pub ties: KeepReasons,
}

macro_rules! of_open_task {
    ($row:literal) => {
        concat!("EXISTS (SELECT 1 FROM task_board WHERE uuid = ", $row, ".task AND completed_ms IS NULL)")
    };
}

macro_rules! is_unread {
    ($row:literal) => {
        concat!(
            "EXISTS (SELECT 1 FROM deliveries d
                     LEFT JOIN peers p ON (p.project, p.node, p.name) = (d.project, d.node, d.peer)
                     WHERE (p.name IS NOT NULL OR d.peer = 'human') AND d.message = ",
            $row,
            ".uuid AND d.read_ms IS NULL)"
        )
    };
}

/// Returns the query for a category. Its parameters are the project, the place to continue after, the cutoff and a
/// limit. No reason to keep a row depends on a row that the same run may delete.
fn scan(category: Category) -> &'static str {
    match category {
        Category::Events => {
            "SELECT f.position AS place, f.uuid, e.created_ms AS dated_ms, 0 AS to_open_task, 0 AS is_unread,
                    0 AS starts_a_kept_thread, NULL AS owner, NULL AS owner_node
             FROM event_feed f LEFT JOIN events e USING (created_ms, uuid)
             WHERE f.project = ?1 AND f.position > ?2 ORDER BY f.position LIMIT ?4"
        }
        Category::Handoffs => concat!(
            "SELECT number AS place, uuid, created_ms AS dated_ms, ",
            of_open_task!("h"),
            " AS to_open_task, 0 AS is_unread, 0 AS starts_a_kept_thread, NULL AS owner, NULL AS owner_node
             FROM handoffs h WHERE project = ?1 AND number > ?2 ORDER BY number LIMIT ?4"
        ),
        Category::Messages => concat!(
            "SELECT number AS place, uuid, created_ms AS dated_ms, ",
            of_open_task!("m"),
            " AS to_open_task, ",
            is_unread!("m"),
            " AS is_unread, EXISTS (SELECT 1 FROM messages r WHERE r.thread = m.uuid AND (r.created_ms > ?3 OR ",
            of_open_task!("r"),
            " OR ",
            is_unread!("r"),
            ")) AS starts_a_kept_thread, NULL AS owner, NULL AS owner_node
             FROM messages m WHERE project = ?1 AND number > ?2 ORDER BY number LIMIT ?4"
        ),
        _ => {
            "SELECT t.number AS place, t.uuid, iif(b.completed_ms IS NULL, NULL, b.updated_ms) AS dated_ms,
                    b.completed_ms IS NOT NULL AND (
                        EXISTS (SELECT 1 FROM task_board WHERE uuid = t.parent AND completed_ms IS NULL)
                        OR EXISTS (SELECT 1 FROM task_dependencies d CROSS JOIN task_board w ON w.uuid = d.task
                                   WHERE d.after = t.uuid AND w.completed_ms IS NULL)
                        OR EXISTS (WITH RECURSIVE below (uuid) AS (
                                       SELECT uuid FROM tasks WHERE parent = t.uuid
                                       UNION SELECT tasks.uuid FROM below JOIN tasks ON parent = below.uuid)
                                   SELECT 1 FROM below CROSS JOIN task_board c USING (uuid)
                                   WHERE c.completed_ms IS NULL)) AS to_open_task,
                    0 AS is_unread, 0 AS starts_a_kept_thread, b.owner, b.owner_node
             FROM tasks t CROSS JOIN task_board b ON b.uuid = t.uuid
             WHERE t.project = ?1 AND t.number > ?2 ORDER BY t.number LIMIT ?4"
        }
    }
}

/// Returns the statements that delete one row of a category with its dependent rows. Each takes the row's UUID.
fn deletes(category: Category) -> &'static [&'static str] {
    match category {
        Category::Handoffs => &["DELETE FROM handoffs WHERE uuid = ?"],
        Category::Messages => &["DELETE FROM deliveries WHERE message = ?", "DELETE FROM messages WHERE uuid = ?"],
        // The state is deleted first, so that a partner that has only some of these deletes never sees the task as
        // open.
        Category::Tasks => &[
            "DELETE FROM task_states WHERE task = ?",
            "DELETE FROM tasks WHERE uuid = ?",
            "DELETE FROM task_fields WHERE task = ?",
            "DELETE FROM task_endings WHERE task = ?",
            "DELETE FROM task_claims WHERE task = ?",
            "DELETE FROM claim_states WHERE task = ?",
            "DELETE FROM claim_confirmations WHERE task = ?",
            "DELETE FROM task_dependencies WHERE task = ?1 OR after = ?1",
        ],
        _ => &[],
    }
}

/// Deletes an entry of the event feed, unless it is the newest. That one stays so that no position is used twice.
const DELETE_FROM_FEED: &str = "DELETE FROM event_feed WHERE project = ?1 AND position = ?2
                                AND position < (SELECT max(position) FROM event_feed WHERE project = ?1)";

/// Selects the next rows of a category, after `place`.
pub fn history_after(
    category: Category,
    project: ProjectId,
    place: i64,
    cutoff: WallTime,
    limit: usize,
) -> Query<HistoryRow> {
    Query::new(scan(category), row![project, place, cutoff, limit], |row| {
        let ties = KeepReasons {
            to_open_task: row.get("to_open_task")?,
            is_unread: row.get("is_unread")?,
            starts_a_kept_thread: row.get("starts_a_kept_thread")?,
            owner: row.optional_peer("owner", "owner_node")?,
        };
        Ok(HistoryRow { place: row.get("place")?, uuid: row.get("uuid")?, dated_at: row.get("dated_ms")?, ties })
    })
}

pub fn delete_history(store: &mut Writer, category: Category, project: ProjectId, rows: &[HistoryRow]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    store.write_with(|db| {
        for sql in deletes(category) {
            let mut delete = db.prepare_cached(sql)?;
            rows.iter().try_for_each(|subject| delete.execute([subject.uuid]).map(drop))?;
        }
        for event in rows.iter().filter(|_| category == Category::Events) {
            db.prepare_cached("DELETE FROM events WHERE created_ms = ? AND uuid = ?")?
                .execute(params![event.dated_at.map(WallTime::millis), event.uuid])?;
            db.prepare_cached(DELETE_FROM_FEED)?.execute(params![project, event.place])?;
        }
        Ok(())
    })
}
