//! Defines what the engine keeps in memory, so that most decisions need no disk access.
//!
//! A [`State`] is a value that is cheap to clone, because clones share memory. A transaction changes a clone. If the
//! commit succeeds, that clone becomes the published state, and otherwise it is dropped. Only a transaction holds a
//! `&mut State`.

pub mod describe;
pub mod load;
pub mod project;
pub mod shared;
pub mod signals;
pub mod status;
pub mod timers;
pub mod view;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hcc_proto::{Code, Failure, Result};
use imbl::OrdMap;
use uuid::Uuid;

use crate::{
    domain::{
        authority::{Authority, InCluster, LinkStatus},
        clock::{ClockMark, ClockWatch},
        cluster,
        hosts::Hosts,
        ids::{PeerId, ProjectId},
        peers::Contact,
        restore::Restore,
        time::{Now, WallTime},
    },
    engine::state::{
        project::Project,
        status::NodeStatus,
        timers::{SAVE_ACTIVITY_WITHIN_MS, Timer, Timers},
    },
    host::tree::Roots,
};

/// The in-memory state of this node and all its projects.
#[derive(Clone)]
pub struct State {
    /// The projects by id. This always includes [`ProjectId::NONE`].
    pub projects: OrdMap<ProjectId, Arc<Project>>,
    pub roots: Arc<Roots>,
    pub roots_seen_at: OrdMap<PathBuf, WallTime>,
    pub status: Arc<NodeStatus>,
    pub link: LinkStatus,
    pub hosts: Arc<Hosts>,
    /// The project whose head this node holds in the open transaction, and the database's time in microseconds.
    pub held_head: Option<(ProjectId, i64)>,
    pub restore: Restore,
    pub clock: ClockWatch,
    /// The clock mark that was last written to disk.
    pub stored_clock: ClockMark,
    pub timers: Timers,
    /// The position from which the pruning of tombstones continues.
    pub prune_cursor: i64,
}

impl State {
    pub fn project(&self, id: ProjectId) -> Result<&Project> {
        let found = self.projects.get(&id).map(Arc::as_ref);
        found.ok_or_else(|| Code::NotFound.because(format!("there is no project {id}")))
    }

    /// Returns a project for changing, and adds it first if it is new.
    pub fn project_mut(&mut self, id: ProjectId) -> &mut Project {
        Arc::make_mut(self.projects.entry(id).or_insert_with(|| Arc::new(Project { id, ..Project::default() })))
    }

    /// Returns every project but [`ProjectId::NONE`].
    pub fn real_projects(&self) -> impl Iterator<Item = &Project> {
        self.projects.values().map(Arc::as_ref).filter(|project| project.id != ProjectId::NONE)
    }

    /// Returns the project `only`, or all real ones if that is `None`.
    pub fn one_or_all_projects(&self, only: Option<ProjectId>) -> impl Iterator<Item = &Project> {
        self.real_projects().filter(move |project| only.is_none_or(|only| only == project.id))
    }

    /// Finds a project by its id or its name.
    pub fn project_named(&self, wanted: &str) -> Result<ProjectId> {
        let wanted_id = wanted.parse::<Uuid>().ok().map(ProjectId::from);
        let named = self.real_projects().filter(|project| project.name == wanted || Some(project.id) == wanted_id);
        match named.map(|project| project.id).collect::<Vec<_>>()[..] {
            [id] => Ok(id),
            [] => Err(Code::NotFound.because(format!("there is no project {wanted:?}; see `hccctl project list`"))),
            _ => Err(Code::BadArgs
                .because(format!("several projects are named {wanted:?}; use an id from `hccctl project list`"))),
        }
    }

    /// Returns the project that `root` is registered for.
    pub fn project_at(&self, root: &Path) -> Option<&Project> {
        self.project(*self.roots.get(root)?).ok()
    }

    pub fn roots_of(&self, project: ProjectId) -> impl Iterator<Item = &PathBuf> {
        self.roots.iter().filter(move |(_, id)| **id == project).map(|(path, _)| path)
    }

    pub fn is_shared(&self, project: ProjectId) -> bool {
        self.status.shared.contains_key(&project)
    }

    pub fn shared_projects(&self) -> Vec<ProjectId> {
        self.status.shared.keys().copied().collect()
    }

    /// Returns the projects that are shared with a partner or a cluster.
    pub fn replicated_projects(&self) -> Vec<ProjectId> {
        self.status.shared.keys().chain(&*self.status.clustered).copied().collect()
    }

    /// Says who may grant in `project`. For the node as a whole, ask about [`ProjectId::NONE`].
    pub fn authority(&self, project: ProjectId) -> Authority<'_> {
        let cluster = self.is_clustered(project).then(|| InCluster {
            hosts: &self.hosts,
            head_time_us: self.held_head.filter(|(held, _)| *held == project).map(|(_, time)| time),
            is_partial: self.projects.get(&project).is_some_and(|it| it.transient.link.cursor.is_some()),
        });
        Authority::new(&self.status.nodes, &self.status.pairing, self.link, self.restore, self.is_shared(project))
            .in_cluster(cluster)
    }

    pub fn is_clustered(&self, project: ProjectId) -> bool {
        self.status.clustered.contains(&project)
    }

    /// Returns why a project in the cluster takes no commands now, if it does not.
    pub fn cluster_refusal(&self, project: &Project) -> Option<Failure> {
        self.hosts.failure.clone().or_else(|| project.transient.link.went_back.then(cluster::went_back))
    }

    /// Marks the link as down and the partner's peers as cut off. Every way of losing the link comes through here.
    ///
    /// It changes only memory, because a failed write is one of those ways. `commands::link::store_loss` writes the
    /// rows later, before anything else is written.
    pub fn lose_sync(&mut self) {
        if !self.link.is_synced() {
            return;
        }
        let since = self.link.heard_at();
        self.link = LinkStatus::down_since(since);
        self.timers.review_leases_by(WallTime::EPOCH);
        for id in self.shared_projects() {
            let roster = &mut self.project_mut(id).roster;
            for peer in roster.clone().all().filter(|peer| !peer.id.is_local()) {
                roster.put(peer.clone().with_contact(Contact::Cut { since }));
            }
        }
    }

    /// Whether the link is lost although the disk says that it is up, as after a failed write or a crash.
    pub fn has_unstored_link_loss(&self) -> bool {
        !self.link.is_synced() && self.status.pairing.partner.as_ref().is_some_and(|partner| partner.cut_at.is_none())
    }

    /// Renews a peer's leases in memory. [`Timer::SaveActivity`] stores the renewal later.
    pub fn renew_leases(&mut self, project: ProjectId, peer: &PeerId, last_seen_at: WallTime, now: Now) {
        let Some(project) = self.projects.get_mut(&project).map(Arc::make_mut) else { return };
        project.roster.set_times(peer, last_seen_at, now.wall);
        if !project.unsaved_peers.contains(peer) {
            project.unsaved_peers.insert(peer.clone());
        }
        self.timers.set_unless_set(Timer::SaveActivity, now.uptime + SAVE_ACTIVITY_WITHIN_MS);
    }
}
