//! Moves or deletes all of a project's rows.

use std::collections::BTreeMap;

use hcc_proto::{Result, limits, text};
use rusqlite::{Connection, params};
use strum::VariantArray;

use crate::{
    domain::{
        ids::ProjectId,
        numbers::{Clash, Numbered},
    },
    store::{read::numbers::table_of, writer::Writer},
};

/// Lists the tables that have a `project` column, except the task board, which triggers maintain. They come from the
/// schema, so that a new table cannot be forgotten.
fn project_tables(db: &Connection) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND c.name = 'project' AND t.name <> 'task_board'
               ORDER BY t.name = 'task_counts', t.name <> 'task_states'";
    db.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
}

/// The tables whose rows a merge does not move: each project has its own, or they only describe the project that ends.
const NOT_MOVED: [&str; 9] = [
    "projects",
    "counters",
    "shared_projects",
    "task_counts",
    "event_feed",
    "event_blocks",
    "message_blocks",
    "lock_confirmations",
    "import_floors",
];

/// What merging one project into another will do.
pub struct MergePlan {
    /// The number of rows to move, by table.
    pub moved: BTreeMap<String, i64>,
    /// The numbers that will be used twice in the project that remains.
    pub clashes: Vec<Clash>,
    pub renamed_notes: BTreeMap<String, String>,
}

pub fn plan_merge(store: &mut Writer, from: ProjectId, into: ProjectId, from_name: &str) -> Result<MergePlan> {
    store.read_with(|db| {
        let count = |table: &str| {
            let count =
                db.query_row(&format!("SELECT count(*) FROM {table} WHERE project = ?"), [from], |row| row.get(0));
            count.map(|count| (table.to_owned(), count))
        };
        let counted = ["peers", "tasks", "messages", "handoffs", "notes", "locks", "events", "terminals"];
        let mut clashes = Vec::new();
        for kind in Numbered::VARIANTS.iter().copied() {
            let mut twice = db.prepare(&format!(
                "SELECT number FROM (SELECT project, number, 1 AS is_row FROM {} UNION ALL
                                     SELECT project, number, 0 FROM retired_numbers WHERE kind = '{kind}')
                 WHERE project IN (?, ?) GROUP BY number HAVING count(*) > 1 AND max(is_row)",
                table_of(kind)
            ))?;
            for number in twice.query_map([from, into], |row| row.get(0))? {
                clashes.push(Clash { project: into, kind, number: number? });
            }
        }
        Ok(MergePlan {
            moved: counted.into_iter().map(count).collect::<Result<_, _>>()?,
            clashes,
            renamed_notes: free_note_keys(db, from, into, from_name)?,
        })
    })
}

/// Moves all rows of `from` into `into`, and deletes `from`. A row whose key `into` already has is a duplicate, and is
/// dropped. The moved locks become provisional.
pub fn move_project(store: &mut Writer, from: ProjectId, into: ProjectId, plan: &MergePlan) -> Result<()> {
    store.write_with(|db| {
        for (old, new) in &plan.renamed_notes {
            db.execute("UPDATE notes SET key = ? WHERE project = ? AND key = ?", params![new, from, old])?;
        }
        db.execute("UPDATE locks SET fence = NULL, decided_by = NULL WHERE project = ?", [from])?;
        db.execute(
            "INSERT INTO event_feed
             SELECT ?2, position + (SELECT coalesce(max(position), 0) FROM event_feed WHERE project = ?2),
                    created_ms, uuid, type, actor, task FROM event_feed WHERE project = ?1",
            [from, into],
        )?;
        // The trigger misses a block whose first position GC had deleted from the moved feed.
        db.execute(
            "INSERT INTO event_blocks SELECT DISTINCT project, field, value, block FROM event_block_entries
             WHERE project = ? ON CONFLICT DO NOTHING",
            [into],
        )?;
        for table in project_tables(db)?.iter().filter(|table| !NOT_MOVED.contains(&table.as_str())) {
            db.execute(&format!("UPDATE OR IGNORE {table} SET project = ?2 WHERE project = ?1"), [from, into])?;
        }
        Ok(())
    })?;
    delete_project(store, from)
}

pub fn delete_project(store: &mut Writer, project: ProjectId) -> Result<()> {
    store.write_with(|db| {
        let delete =
            |table: &String| db.execute(&format!("DELETE FROM {table} WHERE project = ?"), [project]).map(drop);
        Ok(project_tables(db)?.iter().try_for_each(delete)?)
    })
}

/// Chooses a new key for each note of `from` that has another value in `into`. Neither project uses the new keys.
fn free_note_keys(
    db: &Connection,
    from: ProjectId,
    into: ProjectId,
    from_name: &str,
) -> rusqlite::Result<BTreeMap<String, String>> {
    let mut differing = db.prepare(
        "SELECT key FROM notes a JOIN notes b USING (key) WHERE a.project = ? AND b.project = ? AND a.value <> b.value",
    )?;
    let mut taken = db.prepare("SELECT 1 FROM notes WHERE project IN (?, ?) AND key = ?")?;
    let mut renamed = BTreeMap::new();
    for key in differing.query_map([from, into], |row| row.get::<_, String>(0))? {
        let key = key?;
        for attempt in 1.. {
            let suffix = format!(
                ".{}{}",
                text::clip(from_name, 32),
                if attempt > 1 { format!("-{attempt}") } else { String::new() }
            );
            let new = key[..key.floor_char_boundary(limits::NAME.bytes - suffix.len())].to_owned() + &suffix;
            if !taken.exists(params![from, into, new])? && !renamed.values().any(|other| *other == new) {
                renamed.insert(key, new);
                break;
            }
        }
    }
    Ok(renamed)
}
