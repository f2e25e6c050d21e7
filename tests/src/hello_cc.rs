//! Makes databases as hello-cc writes them.

use std::{fs, path::Path};

use rusqlite::Connection;

/// The columns of schema 4 that hcc reads.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE meta (key, value);
    CREATE TABLE peers (id, kind, role, worktree, branch, capabilities, created_at, last_seen_at);
    CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, title, body, status, assignee, owner, parent_id,
                        team_role, priority DEFAULT 100, created_by, claimed_at, completed_at, created_at, updated_at);
    CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, sender, recipient, task_id, kind DEFAULT 'note', body,
                           reply_to, thread_id, created_at);
    CREATE TABLE message_reads (message_id, peer, read_at, PRIMARY KEY (message_id, peer));
    CREATE TABLE locks (resource, owner, task_id, reason, expires_at, created_at);
    CREATE TABLE handoffs (id INTEGER PRIMARY KEY AUTOINCREMENT, task_id, from_peer, to_peer, summary, changed_files,
                           tests, risks, created_at);
    CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, type, actor, task_id, payload, created_at);
    INSERT INTO meta VALUES ('schema_version', '4');";

pub fn empty_database(path: &Path) -> Connection {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let db = Connection::open(path).unwrap();
    db.execute_batch(SCHEMA).unwrap();
    db
}
