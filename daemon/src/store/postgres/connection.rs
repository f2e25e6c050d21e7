//! The statements of a host's heartbeats, fetches and commits. Small results come as JSON, and rows as arrays.

use hcc_proto::{Code, Result};
use serde::de::DeserializeOwned;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use crate::{
    domain::{
        cluster::progress::Position,
        hosts::HostRow,
        ids::{NodeId, ProjectId},
    },
    store::{
        cluster::database::{Connection, LockedHead, Overview, Page, PageRequest, Part, SharedRow},
        postgres::{Postgres, check_cluster},
    },
};

const BEAT: &str = "
    INSERT INTO hcc.nodes AS n VALUES ($1, $2, 'joined', hcc.now_us(), $3)
    ON CONFLICT (id) DO UPDATE SET state = 'joined', beat_us = excluded.beat_us, machine = $3
    WHERE coalesce(n.machine, $3) = $3";

/// These are prepared by name, so that they can be sent together with a BEGIN.
///
/// The head's row lock keeps the commits in order. But each commit changes that row, and then all who wait for it race
/// again. So hosts first queue for a row that never changes. An advisory lock would do too, but any role could hold it.
const PREPARE_LOCKS: &str = "
    PREPARE queue_for_head (uuid) AS SELECT count(*) FROM (SELECT FROM hcc.queues WHERE project = $1 FOR UPDATE) q;
    PREPARE lock_head (uuid) AS SELECT json_build_object('head', h, 'now_us', hcc.now_us())::text
    FROM (SELECT * FROM hcc.heads WHERE project = $1 FOR UPDATE) h";

const OVERVIEW: &str = "
    SELECT id, format, json_build_object(
        'hosts', (SELECT json_agg(n) FROM hcc.nodes n),
        'heads', (SELECT coalesce(json_agg(h), '[]') FROM hcc.heads h),
        'now_us', hcc.now_us())::text
    FROM hcc.cluster";

/// The page takes rows until their size passes `$8`. A host skips the replies of the others.
const FETCH: &str = "
    SELECT json_build_object(
               'head', h,
               'id_at_seen', (SELECT id FROM hcc.commits WHERE project = $1 AND version = $2),
               'members', (SELECT coalesce(json_agg(m), '[]') FROM hcc.members m WHERE project = $1),
               'hosts', (SELECT coalesce(json_agg(n), '[]') FROM hcc.nodes n),
               'now_us', hcc.now_us())::text,
           p.*
    FROM hcc.heads h, (
        SELECT coalesce(array_agg(version), '{}'), coalesce(array_agg(tbl), '{}'), coalesce(array_agg(key), '{}'),
               coalesce(array_agg(value), '{}')
        FROM (SELECT version, tbl, key, value,
                     sum(coalesce(length(value), 0)) OVER (ORDER BY version, tbl, key
                         ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
              FROM (SELECT version, tbl, key, value FROM hcc.rows
                    WHERE project = $1 AND (version, tbl, key) > ($3, $4, $5)
                      AND (tbl <> 'replies' OR substring(key FOR 16) = uuid_send($6))
                    ORDER BY version, tbl, key LIMIT $7) next) sized
        WHERE coalesce(bytes_before, 0) < $8) p
    WHERE h.project = $1";

macro_rules! put_rows {
    () => {
        "INSERT INTO hcc.rows SELECT $1, tbl, key, $2, value
         FROM unnest($3::text[], $4::bytea[], $5::bytea[]) r (tbl, key, value)
         ON CONFLICT (project, tbl, key) DO UPDATE SET version = excluded.version, value = excluded.value"
    };
}

/// A commit counts as a heartbeat.
const WRITE_LAST_PART: &str = concat!(
    "WITH put AS (",
    put_rows!(),
    "), head AS (UPDATE hcc.heads SET version = $2, commit_id = $6, task = $7, message = $8, handoff = $9, fence = $10
                 WHERE project = $1),
        logged AS (INSERT INTO hcc.commits VALUES ($1, $2, $6)),
        member AS (INSERT INTO hcc.members AS m VALUES ($1, $11, $2, $12, $13)
                   ON CONFLICT (project, node) DO UPDATE SET version = $2,
                       serial = CASE WHEN $12 > 0 THEN $12 ELSE m.serial END,
                       token = CASE WHEN $12 > 0 THEN $13 ELSE m.token END),
        beat AS (INSERT INTO hcc.nodes VALUES ($11, $14, 'joined', hcc.now_us())
                 ON CONFLICT (id) DO UPDATE SET state = 'joined', beat_us = excluded.beat_us)
     SELECT pg_notify('hcc', $1 || ' ' || $2) WHERE $15"
);

/// The id of the commit at `pruned` stays, so that a host at that version can still check it. So do the replies of each
/// host's last commit, whose outcome it may not know however long it has been away.
const PRUNE: &str = "
    WITH old AS (SELECT min(version) AS first, max(version) AS last
                 FROM (SELECT version, made_at FROM hcc.commits WHERE project = $1 ORDER BY version LIMIT 1000) oldest
                 WHERE made_at < now() - $2 * interval '1 millisecond'),
         head AS (UPDATE hcc.heads SET pruned = last FROM old WHERE project = $1 AND pruned < last
                  RETURNING first, last),
         ids AS (DELETE FROM hcc.commits USING head WHERE project = $1 AND version < last),
         marks AS (DELETE FROM hcc.rows USING head
                   WHERE project = $1 AND version BETWEEN first AND last AND value IS NULL),
         replies AS (DELETE FROM hcc.rows r USING head, hcc.members m
                     WHERE m.project = $1 AND r.project = $1 AND tbl = 'replies' AND key > uuid_send(node)
                       AND key < uuid_send(node) || int8send(least(last + 1, m.version)))
    SELECT EXISTS (SELECT FROM head)";

pub struct HostConnection {
    db: PgConnection,
    host: Postgres,
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    let damaged = |why| Code::ClusterRefused.because(format!("the cluster's tables are not as hcc left them: {why}"));
    serde_json::from_str(json).map_err(damaged)
}

impl HostConnection {
    pub async fn open(host: &Postgres) -> Result<Self> {
        let mut connection = Self { db: host.open().await?, host: host.clone() };
        connection.run(PREPARE_LOCKS).await.map(|()| connection)
    }

    fn checked<T>(&self, outcome: sqlx::Result<T>) -> Result<T> {
        outcome.map_err(|error| self.host.address.failed(error))
    }

    async fn run(&mut self, sql: &'static str) -> Result<()> {
        let outcome = sqlx::raw_sql(sql).execute(&mut self.db).await;
        self.checked(outcome).map(drop)
    }
}

#[tonic::async_trait]
impl Connection for HostConnection {
    async fn beat(&mut self) -> Result<Overview> {
        let beat = sqlx::query(BEAT).bind(Uuid::from(self.host.node)).bind(&self.host.node_name);
        let outcome = beat.bind(self.host.machine).execute(&mut self.db).await;
        if self.checked(outcome)?.rows_affected() == 0 {
            return Err(Code::ClusterRefused.because(
                "another machine has joined as this host, with a backup of its data; stop one of the two, and if that \
                 is the other, run `hccctl cluster join` here",
            ));
        }
        // The heartbeat may have waited for a host that was ending this one's locks. Only a new statement sees that.
        let outcome = sqlx::query_as(OVERVIEW).fetch_one(&mut self.db).await;
        let (id, format, json): (Uuid, i64, String) = self.checked(outcome)?;
        check_cluster(&self.host.address, Some(self.host.cluster), (id, format))?;
        from_json(&json)
    }

    async fn fetch(&mut self, request: &PageRequest) -> Result<Option<Page>> {
        let PageRequest { project, after, seen, rows, bytes } = request;
        let query = sqlx::query_as(FETCH).bind(Uuid::from(*project)).bind(seen);
        let query = query.bind(after.version).bind(&after.table).bind(&after.key).bind(Uuid::from(self.host.node));
        let outcome = query.bind(*rows as i64).bind(*bytes as i64).fetch_optional(&mut self.db).await;
        type Columns = (String, Vec<i64>, Vec<String>, Vec<Vec<u8>>, Vec<Option<Vec<u8>>>);
        let Some((json, versions, tables, keys, values)): Option<Columns> = self.checked(outcome)? else {
            return Ok(None);
        };

        let is_full = versions.len() >= *rows || values.iter().flatten().map(Vec::len).sum::<usize>() >= *bytes;
        let places =
            versions.into_iter().zip(tables).zip(keys).map(|((version, table), key)| Position { version, table, key });
        let mut found = Vec::from_iter(places.zip(values));
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let next = found.last().filter(|_| is_full).map(|(last, _)| last.clone());
        let rows = found.into_iter().map(|(Position { table, key, .. }, value)| SharedRow { table, key, value });
        Ok(Some(Page { rows: rows.collect(), next, ..from_json(&json)? }))
    }

    async fn add_project(&mut self, project: ProjectId, name: &str, hosts: &[HostRow]) -> Result<()> {
        let sql = "WITH head AS (INSERT INTO hcc.heads VALUES ($1, $2) ON CONFLICT DO NOTHING),
                        queue AS (INSERT INTO hcc.queues VALUES ($1) ON CONFLICT DO NOTHING)
                   INSERT INTO hcc.nodes SELECT *, 0 FROM unnest($3::uuid[], $4::text[], $5::text[])
                   ON CONFLICT DO NOTHING";
        let (ids, names): (Vec<_>, Vec<_>) = hosts.iter().map(|host| (Uuid::from(host.id), host.name.as_str())).unzip();
        let states = Vec::from_iter(hosts.iter().map(|host| <&str>::from(host.state)));
        let query = sqlx::query(sql).bind(Uuid::from(project)).bind(name).bind(ids).bind(names).bind(states);
        let outcome = query.execute(&mut self.db).await;
        self.checked(outcome).map(drop)
    }

    async fn lock(&mut self, project: ProjectId, silent: &[NodeId]) -> Result<Option<LockedHead>> {
        // Several statements make one round trip only without parameters. The one value here is a UUID.
        let sql = format!("BEGIN; EXECUTE queue_for_head('{project}'); EXECUTE lock_head('{project}')");
        let outcome = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.db).await;
        // The first row is the queue's.
        let Some(row) = self.checked(outcome)?.into_iter().nth(1) else { return Ok(None) };
        let mut locked: LockedHead = from_json(self.checked(row.try_get(0))?)?;
        if !silent.is_empty() {
            let sql = "SELECT coalesce(json_agg(n), '[]')::text
                       FROM (SELECT * FROM hcc.nodes WHERE id = ANY ($1) FOR SHARE) n";
            let ids = Vec::from_iter(silent.iter().copied().map(Uuid::from));
            let outcome = sqlx::query_scalar::<_, String>(sql).bind(ids).fetch_one(&mut self.db).await;
            locked.pinned = from_json(&self.checked(outcome)?)?;
        }
        Ok(Some(locked))
    }

    async fn write(&mut self, project: ProjectId, part: &Part, announces: bool) -> Result<()> {
        let Part { commit, rows, sent, counters } = part;
        let mut query = sqlx::query(if counters.is_some() { WRITE_LAST_PART } else { put_rows!() })
            .bind(Uuid::from(project))
            .bind(commit.version)
            .bind(Vec::from_iter(rows.iter().map(|row| row.table.as_str())))
            .bind(Vec::from_iter(rows.iter().map(|row| row.key.as_slice())))
            .bind(Vec::from_iter(rows.iter().map(|row| row.value.as_deref())));
        if let Some(counters) = counters {
            query = query.bind(commit.commit_id).bind(counters.task).bind(counters.message).bind(counters.handoff);
            query = query.bind(counters.fence).bind(Uuid::from(self.host.node)).bind(sent.serial).bind(sent.token);
            query = query.bind(&self.host.node_name).bind(announces);
        }
        let outcome = query.execute(&mut self.db).await;
        self.checked(outcome).map(drop)
    }

    async fn announce(&mut self, project: ProjectId, version: i64) -> Result<()> {
        let query = sqlx::query("SELECT pg_notify('hcc', $1)").bind(format!("{project} {version}"));
        let outcome = query.execute(&mut self.db).await;
        self.checked(outcome).map(drop)
    }

    async fn commit(&mut self) -> Result<()> {
        self.run("COMMIT").await
    }

    async fn roll_back(&mut self) -> Result<()> {
        self.run("ROLLBACK").await
    }

    async fn mark_went_back(&mut self, project: ProjectId, resynced_us: i64) -> Result<()> {
        let sql = "UPDATE hcc.heads SET went_back = true WHERE project = $1 AND resynced_us <= $2
                   RETURNING pg_notify('hcc', $1 || ' ' || version + 1)";
        let outcome = sqlx::query(sql).bind(Uuid::from(project)).bind(resynced_us).execute(&mut self.db).await;
        self.checked(outcome).map(drop)
    }

    async fn prune(&mut self, project: ProjectId, age_ms: i64) -> Result<bool> {
        let outcome = sqlx::query_scalar(PRUNE).bind(Uuid::from(project)).bind(age_ms).fetch_one(&mut self.db).await;
        self.checked(outcome)
    }
}
