//! Stores which cluster this node is in, which projects it shares there, and how far it has each.

use hcc_proto::Result;

use crate::{
    domain::{
        cluster::{Membership, progress::Progress},
        ids::ProjectId,
    },
    store::{
        query::Query,
        value::{json_text, row},
        writer::{Table, Writer},
    },
};

const MEMBERSHIP: Table = Table { name: "membership", key: "id", rest: "membership" };
const PROJECTS: Table = Table { name: "cluster_projects", key: "project", rest: "progress" };

pub fn membership() -> Query<Membership> {
    Query::new("SELECT membership FROM membership", [], |row| row.json("membership"))
}

pub fn put_membership(store: &mut Writer, membership: &Membership) {
    store.put(&MEMBERSHIP, row![1_i64, json_text(membership)]);
}

pub fn projects() -> Query<(ProjectId, Progress)> {
    Query::new("SELECT project, progress FROM cluster_projects", [], |row| {
        Ok((row.get("project")?, row.json("progress")?))
    })
}

pub fn put_progress(store: &mut Writer, project: ProjectId, progress: &Progress) {
    store.put(&PROJECTS, row![project, json_text(progress)]);
}

/// Deletes all that only a cluster needs.
pub fn forget_projects(store: &mut Writer) -> Result<()> {
    let sql =
        "DELETE FROM cluster_projects; DELETE FROM cluster_intents; DELETE FROM lock_waiters; DELETE FROM host_reports";
    store.with_capture(|db, capture| Ok(capture.paused(|| db.execute_batch(sql))?))
}
