//! Tracks edit claims. An agent that edits a file has it to itself until its turn ends or [`CLAIM_MS`] passes without
//! another edit. A call that is still open, as when it waits for permission, keeps its claim. Claims are kept only in
//! memory.

use std::collections::BTreeMap;

use crate::domain::{
    edits::{AgentId, Edit, calls::CALL_MS},
    ids::PeerId,
    locks::resource::Resource,
    peers::{Process, Session},
    time::{Now, Uptime, WallTime},
};

/// How long a claim lasts after its last edit.
pub const CLAIM_MS: i64 = 120_000;

/// The agent that makes an edit.
#[derive(Clone, Debug)]
pub struct Editor {
    pub peer: PeerId,
    pub agent: AgentId,
    /// The agent CLI's process, if it is known.
    pub process: Option<Process>,
    /// Whether the engine has registered the session. Until then, `peer` is only the name that it expects to get.
    pub has_joined: bool,
}

impl Editor {
    /// Whether both act as one peer. Two new sessions can expect the same name, so equal names count only once both
    /// have joined.
    pub fn has_same_peer_as(&self, other: &Self) -> bool {
        self.agent.session == other.agent.session || (self.has_joined && other.has_joined && self.peer == other.peer)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.has_same_peer_as(other) && self.agent.subagent == other.agent.subagent
    }

    /// Whether this agent may touch what `holder` has claimed, because that is itself or its parent.
    pub fn may_share(&self, holder: &Self) -> bool {
        self.is_same_as(holder) || (self.has_same_peer_as(holder) && holder.agent.subagent.is_none())
    }
}

/// One agent's claim on a file that it has edited.
#[derive(Clone, Debug)]
pub struct EditClaim {
    pub editor: Editor,
    pub edit: Edit,
    pub taken_at: WallTime,
    pub last_edit: Now,
    /// Whether the call that took it has not ended yet.
    pub is_open: bool,
}

impl EditClaim {
    /// Returns the time left. It is measured in uptime, so that a jump of the wall clock does not change it.
    pub fn left_ms(&self, now: Now) -> i64 {
        if self.is_open { CLAIM_MS } else { self.last_edit.uptime + CLAIM_MS - now.uptime }
    }

    /// Whether its call has been open for so long that it may never end. Such a claim denies only once.
    pub fn is_overdue(&self, now: Now) -> bool {
        self.is_open && now.uptime - self.last_edit.uptime > CALL_MS
    }
}

/// Selects claims to end. Each field that is set narrows the selection.
#[derive(Clone, Debug, Default)]
pub struct ClaimFilter {
    pub peer: Option<PeerId>,
    pub session: Option<Session>,
    /// Selects the claims of one agent, without those of its subagents.
    pub agent: Option<AgentId>,
    /// Leaves out the claims of other processes than these, such as one that has resumed the session since.
    pub processes: Option<Vec<Process>>,
    pub within: Option<Resource>,
    /// Leaves out the claims taken after this time, so that a request which waited in the queue spares newer claims.
    pub taken_by: Option<Uptime>,
}

impl ClaimFilter {
    pub fn of_peer(peer: &PeerId) -> Self {
        Self { peer: Some(peer.clone()), ..Self::default() }
    }

    pub fn selects(&self, claim: &EditClaim) -> bool {
        self.peer.as_ref().is_none_or(|peer| *peer == claim.editor.peer)
            && self.session.as_ref().is_none_or(|session| *session == claim.editor.agent.session)
            && self.agent.as_ref().is_none_or(|agent| *agent == claim.editor.agent)
            && self.processes.as_ref().zip(claim.editor.process).is_none_or(|(ours, its)| ours.contains(&its))
            && self.taken_by.is_none_or(|time| claim.last_edit.uptime <= time)
            && self.within.as_ref().is_none_or(|resource| claim.edit.file.overlaps(resource))
    }
}

/// One project's edit claims, indexed by file.
#[derive(Debug, Default)]
pub struct EditClaims {
    by_file: BTreeMap<String, Vec<EditClaim>>,
    swept_at: Uptime,
}

impl EditClaims {
    /// Takes a claim, or renews the editor's own. Now and then it also drops the expired claims.
    pub fn take(&mut self, editor: &Editor, edit: &Edit, is_open: bool, now: Now) {
        if now.uptime - self.swept_at > CLAIM_MS {
            self.swept_at = now.uptime;
            self.by_file.retain(|_, claims| {
                claims.retain(|claim| claim.left_ms(now) > 0);
                !claims.is_empty()
            });
        }
        let claims = self.by_file.entry(edit.file.key.clone()).or_default();
        let own = claims.extract_if(.., |claim| claim.editor.is_same_as(editor) && claim.edit.tree == edit.tree).last();
        let taken_at = own.filter(|claim| claim.left_ms(now) > 0).map_or(now.wall, |claim| claim.taken_at);
        claims.push(EditClaim { editor: editor.clone(), edit: edit.clone(), taken_at, last_edit: now, is_open });
    }

    /// Notes that a call of `agent` on `file` has ended, so that its claim can expire.
    pub fn close(&mut self, agent: &AgentId, file: &Resource) {
        for claim in self.by_file.get_mut(&file.key).into_iter().flatten() {
            claim.is_open &= claim.editor.agent != *agent;
        }
    }

    /// Notes that all calls of `agent` have ended.
    pub fn close_all(&mut self, agent: &AgentId) {
        for claim in self.by_file.values_mut().flatten() {
            claim.is_open &= claim.editor.agent != *agent;
        }
    }

    /// Adds the claims of a project that was merged into this one.
    pub fn absorb(&mut self, other: Self) {
        for (file, claims) in other.by_file {
            self.by_file.entry(file).or_default().extend(claims);
        }
    }

    /// Ends the claims that `filter` selects.
    pub fn end(&mut self, filter: &ClaimFilter) {
        let files: Vec<_> = self.selected(filter).map(|claim| claim.edit.file.key.clone()).collect();
        for file in files {
            let claims = self.by_file.entry(file.clone()).or_default();
            claims.retain(|claim| !filter.selects(claim));
            if claims.is_empty() {
                self.by_file.remove(&file);
            }
        }
    }

    /// Returns the claims that `filter` selects, including expired ones.
    pub fn selected<'a>(&'a self, filter: &'a ClaimFilter) -> impl Iterator<Item = &'a EditClaim> {
        self.under(filter.within.as_ref().map_or("", Resource::anchor)).filter(|claim| filter.selects(claim))
    }

    /// Returns the unexpired claims, in the order of their files' keys.
    pub fn current(&self, now: Now) -> impl Iterator<Item = &EditClaim> {
        self.under("").filter(move |claim| claim.left_ms(now) > 0)
    }

    /// Returns other peers' unexpired claims that overlap `resource`.
    pub fn against<'a>(
        &'a self,
        peer: &'a PeerId,
        resource: &'a Resource,
        now: Now,
    ) -> impl Iterator<Item = &'a EditClaim> {
        self.within(resource, now).filter(move |claim| claim.editor.peer != *peer)
    }

    /// Returns the unexpired claims that overlap `resource`.
    pub fn within<'a>(&'a self, resource: &'a Resource, now: Now) -> impl Iterator<Item = &'a EditClaim> {
        self.under(resource.anchor()).filter(move |claim| claim.left_ms(now) > 0 && claim.edit.file.overlaps(resource))
    }

    /// Returns the unexpired claims on exactly this file, in any working tree.
    pub fn on(&self, file: &Resource, now: Now) -> impl Iterator<Item = &EditClaim> + use<'_> {
        self.by_file.get(&file.key).into_iter().flatten().filter(move |claim| claim.left_ms(now) > 0)
    }

    /// Returns the claims whose keys start with `prefix`, including expired ones.
    fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a EditClaim> {
        let files = self.by_file.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix));
        files.flat_map(|(_, claims)| claims)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::domain::{
        edits::{Tool, tests::agent},
        locks::resource::tests::resource,
        peers::tests::{process, session},
        time::tests::up,
    };

    pub fn editor(name: &str) -> Editor {
        Editor { peer: name.into(), agent: agent(name, None), process: Some(process(1)), has_joined: true }
    }

    #[test]
    fn a_filter_ends_only_what_it_selects() {
        let left_by = |filter: ClaimFilter| {
            let mut claims = EditClaims::default();
            for (name, file, ms) in [("a", "docs/x.md", 1), ("a", "src/x.rs", 2), ("b", "src/y.rs", 1)] {
                let edit = Edit { file: resource(file), tree: "/".into(), tool: Tool::Editor };
                claims.take(&editor(name), &edit, false, Now { uptime: up(ms), ..Now::default() });
            }
            claims.end(&filter);
            Vec::from_iter(claims.current(Now::default()).map(|claim| claim.edit.file.text.clone())).join(" ")
        };
        let of_a = ClaimFilter::of_peer(&"a".into());
        assert_eq!(left_by(of_a.clone()), "src/y.rs");
        assert_eq!(left_by(ClaimFilter { session: Some(session("a")), ..ClaimFilter::default() }), "src/y.rs");
        let of_process = |pid| left_by(ClaimFilter { processes: Some(vec![process(pid)]), ..of_a.clone() });
        assert_eq!([1, 2].map(of_process), ["src/y.rs", "docs/x.md src/x.rs src/y.rs"]);
        assert_eq!(left_by(ClaimFilter { taken_by: Some(up(1)), ..of_a }), "src/x.rs src/y.rs");
        assert_eq!(left_by(ClaimFilter { within: Some(resource("src")), ..ClaimFilter::default() }), "docs/x.md");
    }

    #[test]
    fn an_expected_name_does_not_make_two_sessions_one_editor() {
        let twin = Editor { agent: agent("twin", None), ..editor("a") };
        assert!(editor("a").is_same_as(&twin));
        assert!(!editor("a").is_same_as(&Editor { has_joined: false, ..twin }));
        assert!(editor("a").is_same_as(&Editor { has_joined: false, ..editor("a") }));
    }
}
