//! The text with which the guard denies a call, or warns of something in it.

use std::collections::BTreeSet;

use hcc_proto::{DISCARD_OVERRIDE, pb, text::clip};

use crate::{
    domain::{
        changes::Owner,
        edits::{
            Edit, Effect,
            claims::{CLAIM_MS, EditClaim},
            uncommitted::Stake,
        },
        ids::PeerId,
        locks::Lock,
    },
    render::{
        changes::who,
        context::{LISTED, block_quote, held, list, named, quoted},
        route::Route,
    },
};

/// How much of a diff a denial quotes.
const DIFF_BYTES: usize = 2000;

/// What stands in the way of a call.
#[derive(Clone, Debug)]
pub enum Obstacle {
    Lock(Box<Lock>),
    Claim(Box<EditClaim>),
    /// Uncommitted changes in the file.
    Work(Owner, Stake),
    /// The command would remove a commit or a stash entry that this peer made.
    History {
        command: Box<pb::GitEffect>,
        id: String,
        maker: PeerId,
    },
    /// The tree is on another branch than the agent knows. The text says so.
    NewBranch(String),
    /// The guard could not find out what the call would affect, for this reason.
    Doubt(String),
    /// The latest changes have not been stored yet.
    NotStored,
}

impl Obstacle {
    /// Returns the peer that is in the way.
    pub fn peer(&self) -> Option<&PeerId> {
        match self {
            Self::Lock(lock) => Some(&lock.terms.owner),
            Self::Claim(claim) => Some(&claim.editor.peer),
            Self::Work(owner, _) => owner.named_peer(),
            Self::History { maker, .. } => Some(maker),
            Self::NewBranch(_) | Self::Doubt(_) | Self::NotStored => None,
        }
    }
}

/// One obstacle, with the file that it concerns and what the call would do to that.
pub struct Refusal<'a> {
    pub obstacle: &'a Obstacle,
    pub file: Option<(&'a Edit, Effect)>,
    pub git_command: Option<&'a str>,
}

/// Tells an agent why its call was not run. With `is_once`, the same call passes when it is repeated. `diff` has the
/// uncommitted changes of the first file that it would replace, and `task` is the agent's own.
pub fn denial(
    refusals: &[Refusal],
    is_once: bool,
    diff: Option<&str>,
    me: &PeerId,
    task: Option<i64>,
    route: &Route,
) -> String {
    for refusal in refusals.iter().filter(|refusal| refusal.git_command.is_none() && !is_once) {
        match (refusal.obstacle, refusal.file) {
            (Obstacle::Lock(lock), Some((edit, _))) => return locked_notice(edit, lock, me, task, route),
            (Obstacle::Claim(claim), _) => return claimed_notice(claim, me, route),
            _ => {}
        }
    }
    let command = refusals.iter().find_map(|refusal| match refusal.obstacle {
        Obstacle::History { command, .. } => Some(command.command.as_str()),
        _ => refusal.git_command,
    });
    let mut parts = vec![format!("[hcc] {} was not run.", command.map_or("The call".into(), quoted))];
    for effect in [Effect::Discard, Effect::Commit, Effect::Replace, Effect::Patch] {
        parts.extend(files_at_stake(refusals, effect, me, route));
    }
    let has_files = parts.len() > 1;
    let others = refusals.iter().filter_map(|refusal| match refusal.obstacle {
        Obstacle::History { command, maker, .. } => {
            let what = if command.action() == pb::GitAction::DropStash {
                "remove a stash entry"
            } else {
                "replace or drop a commit"
            };
            Some(format!("It would {what} that {} made.", named(maker.address())))
        }
        Obstacle::NewBranch(notice) => Some(notice.clone()),
        Obstacle::Doubt(cause) => {
            Some(format!("Others have work here, and hcc cannot tell whether it is safe: {}.", quoted(cause)))
        }
        Obstacle::NotStored if !has_files => {
            Some("hcc is still storing the latest changes; try again in a moment.".into())
        }
        _ => None,
    });
    parts.extend(others.collect::<BTreeSet<_>>());
    if is_once {
        parts.push("If this is what you or your user want, make the same call again, and it will run.".into());
    } else if refusals.iter().any(|refusal| !matches!(refusal.obstacle, Obstacle::NotStored)) {
        parts.push(format!("If your user wants it anyway, put {DISCARD_OVERRIDE}=1 in front of the command."));
    }
    let diff = diff.map(|diff| {
        let hunks = diff.find("\n@@").map_or(diff, |start| &diff[start + 1..]);
        format!("\nThe uncommitted changes:\n{}", block_quote(&clip(hunks, DIFF_BYTES)))
    });
    parts.join(" ") + &diff.unwrap_or_default()
}

/// Lists the files on which the call would have `effect`, each with whose it is, and says what to do instead.
fn files_at_stake(refusals: &[Refusal], effect: Effect, me: &PeerId, route: &Route) -> Option<String> {
    let (mut seen, mut files, mut peer) = (BTreeSet::new(), Vec::new(), None);
    for Refusal { obstacle, file, .. } in refusals {
        let Some((edit, _)) = file.filter(|(edit, its)| *its == effect && seen.insert(&edit.file.text)) else {
            continue;
        };
        let whose = match obstacle {
            Obstacle::Lock(lock) => format!("locked by {}", named(lock.terms.owner.address())),
            Obstacle::Claim(claim) => format!("by {}", who(&claimant(claim))),
            Obstacle::Work(_, Stake::OwnScript) => "by one of your commands or the user".into(),
            Obstacle::Work(owner, _) => format!("by {}", who(owner)),
            _ => continue,
        };
        files.push(format!("{} {whose}", quoted(&edit.file.text)));
        if !matches!(obstacle, Obstacle::Work(_, Stake::Unclaimed | Stake::OwnScript)) {
            peer = peer.or(obstacle.peer().filter(|peer| *peer != me));
        }
    }
    let count = Some(files.len()).filter(|count| *count > 0)?;
    let files = list(files.into_iter().take(LISTED), count);
    Some(match effect {
        Effect::Discard => {
            let ask = peer.map(|peer| format!(", or ask them to commit with {}", route.send(peer.address())));
            format!(
                "It would discard or move uncommitted changes: {files}. Name only your own files{}.",
                ask.unwrap_or_default()
            )
        }
        Effect::Commit => format!(
            "It would commit the work of others: {files}. To commit only your own, {}; with `--by PEER` it commits \
             that peer's instead.",
            route.command("commit -m TEXT")
        ),
        Effect::Replace => format!(
            "It would overwrite uncommitted changes that you have not read: {files}. Read the file, and keep them."
        ),
        Effect::Patch => format!("It would change what others may still be editing: {files}."),
    })
}

fn claimant(claim: &EditClaim) -> Owner {
    Owner::Named { peer: claim.editor.peer.clone(), subagent: claim.editor.agent.subagent.clone() }
}

/// Tells an agent whose uncommitted work is in a file that it has edited.
pub fn work_notice(file: &str, owner: &Owner) -> String {
    format!("{} also has uncommitted work of {}. Keep it.", quoted(file), who(owner))
}

/// Tells an agent that a lock stopped its edit.
fn locked_notice(edit: &Edit, lock: &Lock, me: &PeerId, own_task: Option<i64>, route: &Route) -> String {
    let why = lock.terms.reason.as_deref().map(|reason| format!(", reason: {}", quoted(reason))).unwrap_or_default();
    let task = lock.terms.task.map(|task| format!(", task #{}", task.number)).unwrap_or_default();
    format!(
        "[hcc] {} was not changed: {} holds a lock on {}{task}{why}. {} You will be told when it is free, \
         or you can wait with {}.",
        quoted(&edit.file.text),
        named(lock.terms.owner.address()),
        held(lock),
        alternatives(&lock.terms.owner, me, route),
        route.wait_for(&edit.path().to_string_lossy(), own_task)
    )
}

/// Tells an agent that another agent's edit claim stopped its edit.
fn claimed_notice(claim: &EditClaim, me: &PeerId, route: &Route) -> String {
    format!(
        "[hcc] {} was not changed: {} is editing it. {} It is free when their turn ends, or {} s after their last \
         edit. You will be told then; read it again before you retry.",
        quoted(&claim.edit.file.text),
        who(&claimant(claim)),
        alternatives(&claim.editor.peer, me, route),
        CLAIM_MS / 1000
    )
}

/// Tells an agent what it can do instead of the refused edit.
fn alternatives(holder: &PeerId, me: &PeerId, route: &Route) -> String {
    // Subagents share their peer, and so cannot mail each other.
    let ask = if holder == me { String::new() } else { format!(", or ask with {}", route.send(holder.address())) };
    format!("Do not change it by other means. Work on something else{ask}.")
}
