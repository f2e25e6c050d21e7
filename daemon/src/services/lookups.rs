//! Looks up paths on another thread, since a mount can hang. Waking that thread costs more than a lookup, so a
//! project's lookups that arrive together run as one group.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hcc_proto::{Code, Result};
use tokio::sync::oneshot;

use crate::{domain::ids::ProjectId, host::tree::Finder, services::off_thread};

type Lookup = Box<dyn FnOnce(&mut Finder) -> Handover + Send>;
type Handover = Box<dyn FnOnce() + Send>;

/// The lookups that wait for their group to run, by project.
#[derive(Clone, Default)]
pub struct Lookups(Arc<Mutex<HashMap<ProjectId, Vec<Lookup>>>>);

impl Lookups {
    /// Runs `look` on another thread, together with the project's other waiting lookups.
    pub async fn run<T: Send + 'static>(
        &self,
        project: ProjectId,
        look: impl FnOnce(&mut Finder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        let lookup: Lookup = Box::new(|finder| {
            let found = look(finder);
            Box::new(|| drop(reply.send(found)))
        });
        let start_group = || {
            tokio::spawn(self.clone().run_group(project));
            Vec::new()
        };
        self.waiting().entry(project).or_insert_with(start_group).push(lookup);
        outcome.await.map_err(|_| Code::Internal.because("a path was not looked up"))?
    }

    async fn run_group(self, project: ProjectId) {
        tokio::task::yield_now().await;
        let (group, mut finder) = (self.waiting().remove(&project).unwrap_or_default(), Finder::default());
        let found = off_thread(move || Ok(Vec::from_iter(group.into_iter().map(|lookup| lookup(&mut finder)))));
        found.await.into_iter().flatten().for_each(|hand_over| hand_over());
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<ProjectId, Vec<Lookup>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
