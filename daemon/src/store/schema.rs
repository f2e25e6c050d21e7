//! Brings a database to the current format, and checks it.

use anyhow::ensure;
use hcc_proto::pb;
use sqlx::{AssertSqlSafe, Connection};

use super::{Db, failed};

/// Format N is the result of the first N.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/001_initial.sql")];
/// "hccd"
const APPLICATION_ID: i64 = 0x6863_6364;

pub async fn migrate(db: &mut Db) -> anyhow::Result<()> {
    let (application, format, objects): (i64, i64, i64) = sqlx::query_as(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
    )
    .fetch_one(&mut *db)
    .await?;
    ensure!(application == APPLICATION_ID || objects == 0, "it is another program's database");
    let known = MIGRATIONS.len() as i64;
    ensure!(format <= known, "it has format {format}, and this hccd knows formats up to {known}; upgrade hcc");

    for (script, reached) in MIGRATIONS.into_iter().zip(1..).filter(|(_, reached)| *reached > format) {
        let mut transaction = db.begin().await?;
        let stamp = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {reached}");
        sqlx::raw_sql(script).execute(&mut *transaction).await?;
        sqlx::raw_sql(AssertSqlSafe(stamp)).execute(&mut *transaction).await?;
        transaction.commit().await?;
    }
    Ok(())
}

/// All but the files' sizes.
pub async fn check(db: &mut Db) -> hcc_proto::Result<pb::DatabaseHealth> {
    let sql =
        "SELECT (SELECT group_concat(integrity_check, '; ') FROM (SELECT * FROM pragma_integrity_check LIMIT 10)),
               user_version, journal_mode
               FROM pragma_user_version, pragma_journal_mode";
    let (integrity_check, schema_version, journal_mode) = sqlx::query_as(sql).fetch_one(db).await.map_err(failed)?;
    Ok(pb::DatabaseHealth { integrity_check, schema_version, journal_mode, ..pb::DatabaseHealth::default() })
}
