//! Lock grants.

use hcc_proto::Result;
use sqlx::{Row, sqlite::SqliteRow};
use uuid::Uuid;

use super::{
    Db, Writer, failed, json_column, json_text, tasks, word_column,
    writer::{Table, row},
};
use crate::rules::{
    locks::{Lock, Terms},
    resource::Resource,
};

const LOCKS: Table = Table {
    name: "locks",
    key: "request, ordinal",
    rest: "project, fence, resource, resource_key, form, scope, shared, owner, owner_node, session_peer, task, reason, \
           ttl_sec, created_ms, renewed_ms",
};
const PROCESSES: Table = Table { name: "lock_processes", key: "request, ordinal", rest: "process" };

/// Each with its project.
pub async fn all(db: &mut Db) -> Result<Vec<(Uuid, Lock)>> {
    let lock = |row: SqliteRow| {
        let lock = Lock {
            grant: (row.try_get("request")?, row.try_get("ordinal")?),
            fence: row.try_get("fence")?,
            resource: Resource {
                text: row.try_get("resource")?,
                key: row.try_get("resource_key")?,
                form: word_column(row.try_get("form")?)?,
            },
            terms: Terms {
                owner: row.try_get("owner")?,
                session_peer: row.try_get("session_peer")?,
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
    };
    let query = "SELECT locks.*, process, tasks.number AS task_id
                 FROM locks LEFT JOIN lock_processes USING (request, ordinal)
                 LEFT JOIN tasks ON tasks.uuid = locks.task";
    sqlx::query(query).try_map(lock).fetch_all(db).await.map_err(failed)
}

impl Writer {
    pub fn put_lock(&mut self, project: Uuid, lock: &Lock) {
        let Lock { grant: (request, ordinal), resource, terms, .. } = lock;
        let row = row![
            *request,
            *ordinal,
            project,
            lock.fence,
            &resource.text,
            &resource.key,
            <&str>::from(resource.form),
            &terms.scope,
            terms.shared,
            &terms.owner,
            self.node.id,
            terms.session_peer.as_ref(),
            terms.task.map(|task| task.uuid),
            terms.reason.as_ref(),
            terms.ttl_sec,
            lock.created_ms,
            lock.renewed_ms,
        ];
        self.put(&LOCKS, row);
        if let Some(process) = &terms.process {
            self.put(&PROCESSES, row![*request, *ordinal, json_text(process)]);
        }
    }

    pub fn delete_lock(&mut self, lock: &Lock) {
        self.delete(&LOCKS, row![lock.grant.0, lock.grant.1]);
        if lock.terms.process.is_some() {
            self.delete(&PROCESSES, row![lock.grant.0, lock.grant.1]);
        }
    }
}
