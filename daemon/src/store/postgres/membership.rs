//! The statements with which a host joins and leaves a cluster, and lets it go on after a loss.

use hcc_proto::Result;
use uuid::Uuid;

use crate::{
    domain::{
        cluster::Membership,
        ids::{NodeId, ProjectId},
    },
    store::{
        maintenance::schema::FORMAT,
        postgres::{Postgres, address::Address, check_cluster, open},
    },
};

/// The key of the advisory lock under which hosts join, one at a time. It is "hccd" in ASCII.
const JOINING: &str = "BEGIN; SELECT pg_advisory_xact_lock(1751343972)";

/// Adds this host to the cluster at `address`, and sets the cluster up if there is none. The host keeps `name` unless
/// another has it.
pub async fn join(
    address: Address,
    node: NodeId,
    name: &str,
    machine: Uuid,
    earlier: Option<&Membership>,
) -> Result<Postgres> {
    let (mut db, failed) = (open(&address).await?, |error| address.failed(error));
    let current = earlier.filter(|earlier| !earlier.has_left).map(|earlier| earlier.cluster);
    sqlx::raw_sql(JOINING).execute(&mut db).await.map_err(failed)?;
    let sql = "SELECT to_regnamespace('hcc') IS NOT NULL, to_regclass('hcc.cluster') IS NOT NULL";
    let (has_schema, has_tables): (bool, bool) = sqlx::query_as(sql).fetch_one(&mut db).await.map_err(failed)?;
    if !has_schema {
        sqlx::raw_sql("CREATE SCHEMA hcc").execute(&mut db).await.map_err(failed)?;
    }
    if !has_tables {
        sqlx::raw_sql(include_str!("schema.sql")).execute(&mut db).await.map_err(failed)?;
        let first = sqlx::query("INSERT INTO hcc.cluster VALUES ($1, $2)").bind(Uuid::new_v4()).bind(FORMAT);
        first.execute(&mut db).await.map_err(failed)?;
    }
    let found = sqlx::query_as("SELECT id, format FROM hcc.cluster").fetch_one(&mut db).await.map_err(failed)?;
    check_cluster(&address, current, found)?;
    // This names a missing privilege now, and not at the first write.
    let all_tables = "LOCK hcc.heads, hcc.queues, hcc.commits, hcc.members, hcc.rows IN ROW EXCLUSIVE MODE";
    sqlx::raw_sql(all_tables).execute(&mut db).await.map_err(failed)?;

    let sql = "INSERT INTO hcc.nodes
               SELECT $1, name, 'joined', hcc.now_us(), $3
               FROM generate_series(1, (SELECT count(*) + 1 FROM hcc.nodes)) n,
                    LATERAL (SELECT CASE n WHEN 1 THEN $2 ELSE $2 || '-' || n END AS name) free
               WHERE name NOT IN (SELECT name FROM hcc.nodes WHERE id <> $1) ORDER BY n LIMIT 1
               ON CONFLICT (id) DO UPDATE SET name = excluded.name, state = 'joined', beat_us = excluded.beat_us,
                                              machine = $3
               RETURNING name";
    let node_name = sqlx::query_scalar(sql)
        .bind(Uuid::from(node))
        .bind(name)
        .bind(machine)
        .fetch_one(&mut db)
        .await
        .map_err(failed)?;
    // What a host wrote after it left is its own, and must be merged in.
    if earlier.is_some_and(|earlier| earlier.has_left) {
        sqlx::query("DELETE FROM hcc.members WHERE node = $1")
            .bind(Uuid::from(node))
            .execute(&mut db)
            .await
            .map_err(failed)?;
    }
    sqlx::raw_sql("COMMIT").execute(&mut db).await.map_err(failed)?;
    Ok(Postgres { address, cluster: found.0, node, node_name, machine })
}

/// Tells the other hosts that this one is gone, so that they end its locks.
pub async fn leave(host: &Postgres) -> Result<()> {
    let query = sqlx::query("UPDATE hcc.nodes SET state = 'left' WHERE id = $1 AND machine = $2");
    let query = query.bind(Uuid::from(host.node)).bind(host.machine);
    query.execute(&mut host.open().await?).await.map(drop).map_err(|error| host.address.failed(error))
}

/// Marks another host as gone. Its next heartbeat would undo that.
pub async fn forget(host: &Postgres, other: NodeId) -> Result<()> {
    let query = sqlx::query("UPDATE hcc.nodes SET state = 'left' WHERE id = $1").bind(Uuid::from(other));
    query.execute(&mut host.open().await?).await.map(drop).map_err(|error| host.address.failed(error))
}

/// Lets writes go on in projects that have gone back.
pub async fn resync(host: &Postgres, projects: &[ProjectId]) -> Result<()> {
    let sql = "UPDATE hcc.heads SET went_back = false, resynced_us = greatest(hcc.now_us(), resynced_us + 1)
               WHERE project = ANY ($1) RETURNING pg_notify('hcc', project || ' ' || version + 1)";
    let query = sqlx::query(sql).bind(Vec::from_iter(projects.iter().copied().map(Uuid::from)));
    query.execute(&mut host.open().await?).await.map(drop).map_err(|error| host.address.failed(error))
}
