//! Holds a project's locks, with indexes to find the ones that block a request.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::domain::{
    ids::{PeerId, RequestId},
    locks::{GrantKey, Lock, LockRequest, anchors::Anchors, resource::Resource},
};

/// A project's locks, indexed by grant, resource and owner. Each lock has a position, which gives the order in which
/// they were added. Cloning is cheap, because clones share memory.
#[derive(Clone, Debug, Default)]
pub struct LockTable {
    by_position: OrdMap<i64, Arc<Lock>>,
    by_grant: OrdMap<GrantKey, i64>,
    by_anchor: Anchors,
    by_owner: OrdMap<PeerId, OrdSet<i64>>,
    last_position: i64,
    revision: u64,
}

impl LockTable {
    /// Adds the lock, or replaces the one with the same grant key.
    pub fn put(&mut self, lock: Lock) {
        let position = self.by_grant.get(&lock.grant).copied().unwrap_or(self.last_position + 1);
        self.last_position = self.last_position.max(position);
        self.remove(lock.grant);
        self.by_grant.insert(lock.grant, position);
        self.by_anchor.insert(&lock.resource, position);
        self.by_owner.entry(lock.terms.owner.clone()).or_default().insert(position);
        self.by_position.insert(position, Arc::new(lock));
        self.revision += 1;
    }

    pub fn remove(&mut self, grant: GrantKey) -> Option<Arc<Lock>> {
        let position = *self.by_grant.get(&grant)?;
        self.by_grant.remove(&grant);
        let lock = self.by_position.remove(&position)?;
        self.by_anchor.remove(&lock.resource, position);
        if let Some(positions) = self.by_owner.get_mut(&lock.terms.owner) {
            positions.remove(&position);
            if positions.is_empty() {
                self.by_owner.remove(&lock.terms.owner);
            }
        }
        self.revision += 1;
        Some(lock)
    }

    /// Returns a number that changes whenever the table does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    fn at(&self, position: i64) -> &Lock {
        &self.by_position[&position]
    }

    pub fn get(&self, grant: GrantKey) -> Option<&Lock> {
        self.by_grant.get(&grant).map(|position| self.at(*position))
    }

    pub fn count(&self) -> usize {
        self.by_position.len()
    }

    /// Returns all locks, oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Lock> {
        self.by_position.values().map(Arc::as_ref)
    }

    /// Returns the locks after `position`, each with its own position.
    pub fn after(&self, position: i64) -> impl Iterator<Item = (i64, &Lock)> {
        self.by_position.range(position.saturating_add(1)..).map(|(position, lock)| (*position, lock.as_ref()))
    }

    pub fn of_request(&self, request: RequestId) -> impl DoubleEndedIterator<Item = &Lock> {
        self.by_grant.range((request, 0)..=(request, i64::MAX)).map(|(_, position)| self.at(*position))
    }

    pub fn count_of(&self, owner: &PeerId) -> usize {
        self.by_owner.get(owner).map_or(0, OrdSet::len)
    }

    pub fn of_owner(&self, owner: &PeerId) -> impl DoubleEndedIterator<Item = &Lock> + use<'_> {
        self.by_owner.get(owner).into_iter().flatten().map(|position| self.at(*position))
    }

    pub fn overlapping<'t, 'r>(&'t self, resource: &'r Resource) -> impl Iterator<Item = &'t Lock> + use<'t, 'r> {
        self.by_anchor.near(resource).map(|position| self.at(position)).filter(|lock| lock.resource.overlaps(resource))
    }

    /// Returns the locks on exactly this resource and scope.
    pub fn exactly<'t, 'r>(
        &'t self,
        resource: &'r Resource,
        scope: &'r str,
    ) -> impl Iterator<Item = &'t Lock> + use<'t, 'r> {
        self.by_anchor
            .at(resource)
            .map(|position| self.at(position))
            .filter(move |lock| lock.resource.key == resource.key && lock.terms.scope == scope)
    }

    /// Returns each lock that blocks `request`, with the resource that it blocks.
    pub fn blockers<'a>(&'a self, request: &'a LockRequest) -> impl Iterator<Item = (&'a Resource, &'a Lock)> {
        request.resources.iter().flat_map(move |wanted| {
            self.overlapping(wanted).filter(|lock| request.excluded_by(&lock.terms)).map(move |lock| (wanted, lock))
        })
    }

    /// Returns what the requester already holds on exactly this resource and scope, shared or not.
    pub fn held_for<'t, 'r>(
        &'t self,
        request: &'r LockRequest,
        wanted: &'r Resource,
    ) -> impl Iterator<Item = &'t Lock> + use<'t, 'r> {
        self.exactly(wanted, &request.terms.scope)
            .filter(|lock| lock.terms.owner == request.terms.owner && lock.terms.process == request.terms.process)
    }

    /// Returns the held lock that granting `wanted` would renew, or would convert between shared and exclusive.
    pub fn renewed_by(&self, request: &LockRequest, wanted: &Resource) -> Option<&Lock> {
        self.held_for(request, wanted).max_by_key(|lock| lock.terms.shared == request.terms.shared)
    }
}

impl FromIterator<Lock> for LockTable {
    fn from_iter<Locks: IntoIterator<Item = Lock>>(locks: Locks) -> Self {
        let mut table = Self::default();
        for lock in locks {
            table.put(lock);
        }
        table
    }
}
