//! What a host asks of a cluster's database. PostgreSQL implements it, and so does the simulation.

use futures_util::stream::BoxStream;
use hcc_proto::Result;
use serde::Deserialize;
use uuid::Uuid;

use crate::domain::{
    cluster::progress::{Commit, Head, Position},
    hosts::HostRow,
    ids::{NodeId, ProjectId},
    numbers::Counters,
};

/// The last write of one row. Its key and value are encoded columns, and a delete mark has no value.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedRow {
    pub table: String,
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

/// Names the last of a host's intents that a commit carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct IntentMark {
    pub serial: i64,
    pub token: i64,
}

/// A host that has merged its rows into a project.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Member {
    pub node: NodeId,
    #[serde(flatten)]
    pub sent: IntentMark,
}

pub struct PageRequest {
    pub project: ProjectId,
    pub after: Position,
    /// The version whose commit id to return.
    pub seen: i64,
    pub rows: usize,
    /// The page ends with the row that passes this size.
    pub bytes: usize,
}

/// Some rows of a project, and the state of the database as they were read.
#[derive(Clone, Debug, Deserialize)]
pub struct Page {
    pub head: Head,
    pub id_at_seen: Option<Uuid>,
    pub members: Vec<Member>,
    pub hosts: Vec<HostRow>,
    pub now_us: i64,
    #[serde(skip)]
    pub rows: Vec<SharedRow>,
    /// The position of the last row, if more may follow.
    #[serde(skip)]
    pub next: Option<Position>,
}

/// What a heartbeat reads.
#[derive(Clone, Debug, Deserialize)]
pub struct Overview {
    pub hosts: Vec<HostRow>,
    pub heads: Vec<Head>,
    pub now_us: i64,
}

/// A head that this host has locked.
#[derive(Clone, Debug, Deserialize)]
pub struct LockedHead {
    pub head: Head,
    pub now_us: i64,
    /// The rows of silent hosts, which cannot change until this host lets go of the head.
    #[serde(skip)]
    pub pinned: Vec<HostRow>,
}

/// Some rows for the next commit. A large commit has several parts.
#[derive(Clone, Debug)]
pub struct Part {
    pub commit: Commit,
    pub rows: Vec<SharedRow>,
    pub sent: IntentMark,
    /// The project's counters after the commit. Only the last part has them.
    pub counters: Option<Counters>,
}

#[tonic::async_trait]
pub trait Database: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Connection>>;

    /// Returns the project and version of each later commit. The stream ends when its connection does.
    async fn listen(&self) -> Result<BoxStream<'static, (ProjectId, i64)>>;
}

/// One connection of this host. Dropping it lets go of the head.
#[tonic::async_trait]
pub trait Connection: Send {
    /// Commits a heartbeat, and reads the overview after that.
    async fn beat(&mut self) -> Result<Overview>;

    /// Reads a page in one snapshot. Returns `None` if the project has no head.
    async fn fetch(&mut self, request: &PageRequest) -> Result<Option<Page>>;

    /// Adds a head and the rows of `hosts`, where they are missing.
    async fn add_project(&mut self, project: ProjectId, name: &str, hosts: &[HostRow]) -> Result<()>;

    /// Begins a transaction, and locks the head and the rows of the `silent` hosts.
    async fn lock(&mut self, project: ProjectId, silent: &[NodeId]) -> Result<Option<LockedHead>>;

    /// With `announces`, the commit of a last part notifies all hosts.
    async fn write(&mut self, project: ProjectId, part: &Part, announces: bool) -> Result<()>;

    /// Notifies all hosts of an earlier commit.
    async fn announce(&mut self, project: ProjectId, version: i64) -> Result<()>;

    /// After a failure, the outcome is unknown.
    async fn commit(&mut self) -> Result<()>;

    async fn roll_back(&mut self) -> Result<()>;

    /// Stops every host's writes, unless there has been a resync since `resynced_us`.
    async fn mark_went_back(&mut self, project: ProjectId, resynced_us: i64) -> Result<()>;

    /// Drops some of the delete marks and commit ids that are older than `age_ms`. Returns whether it dropped any.
    async fn prune(&mut self, project: ProjectId, age_ms: i64) -> Result<bool>;
}
