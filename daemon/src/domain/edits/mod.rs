//! Whether an agent may edit a file: others' locks, and the claims that edits leave.

use std::{collections::BTreeMap, path::PathBuf};

use crate::domain::{
    clock::Reading,
    locks::{Lock, LockTable, resource::Resource},
};

pub const CLAIM_MS: i64 = 120_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardMode {
    #[default]
    Claims,
    Locks,
    Off,
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub file: Resource,
    /// The working tree that the file is in.
    pub tree: PathBuf,
}

#[derive(Clone, Debug)]
pub struct EditClaim {
    pub peer: String,
    pub edit: Edit,
    pub last_edit: Reading,
}

impl EditClaim {
    /// In running time, so that no jump of the wall clock ends a claim or prolongs it.
    pub fn left_ms(&self, now: Reading) -> i64 {
        self.last_edit.running_ms + CLAIM_MS - now.running_ms
    }
}

#[derive(Debug, Default)]
pub struct EditClaims {
    by_file: BTreeMap<String, Vec<EditClaim>>,
    swept_running_ms: i64,
}

impl EditClaims {
    pub fn take(&mut self, peer: &str, edit: &Edit, now: Reading) {
        if now.running_ms - self.swept_running_ms > CLAIM_MS {
            self.swept_running_ms = now.running_ms;
            self.end(|claim| claim.left_ms(now) <= 0);
        }
        let claims = self.by_file.entry(edit.file.key.clone()).or_default();
        claims.retain(|claim| claim.peer != peer || claim.edit.tree != edit.tree);
        claims.push(EditClaim { peer: peer.into(), edit: edit.clone(), last_edit: now });
    }

    /// Returns whether any ended.
    pub fn end(&mut self, ends: impl Fn(&EditClaim) -> bool) -> bool {
        let mut ended = false;
        self.by_file.retain(|_, claims| {
            ended |= claims.extract_if(.., |claim| ends(claim)).count() > 0;
            !claims.is_empty()
        });
        ended
    }

    /// In the order of their files' keys.
    pub fn current(&self, now: Reading) -> impl Iterator<Item = &EditClaim> {
        self.by_file.values().flatten().filter(move |claim| claim.left_ms(now) > 0)
    }

    /// Those of other peers that overlap `resource`.
    pub fn against<'a>(
        &'a self,
        peer: &'a str,
        resource: &'a Resource,
        now: Reading,
    ) -> impl Iterator<Item = &'a EditClaim> {
        let anchor = resource.anchor();
        let inside = self.by_file.range(anchor.to_owned()..).take_while(move |(key, _)| key.starts_with(anchor));
        inside
            .flat_map(|(_, claims)| claims)
            .filter(move |claim| claim.peer != peer && claim.left_ms(now) > 0 && claim.edit.file.overlaps(resource))
    }

    fn on(&self, file: &Resource, now: Reading) -> impl Iterator<Item = &EditClaim> + use<'_> {
        self.by_file.get(&file.key).into_iter().flatten().filter(move |claim| claim.left_ms(now) > 0)
    }
}

#[derive(Debug)]
pub enum EditRuling<'a> {
    Free,
    /// Claimed in another working tree: the edit overwrites nothing, but the two will have to be merged.
    Elsewhere(&'a EditClaim),
    Locked(&'a Lock),
    Claimed(&'a EditClaim),
}

pub fn judge<'a>(
    mode: GuardMode,
    locks: &'a LockTable,
    claims: &'a EditClaims,
    editor: &str,
    edit: &Edit,
    now: Reading,
) -> EditRuling<'a> {
    if mode == GuardMode::Off {
        return EditRuling::Free;
    }
    let (mut own, others): (Vec<_>, Vec<_>) = locks.overlapping(&edit.file).partition(|lock| lock.terms.admits(editor));
    own.retain(|lock| !lock.terms.shared);
    if let Some(lock) = others.into_iter().find(|lock| own.iter().all(|mine| mine.terms.scopes_meet(&lock.terms))) {
        return EditRuling::Locked(lock);
    }
    if mode == GuardMode::Locks {
        return EditRuling::Free;
    }
    // Between two holders of the file, their scopes have settled it.
    let settled =
        |claim: &EditClaim| !own.is_empty() && locks.overlapping(&edit.file).any(|lock| lock.terms.admits(&claim.peer));
    let rivals = claims.on(&edit.file, now).filter(|claim| claim.peer != editor && !settled(claim));
    match rivals.max_by_key(|claim| claim.edit.tree == edit.tree) {
        Some(claim) if claim.edit.tree == edit.tree => EditRuling::Claimed(claim),
        Some(claim) => EditRuling::Elsewhere(claim),
        None => EditRuling::Free,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::locks::{
        resource::tests::resource,
        tests::{ask, granted, table},
    };

    fn edit(tree: &str) -> Edit {
        Edit { file: resource("src/a.rs"), tree: tree.into() }
    }

    /// What `b` is told in the tree `/main` at `running_ms`, when `a` edited in `claimed_in` at time 0.
    fn ruling(mode: GuardMode, locks: &LockTable, claimed_in: Option<&str>, running_ms: i64) -> &'static str {
        let mut claims = EditClaims::default();
        if let Some(tree) = claimed_in {
            claims.take("a", &edit(tree), Reading::default());
        }
        match judge(mode, locks, &claims, "b", &edit("/main"), Reading { wall_ms: 0, running_ms }) {
            EditRuling::Free => "free",
            EditRuling::Elsewhere(_) => "elsewhere",
            EditRuling::Locked(_) => "locked",
            EditRuling::Claimed(_) => "claimed",
        }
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
        let mut alias = ask("lead src");
        alias.terms.session_peer = Some("b".into());
        assert_eq!(ruling(GuardMode::Claims, &granted([alias]), None, 0), "free");
    }

    #[test]
    fn a_claim_denies_in_its_tree_warns_in_another_and_lapses() {
        let none = table(&[]);
        assert_eq!(ruling(GuardMode::Claims, &none, Some("/main"), CLAIM_MS - 1), "claimed");
        assert_eq!(ruling(GuardMode::Claims, &none, Some("/other"), 0), "elsewhere");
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
