//! Queries for locks.

use crate::{
    domain::{
        ids::ProjectId,
        locks::{Firm, GrantKey, Lock, LockTerms, resource::Resource},
    },
    store::{
        query::{Decoded, Query, Row},
        value::{Param, row},
    },
};

/// Selects locks with the home's confirmations. It leaves out a lock whose request was withdrawn.
macro_rules! select_locks {
    ($rest:literal) => {
        concat!(
            "SELECT l.*, iif(c.fence > coalesce(l.fence, 0), c.fence, l.fence) AS firm_fence,
                    iif(c.fence > coalesce(l.fence, 0), c.decided_by, l.decided_by) AS firm_by,
                    (SELECT number FROM tasks WHERE uuid = l.task) AS task_id
             FROM locks l LEFT JOIN lock_confirmations c USING (request, ordinal)
             WHERE l.request NOT IN (SELECT request FROM withdrawals) ",
            $rest
        )
    };
}

fn grant_key(row: &Row) -> Decoded<GrantKey> {
    Ok((row.get("request")?, row.get("ordinal")?))
}

fn lock(row: &Row) -> Decoded<(ProjectId, Lock)> {
    let fence: Option<i64> = row.get("firm_fence")?;
    let lock = Lock {
        grant: grant_key(row)?,
        firm: fence.zip(row.get("firm_by")?).map(|(fence, decided_by)| Firm { fence, decided_by }),
        resource: Resource { text: row.get("resource")?, key: row.get("resource_key")?, form: row.word("form")? },
        terms: LockTerms {
            owner: row.peer("owner", "owner_node")?,
            session_peer: row.optional_peer("session_peer", "owner_node")?,
            process: row.json("process")?,
            scope: row.get("scope")?,
            shared: row.get("shared")?,
            ttl_sec: row.get("ttl_sec")?,
            reason: row.get("reason")?,
            task: row.task_key()?,
        },
        created_at: row.get("created_ms")?,
        renewed_at: row.get("renewed_ms")?,
    };
    Ok((row.get("project")?, lock))
}

/// Selects every lock with its project. Firm locks come first, by fence, and then provisional ones, oldest first.
pub fn all() -> Query<(ProjectId, Lock)> {
    Query::new(select_locks!("ORDER BY firm_fence NULLS LAST, l.created_ms, l.ordinal"), [], lock)
}

pub fn get((request, ordinal): GrantKey) -> Query<(ProjectId, Lock)> {
    Query::new(select_locks!("AND l.request = ? AND l.ordinal = ?"), row![request, ordinal], lock)
}

/// Selects the local locks from before a restore that their owners have released since.
pub fn released_early(project: ProjectId) -> Query<GrantKey> {
    let sql = "SELECT request, ordinal FROM locks l LEFT JOIN lock_confirmations c USING (request, ordinal)
               WHERE l.project = ? AND owner_node = ? AND process IS NULL AND coalesce(l.fence, c.fence) IS NOT NULL
                 AND EXISTS (SELECT 1 FROM early_releases r WHERE r.peer IN (l.owner, l.session_peer)
                             AND (r.project, r.resource_key, r.scope) = (l.project, l.resource_key, l.scope))";
    Query::new(sql, row![project, Param::OwnNode], grant_key)
}
