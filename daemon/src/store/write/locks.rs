//! Writes locks, the home's confirmations of them, and the withdrawals of requests.

use uuid::Uuid;

use crate::{
    domain::{
        ids::{PeerId, ProjectId, RequestId},
        locks::{Firm, GrantKey, Lock, resource::Resource},
    },
    store::{
        value::{json_text, node_of, row},
        writer::{Table, Writer},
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
const WITHDRAWALS: Table = Table { name: "withdrawals", key: "uuid", rest: "project, request" };

pub fn put(store: &mut Writer, project: ProjectId, lock: &Lock) {
    let Lock { grant: (request, ordinal), resource, terms, .. } = lock;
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
        terms.owner.name(),
        node_of(&terms.owner),
        terms.session_peer.as_ref().map(PeerId::name),
        terms.process.as_ref().map(json_text),
        terms.task.map(|task| task.uuid),
        terms.reason.as_ref(),
        terms.ttl_sec,
        lock.created_at,
        lock.renewed_at,
    ];
    store.put(&LOCKS, row);
}

pub fn delete(store: &mut Writer, grant: GrantKey) {
    store.delete(&LOCKS, row![grant.0, grant.1]);
    delete_confirmation(store, grant);
}

pub fn delete_all_of(store: &mut Writer, request: RequestId) {
    store.delete(&LOCKS, row![request]);
}

pub fn put_confirmation(store: &mut Writer, project: ProjectId, (request, ordinal): GrantKey, firm: Firm) {
    store.put(&CONFIRMATIONS, row![request, ordinal, project, firm.fence, firm.decided_by]);
}

pub fn delete_confirmation(store: &mut Writer, (request, ordinal): GrantKey) {
    if store.context().may_have_confirmations() {
        store.delete(&CONFIRMATIONS, row![request, ordinal]);
    }
}

/// Notes a release on a restored node, whose next sync may bring the lock back.
pub fn put_early_release(store: &mut Writer, project: ProjectId, peer: &PeerId, resource: &Resource, scope: &str) {
    store.put(&EARLY_RELEASES, row![project, peer.name(), &resource.key, scope]);
}

pub fn delete_early_releases(store: &mut Writer, project: ProjectId) {
    store.delete(&EARLY_RELEASES, row![project]);
}

pub fn put_withdrawal(store: &mut Writer, id: Uuid, project: ProjectId, request: RequestId) {
    store.put(&WITHDRAWALS, row![id, project, request]);
}

pub fn delete_withdrawal(store: &mut Writer, id: Uuid) {
    store.delete(&WITHDRAWALS, row![id]);
}
