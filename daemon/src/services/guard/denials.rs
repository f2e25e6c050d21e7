//! Turns the guard's objections into a denial: its text, its event, and the mail for when a claim has ended.

use std::time::Duration;

use hcc_proto::{Result, pb};
use tokio::time::timeout_at;

use super::{
    ENGINE_TIMEOUT, GIT_TIMEOUT, ToolHook,
    judgment::{Judgment, Objection, Uncommitted},
    targets::Target,
};
use crate::{
    domain::{
        edits::{Effect, calls::Tick, claims::EditClaim, uncommitted::Ruling},
        ids::{PeerId, ProjectId},
    },
    engine::commands::denials::{ClaimEnded, Denied, RecordDenial},
    render::guard::{Obstacle, Refusal, denial},
    services::{Daemon, changes, changes::looks},
};

/// Denies the call of `hook`, which came at `tick`. `task` is its agent's current task.
pub async fn deny(daemon: &Daemon, hook: &ToolHook, judgment: Judgment, tick: Tick, task: Option<i64>) -> pb::Verdict {
    let (report, ruling, stakes, key) = (&hook.report, judgment.ruling(), judgment.stakes(), hook.call.key());
    let mut objections = judgment.objections;
    objections.retain(|objection| objection.ruling == ruling);
    let is_for_now = objections.iter().all(|objection| matches!(objection.obstacle, Obstacle::NotStored));
    if let Some(agent) = daemon.record.activity().agents.get_mut(&report.agent()) {
        if ruling == Ruling::DenyOnce {
            agent.remember_denial(key, stakes);
            agent.branch_notice.take_if(|_| hook.call.reported.makes_a_commit);
        } else if is_for_now && agent.first_attempt.is_none_or(|(tried, _)| tried != key) {
            agent.first_attempt = Some((key, tick));
        }
    }

    let replaced = objections.iter().find_map(|objection| {
        let is_work = matches!(objection.obstacle, Obstacle::Work(..));
        objection.target.as_ref().filter(|target| is_work && target.effect == Effect::Replace)
    });
    let mut diff = None;
    if let Some(target) = replaced.filter(|_| hook.may_see_contents) {
        diff = timeout_at(hook.arrived + GIT_TIMEOUT, uncommitted_diff(daemon, hook, target)).await.ok().flatten();
    }
    let refusals: Vec<_> = objections.iter().map(refusal).collect();
    let record = objections.iter().find_map(|objection| event(daemon, hook, objection));
    let me = record.as_ref().map(|record| record.peer.clone()).unwrap_or_default();
    let text = denial(&refusals, ruling == Ruling::DenyOnce, diff.as_deref(), &me, task, &report.route);

    if let Some(record) = record {
        if let (Obstacle::Claim(claim), Denied::ClaimedFile(_), Ruling::Deny) =
            (&objections[0].obstacle, &record.subject, ruling)
        {
            tokio::spawn(tell_when_free(daemon.clone(), record.project, record.peer.clone(), *claim.clone()));
        }
        // The denial stands whether it is stored or not.
        let _ = timeout_at(hook.arrived + ENGINE_TIMEOUT, daemon.engine.submit(record)).await;
    }
    pb::Verdict { denial: Some(text), ..pb::Verdict::default() }
}

fn refusal(objection: &Objection) -> Refusal<'_> {
    let target = objection.target.as_ref();
    Refusal {
        obstacle: &objection.obstacle,
        file: target.map(|target| (&target.edit, target.effect)),
        git_command: target.and_then(|target| target.git_command.as_deref()),
    }
}

/// Returns the uncommitted changes of a file as a diff, unless git ignores it.
async fn uncommitted_diff(daemon: &Daemon, hook: &ToolHook, target: &Target) -> Option<String> {
    let trees = looks::trees_at(daemon, &hook.trees);
    let files = Uncommitted(trees.iter().map(|tree| (tree.location.dir.clone(), tree.view().files.clone())).collect());
    let file = files.state_of(&target.path).filter(|file| !file.is_ignored)?;
    let diff =
        changes::diff_of(daemon, target.edit.file.text.clone().into(), file.committed, file.current).await.ok()?;
    Some(String::from_utf8_lossy(&diff).into())
}

/// Returns the event for an objection that concerns another peer.
fn event(daemon: &Daemon, hook: &ToolHook, objection: &Objection) -> Option<RecordDenial> {
    let (state, target) = (daemon.engine.snapshot(), objection.target.as_ref());
    let place = target.map(|target| &target.place).or(hook.trees.last().map(|tree| &tree.place))?;
    let project = state.project_at(&place.root)?;
    let (file, git_command) = (target.map(|it| it.edit.file.clone()), target.and_then(|it| it.git_command.clone()));
    let subject = match (&objection.obstacle, file, git_command) {
        (Obstacle::Lock(_), Some(file), None) => Denied::LockedFile(file),
        (Obstacle::Claim(_), Some(file), None) => Denied::ClaimedFile(file),
        (Obstacle::History { command, .. }, ..) => Denied::Work { file: None, command: Some(command.command.clone()) },
        (_, file, command) => Denied::Work { file: Some(file?.text), command },
    };
    let peer = hook.report.peer_in(&state, project, daemon.engine.now().wall);
    Some(RecordDenial { project: project.id, peer, holder: objection.obstacle.peer().cloned(), subject })
}

/// Waits until the claim that stopped `peer` has ended, and then sends it mail.
async fn tell_when_free(daemon: Daemon, project: ProjectId, peer: PeerId, claim: EditClaim) -> Result<()> {
    let (engine, holder) = (&daemon.engine, claim.editor.peer.clone());
    let waiting = (project, peer.clone(), claim.edit.path());
    if holder == peer || !daemon.claim_waits().insert(waiting.clone()) {
        return Ok(());
    }
    let mut claims_ended = engine.shared().claims_ended.subscribe();
    let is_wanted = loop {
        let now = engine.now();
        let standing = engine.shared().with_claims(project, |claims| {
            let here = claims.on(&claim.edit.file, now).filter(|other| other.edit.tree == claim.edit.tree);
            here.map(|other| (other.editor.peer == peer, other.left_ms(now))).max()
        });
        let Some((false, left_ms)) = standing else { break standing.is_none() };
        let _ = tokio::time::timeout(Duration::from_millis(left_ms as u64), claims_ended.changed()).await;
    };
    daemon.claim_waits().remove(&waiting);
    if is_wanted {
        engine.submit_when_room(ClaimEnded { project, peer, holder, file: claim.edit.file }).await
    } else {
        Ok(())
    }
}
