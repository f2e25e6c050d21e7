//! The guard's rules. This file decides whether other agents' locks and edit claims stop an edit, and [`uncommitted`]
//! whether their uncommitted work does.

pub mod activity;
pub mod authors;
pub mod calls;
pub mod claims;
pub mod pathspec;
pub mod uncommitted;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::domain::{
    edits::claims::{EditClaim, EditClaims, Editor},
    ids::PeerId,
    locks::{
        GrantKey, Lock,
        resource::{Resource, ResourceKind},
        table::LockTable,
    },
    peers::{Session, roster::Roster},
    time::Now,
};

/// The `guard` setting, which says what stops an edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardMode {
    /// Other peers' locks, edit claims and uncommitted work all stop an edit.
    #[default]
    Claims,
    /// Only other peers' locks stop an edit.
    Locks,
    /// Nothing stops an edit.
    Off,
}

/// What a call does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    /// It changes a part, and keeps the rest.
    Patch,
    /// It writes a whole new content.
    Replace,
    /// It removes the file or its uncommitted changes.
    Discard,
    /// It puts the file's uncommitted changes in a commit.
    Commit,
}

/// Identifies a session's main agent, or one of its subagents or teammates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentId {
    pub session: Session,
    pub subagent: Option<String>,
}

impl AgentId {
    /// Whether it is `peer` in the project that has this roster. Other projects may have peers of the same name.
    pub fn acts_as(&self, roster: &Roster, peer: &PeerId) -> bool {
        roster.of_session(&self.session).is_some_and(|own| own.id == *peer)
    }
}

/// The file that an agent edits.
#[derive(Clone, Debug)]
pub struct Edit {
    pub file: Resource,
    /// The working tree that the file is in.
    pub tree: PathBuf,
    pub tool: Tool,
}

/// The kind of tool that makes an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Editor,
    Shell,
    /// A shell line, on a file that git ignores, such as a log.
    ShellOnIgnored,
}

impl Edit {
    pub fn path(&self) -> PathBuf {
        self.tree.join(&self.file.text)
    }
}

/// The guard's decision on one edit.
#[derive(Debug)]
pub enum EditRuling<'a> {
    Free,
    /// Another peer's lock stops the edit.
    Locked(&'a Lock),
    /// Another agent's claim in the same working tree stops the edit.
    Claimed(&'a EditClaim),
}

/// Returns another peer's lock that keeps `peer` from changing `file`. A peer that holds the file under a scope of
/// its own is not stopped by a lock with a different scope.
pub fn blocking_lock<'a>(locks: &'a LockTable, peer: &PeerId, file: &Resource) -> Option<&'a Lock> {
    blocking_lock_among(locks, peer, file, |_| true)
}

fn blocking_lock_among<'a>(
    locks: &'a LockTable,
    peer: &PeerId,
    file: &Resource,
    counts: impl Fn(&Lock) -> bool,
) -> Option<&'a Lock> {
    let own: Vec<_> = exclusive_locks(locks, peer, file).collect();
    let mut others = locks.overlapping(file).filter(|lock| !lock.terms.is_held_by(peer) && counts(lock));
    others.find(|lock| own.iter().all(|mine| mine.terms.scopes_overlap(&lock.terms)))
}

/// A project's locks, with what is needed to tell which working tree each holder is in.
#[derive(Clone, Copy)]
pub struct Holders<'a> {
    pub locks: &'a LockTable,
    pub roster: &'a Roster,
    /// A holder whose tree is not known is taken to work here.
    pub root: &'a Path,
    /// The locks that the editor's running sibling subagents took. They are its peer's, but not its own.
    pub siblings_locks: &'a [GrantKey],
}

impl<'a> Holders<'a> {
    /// Returns another peer's lock that stops `edit`. A lock stops an edit tool in every working tree, but a shell line
    /// only in its holder's own. A folder's lock does not keep a shell line from the ignored files in it.
    pub fn lock_against(self, peer: &PeerId, edit: &Edit) -> Option<&'a Lock> {
        let counts = |lock: &Lock| match edit.tool {
            Tool::Editor => true,
            Tool::ShellOnIgnored if lock.resource.form == ResourceKind::Directory => false,
            Tool::Shell | Tool::ShellOnIgnored => self.has_been_held_in(lock, &edit.tree),
        };
        let mut of_siblings = self.siblings_locks.iter().filter_map(|grant| self.locks.get(*grant));
        blocking_lock_among(self.locks, peer, &edit.file, counts)
            .or_else(|| of_siblings.find(|lock| lock.resource.overlaps(&edit.file) && counts(lock)))
    }

    /// Whether the lock's holder works in `tree`, or has done so since it took the lock.
    fn has_been_held_in(self, lock: &Lock, tree: &Path) -> bool {
        let holder = lock.terms.session_peer.as_ref().unwrap_or(&lock.terms.owner);
        let known = self.roster.get(holder).and_then(|peer| peer.worktree.as_deref()).map(Path::new);
        // `register --worktree` takes any text.
        let is_there = known.filter(|tree| tree.is_absolute()).unwrap_or(self.root) == tree;
        holder.is_local()
            && (is_there || self.roster.trees_left_since(holder, lock.created_at).any(|left| tree == left))
    }
}

fn exclusive_locks<'a>(locks: &'a LockTable, peer: &'a PeerId, file: &'a Resource) -> impl Iterator<Item = &'a Lock> {
    locks.overlapping(file).filter(|lock| lock.terms.is_held_by(peer) && !lock.terms.shared)
}

/// Decides whether `editor` may make `edit`.
pub fn judge<'a>(
    mode: GuardMode,
    holders: Holders<'a>,
    claims: &'a EditClaims,
    editor: &Editor,
    edit: &Edit,
    now: Now,
) -> EditRuling<'a> {
    if mode == GuardMode::Off {
        return EditRuling::Free;
    }
    // A claim that is older than a lock may finish. Otherwise each would block the other.
    let is_older = |claim: &EditClaim, lock: &Lock| {
        claim.editor.is_same_as(editor) && claim.edit.tree == edit.tree && claim.taken_at <= lock.created_at
    };
    if let Some(lock) = holders.lock_against(&editor.peer, edit)
        && !claims.on(&edit.file, now).any(|claim| is_older(claim, lock))
    {
        return EditRuling::Locked(lock);
    }
    if mode == GuardMode::Locks {
        return EditRuling::Free;
    }
    // If both peers hold a lock on the file, they have divided it by scope, so the claim does not count.
    let locks = holders.locks;
    let is_divided = |claim: &EditClaim| {
        claim.editor.peer != editor.peer
            && exclusive_locks(locks, &editor.peer, &edit.file).next().is_some()
            && locks.overlapping(&edit.file).any(|lock| lock.terms.is_held_by(&claim.editor.peer))
    };
    let mut here = claims.on(&edit.file, now).filter(|claim| claim.edit.tree == edit.tree);
    here.find(|claim| !editor.may_share(&claim.editor) && !is_divided(claim))
        .map_or(EditRuling::Free, EditRuling::Claimed)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::domain::{
        edits::claims::{CLAIM_MS, tests::editor},
        locks::{
            resource::tests::resource,
            tests::{granted, request, table},
        },
        peers::{Peer, tests::session},
        time::tests::{up, wall},
    };

    pub fn agent(name: &str, subagent: Option<&str>) -> AgentId {
        AgentId { session: session(name), subagent: subagent.map(String::from) }
    }

    fn edit(tree: &str) -> Edit {
        Edit { file: resource("src/a.rs"), tree: tree.into(), tool: Tool::Editor }
    }

    /// Returns the ruling on `b`'s edit in `/main` at `running_ms`, after `a` edited in `claimed_in` at time 0.
    fn ruling(mode: GuardMode, locks: &LockTable, claimed_in: Option<&str>, running_ms: i64) -> &'static str {
        let mut claims = EditClaims::default();
        if let Some(tree) = claimed_in {
            claims.take(&editor("a"), &edit(tree), false, Now::default());
        }
        let holders = Holders { locks, roster: &Roster::default(), root: Path::new("/main"), siblings_locks: &[] };
        match judge(mode, holders, &claims, &editor("b"), &edit("/main"), Now { wall: wall(0), uptime: up(running_ms) })
        {
            EditRuling::Free => "free",
            EditRuling::Locked(_) => "locked",
            EditRuling::Claimed(_) => "claimed",
        }
    }

    #[test]
    fn a_lock_stops_a_shell_line_only_in_its_holders_tree() {
        let mut roster = Roster::default();
        roster.put(Peer { worktree: Some("/other".into()), ..Peer::new("moved".into(), "claude", wall(0)) });
        let stopped_in = |holder: &str, tool| {
            let locks = table(&[&format!("{holder} src")]);
            let holders = Holders { locks: &locks, roster: &roster, root: Path::new("/main"), siblings_locks: &[] };
            ["/main", "/other"].map(|tree| holders.lock_against(&"b".into(), &Edit { tool, ..edit(tree) }).is_some())
        };
        assert_eq!(stopped_in("a", Tool::Shell), [true, false]);
        assert_eq!(stopped_in("moved", Tool::Shell), [false, true]);
        assert_eq!(stopped_in("a@partner", Tool::Shell), [false, false]);
        assert_eq!(stopped_in("a", Tool::ShellOnIgnored), [false, false]);
        assert_eq!(stopped_in("moved", Tool::Editor), [true, true]);
    }

    #[test]
    fn locks_deny_unless_the_editor_holds_another_scope() {
        for (held, expected) in [
            (&["a src"][..], "locked"),
            (&["a src2"], "free"),
            (&["b src"], "free"),
            (&["a src/a.rs scope=x"], "locked"),
            (&["a src/a.rs scope=x", "b src/a.rs scope=y"], "free"),
            (&["a src/a.rs scope=x", "b src/b.rs scope=y"], "locked"),
            (&["a src shared", "b src shared"], "locked"),
            (&["b src shared"], "free"),
        ] {
            assert_eq!(ruling(GuardMode::Claims, &table(held), None, 0), expected, "{held:?}");
        }
    }

    #[test]
    fn the_session_that_took_a_lock_under_another_name_is_admitted() {
        let mut alias = request("lead src");
        alias.terms.session_peer = Some("b".into());
        assert_eq!(ruling(GuardMode::Claims, &granted([alias]), None, 0), "free");
    }

    #[test]
    fn a_claim_denies_only_in_its_tree_and_lapses() {
        let none = table(&[]);
        assert_eq!(ruling(GuardMode::Claims, &none, Some("/main"), CLAIM_MS - 1), "claimed");
        assert_eq!(ruling(GuardMode::Claims, &none, Some("/other"), 0), "free");
        assert_eq!(ruling(GuardMode::Claims, &none, Some("/main"), CLAIM_MS), "free");
        assert_eq!(ruling(GuardMode::Claims, &table(&["b src"]), Some("/main"), 0), "claimed");
        let scopes = table(&["a src scope=x", "b src scope=y"]);
        assert_eq!(ruling(GuardMode::Claims, &scopes, Some("/main"), 0), "free");
    }

    #[test]
    fn the_setting_narrows_the_guard() {
        assert_eq!(ruling(GuardMode::Locks, &table(&[]), Some("/main"), 0), "free");
        assert_eq!(ruling(GuardMode::Locks, &table(&["a src"]), None, 0), "locked");
        assert_eq!(ruling(GuardMode::Off, &table(&["a src"]), Some("/main"), 0), "free");
    }
}
