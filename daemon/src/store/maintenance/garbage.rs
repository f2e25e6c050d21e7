//! Finding and deleting old history, a few rows at a time.

use hcc_proto::Result;
use rusqlite::{Row, params};
use uuid::Uuid;

use crate::{
    domain::gc::{Category, Ties},
    store::writer::Writer,
};

/// A row of history.
pub struct Subject {
    /// Where a scan goes on from.
    pub place: i64,
    uuid: Uuid,
    /// `None` for a task that is open, and for what is left of an event that the partner deleted.
    pub dated_ms: Option<i64>,
    pub ties: Ties,
}

macro_rules! of_open_task {
    ($row:literal) => {
        concat!("EXISTS (SELECT 1 FROM task_board WHERE uuid = ", $row, ".task AND rank < 5)")
    };
}

macro_rules! is_unread {
    ($row:literal) => {
        concat!(
            "EXISTS (SELECT 1 FROM deliveries d
                     CROSS JOIN peers p ON (p.project, p.node, p.name) = (d.project, d.node, d.peer)
                     WHERE d.message = ",
            $row,
            ".uuid AND d.read_ms IS NULL)"
        )
    };
}

/// Each takes the project, the place to go on after, the cutoff and a limit. It gives the place, the id, the date and
/// the ties in their order. No tie depends on a row that the same run may delete.
fn scan(category: Category) -> &'static str {
    match category {
        Category::Events => {
            "SELECT f.position, f.uuid, e.created_ms, 0, 0, 0, NULL
             FROM event_feed f LEFT JOIN events e USING (created_ms, uuid)
             WHERE f.project = ?1 AND f.position > ?2 ORDER BY f.position LIMIT ?4"
        }
        Category::Handoffs => concat!(
            "SELECT number, uuid, created_ms, ",
            of_open_task!("h"),
            ", 0, 0, NULL FROM handoffs h WHERE project = ?1 AND number > ?2 ORDER BY number LIMIT ?4"
        ),
        Category::Messages => concat!(
            "SELECT number, uuid, created_ms, ",
            of_open_task!("m"),
            ", ",
            is_unread!("m"),
            ", EXISTS (SELECT 1 FROM messages r WHERE r.thread = m.uuid AND (r.created_ms > ?3 OR ",
            of_open_task!("r"),
            " OR ",
            is_unread!("r"),
            ")), NULL FROM messages m WHERE project = ?1 AND number > ?2 ORDER BY number LIMIT ?4"
        ),
        _ => {
            "SELECT t.number, t.uuid, iif(b.rank < 5, NULL, b.updated_ms),
                    b.completed_ms IS NOT NULL AND (
                        EXISTS (SELECT 1 FROM task_board WHERE uuid = t.parent AND rank < 5)
                        OR EXISTS (SELECT 1 FROM task_dependencies d CROSS JOIN task_board w ON w.uuid = d.task
                                   WHERE d.after = t.uuid AND w.rank < 5)
                        OR EXISTS (WITH RECURSIVE below (uuid) AS (
                                       SELECT uuid FROM tasks WHERE parent = t.uuid
                                       UNION SELECT tasks.uuid FROM below JOIN tasks ON parent = below.uuid)
                                   SELECT 1 FROM below CROSS JOIN task_board c USING (uuid) WHERE c.rank < 5)),
                    0, 0, b.owner
             FROM tasks t CROSS JOIN task_board b ON b.uuid = t.uuid
             WHERE t.project = ?1 AND t.number > ?2 ORDER BY t.number LIMIT ?4"
        }
    }
}

/// Each takes a subject's id.
fn deletes(category: Category) -> &'static [&'static str] {
    match category {
        Category::Handoffs => &["DELETE FROM handoffs WHERE uuid = ?"],
        Category::Messages => &["DELETE FROM deliveries WHERE message = ?", "DELETE FROM messages WHERE uuid = ?"],
        // The state goes first, so that the task is never open again on a partner that has only some of these yet.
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

/// The newest stays, so that no later event gets a cursor that was given out.
const DELETE_FROM_FEED: &str = "DELETE FROM event_feed WHERE project = ?1 AND position = ?2
                                AND position < (SELECT max(position) FROM event_feed WHERE project = ?1)";

impl Writer {
    pub async fn history_after(
        &mut self,
        category: Category,
        (project, place): (Uuid, i64),
        cutoff_ms: i64,
        limit: usize,
    ) -> Result<Vec<Subject>> {
        let subject = |row: &Row| {
            let (place, uuid, dated_ms, to_open_task, is_unread, starts_a_kept_thread, owner) = row.try_into()?;
            Ok(Subject { place, uuid, dated_ms, ties: Ties { to_open_task, is_unread, starts_a_kept_thread, owner } })
        };
        self.look_directly(|db| {
            let mut query = db.prepare_cached(scan(category))?;
            Ok(query.query_map(params![project, place, cutoff_ms, limit as i64], subject)?.collect::<Result<_, _>>()?)
        })
        .await
    }

    pub async fn delete_history(&mut self, category: Category, project: Uuid, subjects: &[Subject]) -> Result<()> {
        if subjects.is_empty() {
            return Ok(());
        }
        self.directly(|db, _| {
            for sql in deletes(category) {
                let mut delete = db.prepare_cached(sql)?;
                subjects.iter().try_for_each(|subject| delete.execute([subject.uuid]).map(drop))?;
            }
            for event in subjects.iter().filter(|_| category == Category::Events) {
                db.prepare_cached("DELETE FROM events WHERE created_ms = ? AND uuid = ?")?
                    .execute(params![event.dated_ms, event.uuid])?;
                db.prepare_cached(DELETE_FROM_FEED)?.execute(params![project, event.place])?;
            }
            Ok(())
        })
        .await
    }
}
