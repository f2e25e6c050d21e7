//! Guards a tool call: the files that it edits, and the uncommitted work that its git commands would destroy.

use std::path::{Path, PathBuf};

use hcc_proto::{
    Code, Result,
    pb::{
        Moment, {self},
    },
};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        edits,
        edits::{Edit, EditRuling, GuardMode},
        locks::{LockRequest, LockTerms},
        peers::{Evidence, identity::IdentityHints},
    },
    engine::{core::Core, hooks::Report, job::Work, turn::Turn, views::View},
    host::tree::ProjectLocation,
    render::{
        context,
        context::{AgentContext, LISTED},
    },
    store::edits::Editor,
};

#[derive(Clone)]
pub struct Target {
    pub place: ProjectLocation,
    pub edit: Edit,
}

impl Target {
    fn path(&self) -> PathBuf {
        self.edit.tree.join(&self.edit.file.text)
    }
}

#[derive(Clone)]
pub struct Loss {
    pub command: String,
    /// Not empty. Each is relative to its repository.
    pub files: Vec<(String, Editor)>,
}

impl Report {
    /// Claims the files, or returns why the tool may not run. After the tool it only renews the claims, since a
    /// permission prompt may have used them up.
    pub(super) fn guard(&self, core: &mut Core, context: &mut AgentContext) -> Result<Option<String>> {
        if let Some(Loss { command, files }) = &self.loss {
            let (file, editor) = &files[0];
            let me = self.name(core, editor.project);
            let payload = json!({"resource": file, "holder": editor.peer, "command": command});
            core.turn(editor.project)?.record_for(Some(&me), "guard.denied", None, payload);
            return Ok(self.loss_notice());
        }
        let before = self.moment == Moment::BeforeTool;
        let mut passed = Vec::new();
        for target in &self.edits {
            let mut turn = self.turn(core, &target.place)?;
            let me = turn.me();
            let ruling = turn.view().judge(&me, &target.edit);
            match (self.denial(&ruling, target), ruling) {
                (Some((holder, denial)), ruling) if before => {
                    let locked = matches!(ruling, EditRuling::Locked(_));
                    turn.deny_edit(&target.edit, holder, locked);
                    return Ok(Some(denial));
                }
                (Some(_), _) => continue,
                (None, EditRuling::Elsewhere(claim)) if before => drop(context.add(&context::elsewhere_notice(claim))),
                (None, _) => {}
            }
            if turn.view().evidence_of(&me) != Evidence::Dead {
                passed.push((target, Editor { project: target.place.project, peer: me, edited_ms: turn.now_ms() }));
            }
        }
        for (target, editor) in passed {
            if core.node.config.guard == GuardMode::Claims {
                core.live.project(editor.project).claims.take(&editor.peer, &target.edit, core.node.now);
            }
            let editors = core.live.last_edits.entry(target.path()).or_default();
            editors.retain(|other| (other.project, &other.peer) != (editor.project, &editor.peer));
            editors.push(editor);
            core.node.unsaved.add_edit(target.path(), core.node.now);
        }
        Ok(None)
    }

    /// The holder, and what the agent is told.
    fn denial(&self, ruling: &EditRuling, target: &Target) -> Option<(String, String)> {
        match ruling {
            EditRuling::Locked(lock) => {
                let notice = context::locked_notice(&target.edit, &target.path().to_string_lossy(), lock, &self.route);
                Some((lock.terms.owner.clone(), notice))
            }
            EditRuling::Claimed(claim) => Some((claim.peer.clone(), context::claimed_notice(claim, &self.route))),
            EditRuling::Free | EditRuling::Elsewhere(_) => None,
        }
    }

    fn loss_notice(&self) -> Option<String> {
        let Loss { command, files } = self.loss.as_ref()?;
        let first: Vec<_> =
            files.iter().take(LISTED).map(|(file, editor)| (file.clone(), editor.peer.clone())).collect();
        Some(context::discard_notice(command, &first, files.len(), &self.route))
    }
}

impl Turn<'_> {
    fn deny_edit(&mut self, edit: &Edit, holder: String, by_a_lock: bool) {
        let me = self.me();
        self.record_for(Some(&me), "guard.denied", None, json!({"resource": edit.file.text, "holder": holder}));
        if by_a_lock {
            let ask = LockRequest {
                request: Uuid::nil(),
                resources: vec![edit.file.clone()],
                terms: LockTerms::exclusive(me),
                lineage: Vec::new(),
                keeps_ttl: true,
            };
            self.note_interest(ask, holder);
        }
    }
}

impl Core {
    pub(super) fn forget_edits(&mut self, forgets: impl Fn(&Editor) -> bool) {
        self.live.last_edits.retain(|path, editors| {
            editors
                .extract_if(.., |editor| forgets(editor))
                .for_each(|editor| self.node.store.delete_last_edit(path, &editor));
            !editors.is_empty()
        });
    }
}

/// The guard alone, from memory, for when the store takes no writes.
pub struct GuardOnly(pub Report);

impl Work for GuardOnly {
    type Reply = Option<String>;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<Option<String>> {
        let Self(report) = self;
        Ok(report.loss_notice().or_else(|| {
            report.edits.iter().find_map(|target| {
                let name = report.name(core, target.place.project);
                let turn = core.turn(target.place.project).ok()?;
                report.denial(&turn.view().judge(&name, &target.edit), target).map(|(_, denial)| denial)
            })
        }))
    }
}

/// The files below `top` that another peer, one that is not dead, has edited. Each is relative to `top`.
pub struct OthersEdits {
    pub report: Report,
    pub top: PathBuf,
}

impl Work for OthersEdits {
    type Reply = Vec<(String, Editor)>;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<Self::Reply> {
        let below = core.live.last_edits.range(self.top.clone()..);
        let below = below.map_while(|(path, editors)| Some((path.strip_prefix(&self.top).ok()?, editors)));
        let below = below.flat_map(|(path, editors)| editors.iter().map(move |editor| (path, editor)));
        let mut own_names = std::collections::HashMap::new();
        let is_anothers = |(_, editor): &(&Path, &Editor)| {
            let peer = core.live.projects.get(&editor.project).and_then(|project| project.roster.get(&editor.peer));
            core.node.config.guard != GuardMode::Off
                && peer.is_some_and(|peer| peer.evidence() != Evidence::Dead)
                && *own_names.entry(editor.project).or_insert_with(|| self.report.name(core, editor.project))
                    != editor.peer
        };
        Ok(below.filter(is_anothers).map(|(path, editor)| (path.display().to_string(), editor.clone())).collect())
    }
}

/// For a commit. Only locks count: a claim is about editing at the same time.
pub struct CheckFiles {
    pub hints: IdentityHints,
    pub targets: Vec<Target>,
}

impl Work for CheckFiles {
    type Reply = pb::Done;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<pb::Done> {
        let mut held = Vec::new();
        for Target { place, edit } in &self.targets {
            let turn = core.turn(place.project)?;
            let (view, project) = (turn.view(), &*turn.project);
            if let EditRuling::Locked(lock) =
                edits::judge(GuardMode::Locks, &project.locks, &project.claims, &view.who(&self.hints), edit, view.now)
            {
                held.push((edit.file.text.clone(), lock.terms.owner.clone()));
            }
        }
        let Some((resource, owner)) = held.first().cloned() else { return Ok(pb::Done {}) };
        let listed: Vec<_> =
            held.iter().take(LISTED).map(|(file, owner)| format!("{file} is locked by {owner}")).collect();
        let more = if held.len() > LISTED { format!(", and {} more", held.len() - LISTED) } else { String::new() };
        Err(Code::LockHeld.because(listed.join(", ") + &more).with("resource", resource).with("owner", owner))
    }
}

impl<'a> View<'a> {
    fn judge(&self, editor: &str, edit: &Edit) -> EditRuling<'a> {
        edits::judge(self.guard, &self.project.locks, &self.project.claims, editor, edit, self.now)
    }
}
