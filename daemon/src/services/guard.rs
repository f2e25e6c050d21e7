//! Decides whether an agent's tool may run. There are three checks: edits ([`claim_files`]), git commands that discard
//! work ([`deny_loss`]) and commits ([`check_commit`]).
//!
//! The guard judges from the last committed state, so it answers even while the engine is busy or cannot write. It
//! waits for the engine only where that could change the answer, and only for a moment.

use std::{collections::HashMap, path::Path, time::Duration};

use hcc_proto::{Code, Result, pb};
use tokio::time::{Instant, timeout_at};

use crate::{
    domain::{
        edits,
        edits::{Edit, EditRuling, GuardMode, Holders, claims::Editor, history::LastEdit},
        ids::PeerId,
        peers::{Evidence, identity, identity::IdentityHints},
        time::Now,
    },
    engine::{
        commands::{
            denials::{Denied, RecordDenial},
            hooks::{EditTarget, HookReport},
        },
        handle::EngineHandle,
        state::{State, project::Project},
    },
    render::{
        context,
        context::{AgentContext, LISTED},
    },
};

/// How long the guard waits for the engine, in all. A hook gives up after 850 ms.
const ENGINE_TIMEOUT: Duration = Duration::from_millis(300);

/// Why a tool may not run.
struct Denial {
    notice: String,
    record: RecordDenial,
}

/// Another peer's uncommitted work that a git command would destroy.
pub struct Loss {
    pub command: String,
    /// The affected files, of which there is at least one. Each path is relative to its repository.
    pub files: Vec<(String, LastEdit)>,
}

/// Decides whether a tool may run, and claims its files if so.
pub async fn before_tool(engine: &EngineHandle, report: HookReport, loss: Option<Loss>) -> pb::Verdict {
    // In the usual case the agent is known and its files are free, and nothing waits.
    if loss.is_none()
        && is_known_and_live(&engine.snapshot(), &report)
        && let Ok(verdict) = claim_files(engine, &report, true)
    {
        drop(engine.submit(report));
        return verdict;
    }
    // The engine registers a new session, and ends the locks of a holder that has just exited.
    let deadline = deadline_for(engine, &report);
    let is_recorded = matches!(timeout_at(deadline, engine.submit(report.clone())).await, Ok(Ok(_)));
    let denial = match loss {
        Some(loss) => deny_loss(engine, &report, loss),
        None => match claim_files(engine, &report, is_recorded) {
            Ok(verdict) => return verdict,
            Err(denial) => *denial,
        },
    };
    // The denial stands whether it is stored or not.
    let _ = timeout_at(deadline, engine.submit(denial.record)).await;
    pb::Verdict { denial: Some(denial.notice), ..pb::Verdict::default() }
}

/// Renews the claims on a tool's files after it has run, since they may have expired during a permission prompt.
pub fn after_tool(engine: &EngineHandle, report: &HookReport) {
    let (mut published, now) = (engine.shared().published(), engine.now());
    let state = published.state.clone();
    for (project, holders, editor, edit) in edits_of(&state, report, now) {
        let mode = engine.shared().guard_mode;
        let claims = published.claims.entry(project.id).or_default();
        let ruling = edits::judge(mode, holders, claims, &editor, edit, now);
        if matches!(ruling, EditRuling::Free | EditRuling::Elsewhere(_)) && !is_gone(project, report, &editor, false) {
            published.note_edit(mode, project.id, &editor, edit, now);
        }
    }
}

/// Judges and claims under one mutex, so that of two agents only one gets a file. It claims all files or none.
fn claim_files(engine: &EngineHandle, report: &HookReport, is_recorded: bool) -> Result<pb::Verdict, Box<Denial>> {
    let (mut published, now, mode) = (engine.shared().published(), engine.now(), engine.shared().guard_mode);
    let (state, mut context) = (published.state.clone(), AgentContext::default());
    let edits: Vec<_> = edits_of(&state, report, now).collect();
    for (project, holders, editor, edit) in &edits {
        let deny = |notice, holder: &PeerId, subject| {
            let record =
                RecordDenial { project: project.id, peer: editor.peer.clone(), holder: holder.clone(), subject };
            Err(Box::new(Denial { notice, record }))
        };
        let claims = published.claims.entry(project.id).or_default();
        match edits::judge(mode, *holders, claims, editor, edit, now) {
            EditRuling::Free => {}
            EditRuling::Elsewhere(claim) => drop(context.add(&context::elsewhere_notice(claim))),
            EditRuling::Locked(lock) => {
                let notice = context::locked_notice(edit, &edit.path().to_string_lossy(), lock, &report.route);
                return deny(notice, &lock.terms.owner, Denied::LockedFile(edit.file.clone()));
            }
            EditRuling::Claimed(claim) => {
                let notice = context::claimed_notice(claim, &report.route);
                return deny(notice, &claim.editor.peer, Denied::ClaimedFile(edit.file.clone()));
            }
        }
    }
    for (project, _, editor, edit) in &edits {
        if !is_gone(project, report, editor, is_recorded) {
            published.note_edit(mode, project.id, editor, edit, now);
        }
    }
    Ok(pb::Verdict { context: context.text(), ..pb::Verdict::default() })
}

/// Returns each edit with its project and its editor there. The project is found by its root, because it may have been
/// merged into another since the hook was received.
fn edits_of<'a>(
    state: &'a State,
    report: &'a HookReport,
    now: Now,
) -> impl Iterator<Item = (&'a Project, Holders<'a>, Editor, &'a Edit)> {
    report.edits.iter().filter_map(move |target| {
        let project = state.project_at(&target.place.root)?;
        let editor = Editor {
            peer: report.peer_in(state, project, now.wall),
            session: report.session.clone(),
            process: report.process,
            has_joined: project.roster.of_session(&report.session).is_some(),
        };
        let holders = Holders { locks: &project.locks, roster: &project.roster, root: &target.place.root };
        Some((project, holders, editor, &target.edit))
    })
}

/// Whether the engine has nothing to learn about this session before the guard can judge.
fn is_known_and_live(state: &State, report: &HookReport) -> bool {
    report.place.iter().chain(report.edits.iter().map(|target| &target.place)).all(|place| {
        let peer = state.project_at(&place.root).and_then(|project| project.roster.of_session(&report.session));
        peer.is_some_and(|peer| {
            peer.evidence() == Evidence::Live && peer.is_bound(Some(&report.session), report.process)
        })
    })
}

/// Whether the editor is dead and this hook does not revive it. It gets no claims, since nothing would end them.
fn is_gone(project: &Project, report: &HookReport, editor: &Editor, is_recorded: bool) -> bool {
    project.roster.evidence(&editor.peer) == Evidence::Dead && (is_recorded || report.is_late(project))
}

fn deny_loss(engine: &EngineHandle, report: &HookReport, Loss { command, files }: Loss) -> Denial {
    let listed: Vec<_> = files.iter().take(LISTED).map(|(file, edit)| (file.clone(), edit.peer.to_string())).collect();
    let notice = context::discard_notice(&command, &listed, files.len(), &report.route);
    let (state, (file, edit)) = (engine.snapshot(), files[0].clone());
    let project = state.projects.get(&edit.project).cloned().unwrap_or_default();
    let peer = report.peer_in(&state, &project, engine.now().wall);
    let subject = Denied::Discard { file, command };
    Denial { notice, record: RecordDenial { project: edit.project, peer, holder: edit.peer, subject } }
}

/// Returns the files below `top` that another peer has edited, unless that peer is dead. Paths are relative to `top`.
pub async fn others_edits(engine: &EngineHandle, report: &HookReport, top: &Path) -> Vec<(String, LastEdit)> {
    let look = || {
        let (published, now) = (engine.shared().published(), engine.now());
        let mut own_names = HashMap::new();
        let is_anothers = |(_, edit): &(&Path, &LastEdit)| {
            let Ok(project) = published.state.project(edit.project) else { return false };
            let me = own_names.entry(project.id).or_insert_with(|| report.peer_in(&published.state, project, now.wall));
            *me != edit.peer && project.roster.get(&edit.peer).is_some_and(|peer| peer.evidence() != Evidence::Dead)
        };
        let edits = published.history.below(top).filter(is_anothers);
        edits.map(|(path, edit)| (path.display().to_string(), edit.clone())).collect()
    };
    if engine.shared().guard_mode == GuardMode::Off {
        Vec::new()
    } else {
        find_obstacles(engine, deadline_for(engine, report), look).await
    }
}

/// Fails if another peer's lock covers one of the files of a commit. Edit claims do not count here.
pub async fn check_commit(engine: &EngineHandle, hints: &IdentityHints, targets: &[EditTarget]) -> Result<()> {
    let look = || {
        let (state, now) = (engine.snapshot(), engine.now());
        let holder = |EditTarget { place, edit }: &EditTarget| {
            let project = state.project_at(&place.root)?;
            let me = identity::identify(&project.roster, hints, now.wall).id;
            let lock = edits::blocking_lock(&project.locks, &me, &edit.file)?;
            Some((edit.file.text.clone(), lock.terms.owner.to_string()))
        };
        targets.iter().filter_map(holder).collect()
    };
    let held = find_obstacles(engine, Instant::now() + ENGINE_TIMEOUT, look).await;
    let Some((resource, owner)) = held.first().cloned() else { return Ok(()) };
    let listed: Vec<_> = held.iter().take(LISTED).map(|(file, owner)| format!("{file} is locked by {owner}")).collect();
    let more = if held.len() > LISTED { format!(", and {} more", held.len() - LISTED) } else { String::new() };
    Err(Code::LockHeld.because(listed.join(", ") + &more).with("resource", resource).with("owner", owner))
}

/// If `look` finds something, looks again after the engine has had a moment to deal with exits and expiries.
async fn find_obstacles<T>(engine: &EngineHandle, deadline: Instant, look: impl Fn() -> Vec<T>) -> Vec<T> {
    if look().is_empty() {
        return Vec::new();
    }
    let _ = timeout_at(deadline, engine.read(|_| Ok(()))).await;
    look()
}

/// Returns when a hook stops waiting for the engine. All of its waits share this deadline, so they cannot add up.
fn deadline_for(engine: &EngineHandle, report: &HookReport) -> Instant {
    let waited = Duration::from_millis((engine.now().uptime - report.received_at).max(0) as u64);
    Instant::now() + ENGINE_TIMEOUT.saturating_sub(waited)
}
