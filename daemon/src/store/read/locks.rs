//! Lock grants.

use hcc_proto::{Result, address};
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use crate::{
    domain::locks::{Firm, GrantKey, Lock, LockTerms, resource::Resource},
    store::{
        Db, Writer,
        errors::failed,
        json_column, json_text, node, tasks, word_column,
        writer::{Table, row},
    },
};

const LOCKS: Table = Table {
    name: "locks",
    key: "request, ordinal",
    rest: "project, fence, decided_by, resource, resource_key, form, scope, shared, owner, owner_node, session_peer, \
           process, task, reason, ttl_sec, created_ms, renewed_ms",
};
const CONFIRMATIONS: Table =
    Table { name: "lock_confirmations", key: "request, ordinal", rest: "project, fence, decided_by" };

const EARLY_RELEASES: Table = Table { name: "early_releases", key: "project, peer, resource_key, scope", rest: "" };

/// A grant whose request was withdrawn is as good as gone.
macro_rules! select_locks {
    ($rest:literal) => {
        concat!(
            "SELECT l.*, iif(c.fence > coalesce(l.fence, 0), c.fence, l.fence) AS firm_fence,
                    iif(c.fence > coalesce(l.fence, 0), c.decided_by, l.decided_by) AS firm_by,
                    (SELECT number FROM tasks WHERE uuid = l.task) AS task_id, ",
            node::address!("l.owner", "l.owner_node"),
            " AS owner_address, ",
            node::address!("l.session_peer", "l.owner_node"),
            " AS session_address FROM locks l LEFT JOIN lock_confirmations c USING (request, ordinal)
              WHERE l.request NOT IN (SELECT request FROM withdrawals) ",
            $rest
        )
    };
}

fn lock(row: SqliteRow) -> sqlx::Result<(Uuid, Lock)> {
    let (fence, decided_by): (Option<_>, Option<_>) = (row.try_get("firm_fence")?, row.try_get("firm_by")?);
    let lock = Lock {
        grant: (row.try_get("request")?, row.try_get("ordinal")?),
        firm: fence.zip(decided_by).map(|(fence, decided_by)| Firm { fence, decided_by }),
        resource: Resource {
            text: row.try_get("resource")?,
            key: row.try_get("resource_key")?,
            form: word_column(row.try_get("form")?)?,
        },
        terms: LockTerms {
            owner: row.try_get("owner_address")?,
            session_peer: row.try_get("session_address")?,
            process: row.try_get::<Option<&str>, _>("process")?.map(json_column).transpose()?,
            scope: row.try_get("scope")?,
            shared: row.try_get("shared")?,
            ttl_sec: row.try_get("ttl_sec")?,
            reason: row.try_get("reason")?,
            task: tasks::referred_to(&row)?,
        },
        created_ms: row.try_get("created_ms")?,
        renewed_ms: row.try_get("renewed_ms")?,
    };
    Ok((row.try_get("project")?, lock))
}

/// Oldest first, each with its project.
pub async fn all(db: &mut Db) -> Result<Vec<(Uuid, Lock)>> {
    let sql = select_locks!("ORDER BY firm_fence NULLS LAST, l.created_ms, l.ordinal");
    sqlx::query(sql).try_map(lock).fetch_all(db).await.map_err(failed)
}

pub async fn get(db: &mut Db, (request, ordinal): GrantKey) -> Result<Option<(Uuid, Lock)>> {
    let query = sqlx::query(select_locks!("AND l.request = ? AND l.ordinal = ?")).bind(request).bind(ordinal);
    query.try_map(lock).fetch_optional(db).await.map_err(failed)
}

/// The local locks from before the restore that their owners have released since.
pub async fn released_early(db: &mut Db, project: Uuid) -> Result<Vec<GrantKey>> {
    let sql = "SELECT request, ordinal FROM locks l LEFT JOIN lock_confirmations c USING (request, ordinal)
               WHERE l.project = ? AND owner_node = (SELECT id FROM node) AND process IS NULL
                 AND coalesce(l.fence, c.fence) IS NOT NULL
                 AND EXISTS (SELECT 1 FROM early_releases r WHERE r.peer IN (l.owner, l.session_peer)
                             AND (r.project, r.resource_key, r.scope) = (l.project, l.resource_key, l.scope))";
    sqlx::query_as(sql).bind(project).fetch_all(db).await.map_err(failed)
}

impl Writer {
    pub fn put_early_release(&mut self, project: Uuid, peer: &str, resource: &Resource, scope: &str) {
        self.put(&EARLY_RELEASES, row![project, peer, &resource.key, scope]);
    }

    pub fn delete_early_releases(&mut self, project: Uuid) {
        self.delete(&EARLY_RELEASES, row![project]);
    }

    pub fn put_lock(&mut self, project: Uuid, lock: &Lock) {
        let Lock { grant: (request, ordinal), resource, terms, .. } = lock;
        let (owner, owner_node) = self.nodes.locate(&terms.owner);
        let row = row![
            *request,
            *ordinal,
            project,
            lock.fence(),
            lock.firm.map(|firm| firm.decided_by),
            &resource.text,
            &resource.key,
            <&str>::from(resource.form),
            &terms.scope,
            terms.shared,
            owner,
            owner_node,
            terms.session_peer.as_deref().map(address::name),
            terms.process.as_ref().map(json_text),
            terms.task.map(|task| task.uuid),
            terms.reason.as_ref(),
            terms.ttl_sec,
            lock.created_ms,
            lock.renewed_ms,
        ];
        self.put(&LOCKS, row);
    }

    pub fn put_lock_confirmation(&mut self, project: Uuid, (request, ordinal): GrantKey, firm: Firm) {
        self.put(&CONFIRMATIONS, row![request, ordinal, project, firm.fence, firm.decided_by]);
    }

    pub fn delete_lock(&mut self, grant: GrantKey) {
        self.delete(&LOCKS, row![grant.0, grant.1]);
        self.delete_lock_confirmation(grant);
    }

    pub fn delete_lock_confirmation(&mut self, (request, ordinal): GrantKey) {
        if self.has_ledger {
            self.delete(&CONFIRMATIONS, row![request, ordinal]);
        }
    }

    pub fn delete_locks_of_request(&mut self, request: Uuid) {
        self.delete(&LOCKS, row![request]);
    }
}
