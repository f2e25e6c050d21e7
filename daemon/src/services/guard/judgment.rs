//! Judges all the targets of one call against locks, claims and uncommitted work, and claims its files if it may run.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    domain::{
        changes::{FileState, Owner, Version},
        edits,
        edits::{
            Edit, EditRuling, Effect, GuardMode, Holders,
            activity::Agent,
            claims::{EditClaims, Editor},
            uncommitted,
            uncommitted::{Ruling, Stake, Viewpoint},
        },
        ids::{PeerId, ProjectId},
        locks::table::LockTable,
        peers::Evidence,
        secret::Digest,
        time::Now,
    },
    engine::{
        commands::hooks::HookReport,
        state::{State, project::Project},
    },
    record::{Activity, files::FileStates},
    render::guard::{Obstacle, work_notice},
    services::{guard::targets::Target, subagents},
};

/// A reason not to run a call.
pub struct Objection {
    pub ruling: Ruling,
    pub obstacle: Obstacle,
    /// The file that it is about, if any.
    pub target: Option<Target>,
    /// That file's version, if its uncommitted changes are the obstacle.
    pub version: Option<Version>,
}

/// The uncommitted files of the trees that a call concerns, by each tree's directory.
pub struct Uncommitted(pub Vec<(PathBuf, FileStates)>);

impl Uncommitted {
    pub fn state_of(&self, path: &Path) -> Option<&Arc<FileState>> {
        self.0.iter().rev().find_map(|(dir, files)| files.get(path.strip_prefix(dir).ok()?))
    }
}

/// Everything that a judgment goes by.
pub struct Judge<'a> {
    pub mode: GuardMode,
    pub state: &'a State,
    pub activity: &'a Activity,
    pub report: &'a HookReport,
    pub now: Now,
}

/// What the guard has found against a call.
#[derive(Default)]
pub struct Judgment {
    pub objections: Vec<Objection>,
    /// What the agent is told after the call.
    pub notices: Vec<String>,
}

impl Judgment {
    /// Identifies the files, contents and commits that the call would harm.
    pub fn stakes(&self) -> Digest {
        let stake = |objection: &Objection| match (&objection.obstacle, &objection.target) {
            (Obstacle::History { id, .. }, _) => Some(id.clone()),
            (_, target) => Some(format!("{:?} {:?}", target.as_ref()?.path, objection.version)),
        };
        Digest::of(String::from_iter(self.objections.iter().filter_map(stake)).as_bytes())
    }

    pub fn ruling(&self) -> Ruling {
        self.objections.iter().map(|objection| objection.ruling).max().unwrap_or(Ruling::Pass)
    }
}

impl Judge<'_> {
    pub fn editor_in(&self, project: &Project) -> Editor {
        Editor {
            peer: self.report.peer_in(self.state, project, self.now.wall),
            agent: self.report.agent(),
            process: self.report.process,
            has_joined: project.roster.of_session(&self.report.session).is_some(),
        }
    }

    pub fn viewpoint<'v>(&'v self, project: &'v Project, editor: &'v Editor) -> Viewpoint<'v> {
        let (agents, now) = (&self.activity.agents, self.now.wall);
        Viewpoint { agent: &editor.agent, peer: &editor.peer, roster: &project.roster, agents, now }
    }

    /// Judges the targets. `in_conflict` has the files with a merge conflict, which no lock protects.
    pub fn judge(
        &self,
        claims: &BTreeMap<ProjectId, EditClaims>,
        uncommitted: &Uncommitted,
        targets: &[Target],
        in_conflict: &HashSet<PathBuf>,
    ) -> Judgment {
        let (mut judgment, no_claims, no_locks) = (Judgment::default(), EditClaims::default(), LockTable::default());
        for targets in targets.chunk_by(|a, b| a.place.root == b.place.root) {
            // The project is found by its root, because it may have been merged into another since the hook came.
            let root = &targets[0].place.root;
            let Some(project) = self.state.project_at(root) else { continue };
            let (editor, claims) = (self.editor_in(project), claims.get(&project.id).unwrap_or(&no_claims));
            let siblings_locks =
                subagents::siblings_locks(self.activity, &project.roster, &editor.agent, &editor.peer, self.now.wall);
            let holders =
                Holders { locks: &project.locks, roster: &project.roster, root, siblings_locks: &siblings_locks };
            for target in targets.iter().filter(|target| !target.is_overridden) {
                let locks = if in_conflict.contains(&target.path) { &no_locks } else { holders.locks };
                let holders = Holders { locks, ..holders };
                let mut object = |ruling, obstacle| {
                    judgment.objections.push(Objection {
                        ruling,
                        obstacle,
                        target: Some(target.clone()),
                        version: None,
                    });
                };
                match edits::judge(self.mode, holders, claims, &editor, &target.edit, self.now) {
                    EditRuling::Free => {}
                    EditRuling::Locked(lock) => object(Ruling::Deny, Obstacle::Lock(lock.clone().into())),
                    EditRuling::Claimed(claim) => {
                        // An interrupted subagent sends no stop event, so it must not block its parent for good.
                        let is_parent = editor.has_same_peer_as(&claim.editor) && editor.agent.subagent.is_none();
                        let ruling =
                            if is_parent || claim.is_overdue(self.now) { Ruling::DenyOnce } else { Ruling::Deny };
                        object(ruling, Obstacle::Claim(claim.clone().into()));
                    }
                }
                if let Some(file) = uncommitted.state_of(&target.path).filter(|_| self.mode == GuardMode::Claims) {
                    self.judge_work(&self.viewpoint(project, &editor), target, file, &mut judgment);
                }
            }
        }
        judgment
    }

    fn judge_work(&self, viewpoint: &Viewpoint, target: &Target, file: &FileState, judgment: &mut Judgment) {
        let Some((stake, owner)) = viewpoint.highest_stake(file) else { return };
        let seen = self.activity.agents.get(viewpoint.agent).and_then(|agent: &Agent| agent.seen.get(&target.path));
        // A file that is gone has no text to read or to overwrite.
        let has_read = seen.copied() == file.current || file.current.is_none();
        match uncommitted::judge(target.effect, stake, has_read, target.is_named) {
            Ruling::Pass => {}
            Ruling::Tell => judgment.notices.push(work_notice(&target.edit.file.text, owner)),
            ruling => {
                let obstacle = Obstacle::Work(owner.clone(), stake);
                judgment.objections.push(Objection {
                    ruling,
                    obstacle,
                    target: Some(target.clone()),
                    version: file.current,
                });
            }
        }
    }

    /// Whether another agent has work, a lock or a claim in `project`, so that a doubt must stop a call.
    pub fn has_others_at_stake(
        &self,
        project: &Project,
        claims: Option<&EditClaims>,
        uncommitted: &Uncommitted,
    ) -> bool {
        let editor = self.editor_in(project);
        let viewpoint = self.viewpoint(project, &editor);
        let is_others = |owner: &Owner| viewpoint.stake(owner) >= Some(Stake::Idle);
        let mut files = uncommitted.0.iter().flat_map(|(_, files)| files.values());
        project.locks.all().any(|lock| !lock.terms.is_held_by(&editor.peer))
            || claims.is_some_and(|claims| claims.current(self.now).any(|claim| !editor.may_share(&claim.editor)))
            || (self.mode == GuardMode::Claims && files.any(|file| file.work.owners().any(is_others)))
    }

    /// Returns the first commit whose maker is another peer that is not gone.
    pub fn living_other<'m>(&self, project: &Project, makers: &'m [(String, PeerId)]) -> Option<&'m (String, PeerId)> {
        let editor = self.editor_in(project);
        let is_protected =
            |(_, maker): &&(String, PeerId)| *maker != editor.peer && !self.viewpoint(project, &editor).is_gone(maker);
        makers.iter().find(is_protected).filter(|_| self.mode == GuardMode::Claims)
    }

    /// Claims files, each given with its project's root. `is_open` says whether their call has yet to end, and
    /// `is_recorded` whether the engine has seen this hook.
    pub fn claim(
        &self,
        claims: &mut BTreeMap<ProjectId, EditClaims>,
        edits: &[(PathBuf, Edit)],
        is_open: bool,
        is_recorded: bool,
    ) {
        for edits in edits.chunk_by(|a, b| a.0 == b.0).filter(|_| self.mode == GuardMode::Claims) {
            let root = &edits[0].0;
            let Some(project) = self.state.project_at(root) else { continue };
            let (editor, claims) = (self.editor_in(project), claims.entry(project.id).or_default());
            // A dead agent that this hook does not revive gets no claims, since nothing would end them.
            if project.roster.evidence(&editor.peer) == Evidence::Dead && (is_recorded || self.report.is_late(project))
            {
                continue;
            }
            let holders = Holders { locks: &project.locks, roster: &project.roster, root, siblings_locks: &[] };
            for (_, edit) in edits {
                // After a call, its claim may have been ended by force and given to another.
                let ruling = edits::judge(self.mode, holders, claims, &editor, edit, self.now);
                if is_open || matches!(ruling, EditRuling::Free) {
                    claims.take(&editor, edit, is_open, self.now);
                } else {
                    claims.close(&editor.agent, &edit.file);
                }
            }
        }
    }
}

/// Whether a target can lose uncommitted changes.
pub fn is_discard(target: &Target) -> bool {
    target.effect == Effect::Discard && !target.is_overridden
}
