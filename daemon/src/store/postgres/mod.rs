//! A cluster's database on PostgreSQL.

pub mod address;
mod connection;
pub mod membership;

use futures_util::{StreamExt, stream::BoxStream};
use hcc_proto::{Code, Result};
use sqlx::{
    ConnectOptions, PgConnection,
    postgres::{PgListener, PgPoolOptions},
};
use uuid::Uuid;

use crate::{
    domain::ids::{NodeId, ProjectId},
    store::{
        cluster::database::{Connection, Database},
        maintenance::schema::FORMAT,
        postgres::{address::Address, connection::HostConnection},
    },
};

/// A frozen or vanished host loses the head after 3 s, which is less than the others wait for it. A commit is never
/// timed out by the server, and is answered only once it is as safe as the server's standbys can make it.
const SESSION_SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '3s'; SET tcp_user_timeout = '3s'; SET lock_timeout = '5s';
    SET statement_timeout = 0; SET default_transaction_isolation = 'read committed';
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply'";

/// One host's access to the database.
#[derive(Clone)]
pub struct Postgres {
    pub address: Address,
    pub cluster: Uuid,
    pub node: NodeId,
    pub node_name: String,
    pub machine: Uuid,
}

async fn open(address: &Address) -> Result<PgConnection> {
    let mut db = address.options.connect().await.map_err(|error| address.failed(error))?;
    sqlx::raw_sql(SESSION_SETTINGS).execute(&mut db).await.map_err(|error| address.failed(error))?;
    Ok(db)
}

/// Fails unless the database holds this cluster, in this program's format.
fn check_cluster(address: &Address, expected: Option<Uuid>, (id, format): (Uuid, i64)) -> Result<()> {
    let why = if expected.is_some_and(|expected| expected != id) {
        "does not hold the cluster that this host is in; to join another, run `hccctl cluster leave` first".into()
    } else if format != FORMAT {
        format!("has format {format}, and this host has format {FORMAT}; run the same version of hcc on every host")
    } else {
        return Ok(());
    };
    Err(Code::ClusterRefused.because(format!("the database {} {why}", address.shown)))
}

impl Postgres {
    /// Opens a connection, and checks the cluster's id and format.
    async fn open(&self) -> Result<PgConnection> {
        let mut db = open(&self.address).await?;
        let found = sqlx::query_as("SELECT id, format FROM hcc.cluster").fetch_one(&mut db).await;
        check_cluster(&self.address, Some(self.cluster), found.map_err(|error| self.address.failed(error))?)?;
        Ok(db)
    }
}

#[tonic::async_trait]
impl Database for Postgres {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(HostConnection::open(self).await?))
    }

    async fn listen(&self) -> Result<BoxStream<'static, (ProjectId, i64)>> {
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let pool = pool.connect_lazy_with(self.address.options.clone());
        let mut listener = PgListener::connect_with(&pool).await.map_err(|error| self.address.failed(error))?;
        listener.eager_reconnect(false);
        listener.listen("hcc").await.map_err(|error| self.address.failed(error))?;
        let payloads = futures_util::stream::unfold(listener, |mut listener| async {
            let payload = listener.try_recv().await.ok()??.payload().to_owned();
            Some((payload, listener))
        });
        // Any role may notify, so a payload is only a hint.
        let parse = |payload: String| async move {
            let (project, version) = payload.split_once(' ')?;
            Some((project.parse::<Uuid>().ok()?.into(), version.parse().ok()?))
        };
        Ok(payloads.filter_map(parse).boxed())
    }
}
