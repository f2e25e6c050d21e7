//! Tracks edit claims. An agent that edits a file has it to itself until its turn ends or [`CLAIM_MS`] passes without
//! another edit. Claims are kept only in memory.

use std::collections::BTreeMap;

use crate::domain::{
    edits::Edit,
    ids::PeerId,
    locks::resource::Resource,
    peers::{Process, Session},
    time::{Now, Uptime},
};

/// How long a claim lasts after its last edit.
pub const CLAIM_MS: i64 = 120_000;

/// The agent that makes an edit.
#[derive(Clone, Debug)]
pub struct Editor {
    pub peer: PeerId,
    pub session: Session,
    /// The agent CLI's process, if it is known.
    pub process: Option<Process>,
    /// Whether the engine has registered the session. Until then, `peer` is only the name that it expects to get.
    pub has_joined: bool,
}

impl Editor {
    /// Whether both are the same agent. Two new sessions can expect the same name, so equal names count only once both
    /// have joined.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.session == other.session || (self.has_joined && other.has_joined && self.peer == other.peer)
    }
}

/// One agent's claim on a file that it has edited.
#[derive(Clone, Debug)]
pub struct EditClaim {
    pub editor: Editor,
    pub edit: Edit,
    pub last_edit: Now,
}

impl EditClaim {
    /// Returns the time left. It is measured in uptime, so that a jump of the wall clock does not change it.
    pub fn left_ms(&self, now: Now) -> i64 {
        self.last_edit.uptime + CLAIM_MS - now.uptime
    }
}

/// Selects claims to end. Each field that is set narrows the selection.
#[derive(Clone, Debug, Default)]
pub struct ClaimFilter {
    pub peer: Option<PeerId>,
    pub session: Option<Session>,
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
            && self.session.as_ref().is_none_or(|session| *session == claim.editor.session)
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
    pub fn take(&mut self, editor: &Editor, edit: &Edit, now: Now) {
        if now.uptime - self.swept_at > CLAIM_MS {
            self.swept_at = now.uptime;
            self.by_file.retain(|_, claims| {
                claims.retain(|claim| claim.left_ms(now) > 0);
                !claims.is_empty()
            });
        }
        let claims = self.by_file.entry(edit.file.key.clone()).or_default();
        claims.retain(|claim| !claim.editor.is_same_as(editor) || claim.edit.tree != edit.tree);
        claims.push(EditClaim { editor: editor.clone(), edit: edit.clone(), last_edit: now });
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
        let is_rival = move |claim: &&EditClaim| claim.editor.peer != *peer && claim.left_ms(now) > 0;
        self.under(resource.anchor()).filter(is_rival).filter(|claim| claim.edit.file.overlaps(resource))
    }

    /// Returns the unexpired claims on exactly this file, in any working tree.
    pub fn on(&self, file: &Resource, now: Now) -> impl Iterator<Item = &EditClaim> + use<'_> {
        self.by_file.get(&file.key).into_iter().flatten().filter(move |claim| claim.left_ms(now) > 0)
    }

    fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a EditClaim> {
        let files = self.by_file.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix));
        files.flat_map(|(_, claims)| claims)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::domain::{
        edits::Tool,
        locks::resource::tests::resource,
        peers::tests::{process, session},
        time::tests::up,
    };

    pub fn editor(name: &str) -> Editor {
        Editor { peer: name.into(), session: session(name), process: Some(process(1)), has_joined: true }
    }

    #[test]
    fn a_filter_ends_only_what_it_selects() {
        let left_by = |filter: ClaimFilter| {
            let mut claims = EditClaims::default();
            for (name, file, ms) in [("a", "docs/x.md", 1), ("a", "src/x.rs", 2), ("b", "src/y.rs", 1)] {
                let edit = Edit { file: resource(file), tree: "/".into(), tool: Tool::Editor };
                claims.take(&editor(name), &edit, Now { uptime: up(ms), ..Now::default() });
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
        let twin = Editor { session: session("twin"), ..editor("a") };
        assert!(editor("a").is_same_as(&twin));
        assert!(!editor("a").is_same_as(&Editor { has_joined: false, ..twin }));
        assert!(editor("a").is_same_as(&Editor { has_joined: false, ..editor("a") }));
    }
}
