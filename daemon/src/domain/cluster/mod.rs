//! The rules of a cluster, in which PostgreSQL orders each project's writes.
//!
//! A project's *head* is one row in that database. A host locks it to decide commands, and each commit raises its
//! version. What a host does by itself, such as handling a hook or an exit, is an *intent*: a local change that goes
//! out with the host's next commit.

pub mod link;
pub mod merge;
pub mod notices;
pub mod progress;

use std::collections::BTreeMap;

use hcc_proto::{Code, Failure};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::domain::{
    ids::{NodeId, ProjectId},
    time::WallTime,
};

/// The cluster that this node is in, or was last in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub cluster: Uuid,
    /// The role, host and database, with no password.
    pub address: String,
    pub has_left: bool,
    /// Tells this machine from another that has joined with a backup of its data.
    pub machine: Uuid,
    /// The names of all the cluster's projects. They are stored so that a new clone joins its project in an outage too.
    pub projects: BTreeMap<ProjectId, String>,
    /// The former partner that is expected to join too.
    pub former_partner: Option<NodeId>,
    /// When each project that was shared before, and is not now, stopped being so.
    pub apart_since: BTreeMap<ProjectId, WallTime>,
}

pub fn went_back() -> Failure {
    Code::ClusterWentBack.because(
        "the cluster's database has lost commits, as after a restore or a failover, so it takes no writes; \
         `hccctl cluster resync` goes on from it and lists what was lost",
    )
}

pub fn outcome_unknown(cause: &Failure) -> Failure {
    Code::OutcomeUnknown.because(format!(
        "this was sent to the cluster's database and may have been committed, so look before you repeat it ({cause})"
    ))
}
