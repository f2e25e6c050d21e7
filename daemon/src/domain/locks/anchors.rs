//! Indexes resources by path, to find the few that can overlap a given one.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::domain::locks::resource::Resource;

/// Maps each [`Resource::anchor`] to the ids of the resources that have it. The caller chooses the ids.
#[derive(Clone, Debug, Default)]
pub struct Anchors(OrdMap<Arc<str>, OrdSet<i64>>);

impl Anchors {
    pub fn insert(&mut self, resource: &Resource, id: i64) {
        self.0.entry(resource.anchor().into()).or_default().insert(id);
    }

    pub fn remove(&mut self, resource: &Resource, id: i64) {
        if self.0.get_mut(resource.anchor()).is_some_and(|ids| ids.remove(&id).is_some() && ids.is_empty()) {
            self.0.remove(resource.anchor());
        }
    }

    /// Returns the ids of the resources that have the same anchor as `resource`.
    pub fn at(&self, resource: &Resource) -> impl Iterator<Item = i64> + use<'_> {
        self.0.get(resource.anchor()).into_iter().flatten().copied()
    }

    /// Returns the ids of the resources whose anchor is above, equal to or below that of `resource`. Only those can
    /// overlap it.
    pub fn near<'s, 'r>(&'s self, resource: &'r Resource) -> impl Iterator<Item = i64> + use<'s, 'r> {
        let anchor = resource.anchor();
        let inside: Arc<str> = if anchor.is_empty() { String::new() } else { format!("{anchor}/") }.into();
        let below = self.0.range::<_, Arc<str>>(inside.clone()..).take_while(move |(key, _)| key.starts_with(&*inside));
        let ends = anchor.match_indices('/').map(|(slash, _)| slash).filter(|slash| *slash > 0);
        let above = [0].into_iter().chain(ends).chain([anchor.len()]).filter(|_| !anchor.is_empty());
        above.filter_map(|end| self.0.get(&anchor[..end])).chain(below.map(|(_, ids)| ids)).flatten().copied()
    }
}
