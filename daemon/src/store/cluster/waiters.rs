//! Stores the requests that wait for locks, so that every host sees one queue.

use std::sync::Arc;

use crate::{
    domain::{
        ids::{ProjectId, RequestId},
        locks::LockRequest,
        nodes::Nodes,
        time::WallTime,
    },
    store::{
        query::Query,
        value::{Param, json_text, row},
        writer::{Table, Writer},
    },
};

const WAITERS: Table = Table { name: "lock_waiters", key: "request", rest: "project, node, place, since_ms, wanted" };

pub struct StoredWaiter {
    pub request: LockRequest,
    pub place: i64,
    pub since: WallTime,
}

/// Stores a request of this host.
pub fn put(store: &mut Writer, project: ProjectId, request: &LockRequest, place: i64, since: WallTime) {
    store.put(&WAITERS, row![request.id, project, Param::OwnNode, place, since, json_text(request)]);
}

pub fn delete(store: &mut Writer, request: RequestId) {
    store.delete(&WAITERS, row![request]);
}

/// Selects a project's queue in its order.
pub fn all(project: ProjectId, nodes: Arc<Nodes>) -> Query<StoredWaiter> {
    Query::new("SELECT * FROM lock_waiters WHERE project = ? ORDER BY place, request", row![project], move |row| {
        let (mut request, node): (LockRequest, _) = (row.json("wanted")?, row.get("node")?);
        request.terms.owner = nodes.peer(request.terms.owner.name(), node);
        request.terms.session_peer = request.terms.session_peer.map(|peer| nodes.peer(peer.name(), node));
        Ok(StoredWaiter { request, place: row.get("place")?, since: row.get("since_ms")? })
    })
}
