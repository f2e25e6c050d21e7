//! The notices about changes that the guard could not foresee. They name files, and never quote them.

use std::path::PathBuf;

use crate::{
    domain::{changes::Owner, edits::authors::Certainty, ids::PeerId},
    render::{
        context::{LISTED, list, named, quoted},
        route::Route,
    },
};

/// The most changes that one `change undo` in a notice names.
const UNDONE_AT_ONCE: usize = 60;

/// Changes that removed a peer's uncommitted lines, or got past its lock or claim.
#[derive(Clone, Debug)]
pub struct Loss {
    pub owner: PeerId,
    /// The peer that made them, or those that may have.
    pub by: Vec<PeerId>,
    pub certainty: Certainty,
    /// Each change's number and file. One that could not be stored has no number.
    pub changes: Vec<(Option<i64>, String)>,
}

/// Names an owner in a sentence.
pub fn who(owner: &Owner) -> String {
    match owner {
        Owner::Named { peer, subagent: None } => named(peer.address()),
        Owner::Named { peer, .. } => format!("a subagent of {}", named(peer.address())),
        Owner::Inferred(peer) => format!("a command of {} or the user", named(peer.address())),
        Owner::Candidate(_) => "one of several commands that ran at once".into(),
        Owner::Outside => "the user or another program".into(),
    }
}

impl Loss {
    fn files(&self) -> String {
        list(self.changes.iter().take(LISTED).map(|(_, file)| quoted(file)), self.changes.len())
    }

    fn remedy(&self, route: &Route) -> String {
        let ids: Vec<_> = self.changes.iter().filter_map(|(id, _)| Some(id.as_ref()?.to_string())).collect();
        if ids.is_empty() {
            return "hcc could not store the change, so it cannot undo it.".into();
        }
        let undo = route.command(&format!("change undo {}", ids[..ids.len().min(UNDONE_AT_ONCE)].join(" ")));
        let rest = if ids.len() > UNDONE_AT_ONCE { " `change list` has the rest." } else { "" };
        let doubt = if self.certainty == Certainty::Named { "" } else { ", since the user may have made it meanwhile" };
        format!("The change was not reverted{doubt}. To bring the earlier content back, {undo}.{rest}")
    }
}

/// Tells an agent that its call has changed what another holds.
pub fn loss_for_its_cause(loss: &Loss, route: &Route) -> String {
    let what = if loss.certainty != Certainty::Unsure {
        "Your call changed"
    } else {
        "Your call, or another that ran meanwhile, changed"
    };
    let owner = if loss.by.contains(&loss.owner) { "another subagent".into() } else { named(loss.owner.address()) };
    format!("{what} {}, which {owner} holds or has uncommitted work in. {}", loss.files(), loss.remedy(route))
}

/// Tells an agent that another has changed what it holds.
pub fn loss_for_its_owner(loss: &Loss, route: &Route) -> String {
    let name = |peer: &PeerId| if *peer == loss.owner { "another subagent".into() } else { named(peer.address()) };
    let by = Vec::from_iter(loss.by.iter().map(name)).join(" or ");
    let changed = if loss.certainty != Certainty::Unsure { "changed" } else { "may have changed" };
    format!(
        "A call by {by} {changed} {}, which you hold or have uncommitted work in. {}",
        loss.files(),
        loss.remedy(route)
    )
}

/// Tells `owner` or `maker` that a commit on top of `parent` has taken the owner's uncommitted work in `files`.
pub fn sweep(maker: &PeerId, owner: &PeerId, files: &[PathBuf], parent: Option<&str>, is_for_owner: bool) -> String {
    let files = list(files.iter().take(LISTED).map(|file| quoted(&file.to_string_lossy())), files.len());
    let remedy = parent.map(|id| format!(" If that was not meant and is not pushed, `git reset {id}` takes it back."));
    let what = match is_for_owner {
        true => format!("Your uncommitted work in {files} was committed during a call by {}.", named(maker.address())),
        false => format!("The work of {} in {files} was committed during your call.", named(owner.address())),
    };
    what + &remedy.unwrap_or_default()
}

/// Tells an agent that its working tree is on another branch.
pub fn new_branch(old: Option<&str>, new: Option<&str>, by: Option<&PeerId>) -> String {
    let place =
        |branch: Option<&str>| branch.map_or("a detached HEAD".into(), |name| format!("the branch {}", quoted(name)));
    let by = by.map(|peer| format!(" by {}", named(peer.address()))).unwrap_or_default();
    format!("Your working tree was switched from {} to {}{by}. Your next commit goes there.", place(old), place(new))
}
