//! Works out who made a change, from the tool calls that were open when it happened.

use std::{path::Path, sync::Arc};

use crate::domain::{
    changes::{Owner, Owners, Snapshot, lines},
    edits::{
        Effect,
        calls::{Target, ToolCall},
    },
};

/// How sure the record is of a change's author.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Certainty {
    /// An open call had the file as its target.
    Named,
    /// Only one peer had a call open that could write.
    Inferred,
    /// Several peers had.
    Unsure,
    /// Nobody had.
    Outside,
}

/// A call that was open for some of the time since the tree was last looked at.
#[derive(Clone, Debug)]
pub struct OpenCall {
    pub call: Arc<ToolCall>,
    /// Whether the call may not have run in that time, so that naming a file does not prove that it changed the file.
    pub is_doubtful: bool,
}

/// Who made a change.
#[derive(Clone, Debug)]
pub struct Author {
    pub certainty: Certainty,
    /// The call that made the change, or those that may have.
    pub calls: Vec<Arc<ToolCall>>,
    /// What the call meant to do to the file, if the change is [`Certainty::Named`].
    pub target: Option<Target>,
}

impl Author {
    pub const OUTSIDE: Self = Self { certainty: Certainty::Outside, calls: Vec::new(), target: None };

    /// Returns the one call that made the change, if that is known.
    pub fn call(&self) -> Option<&Arc<ToolCall>> {
        self.calls.last().filter(|_| self.certainty != Certainty::Unsure)
    }

    /// Whether the change is an undo or a restore.
    pub fn is_recovery(&self) -> bool {
        self.certainty == Certainty::Named && self.calls.iter().any(|call| call.is_recovery())
    }

    /// Whether the author knowingly edited what was in the file.
    pub fn is_deliberate(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.effect != Effect::Discard && !target.is_forced)
    }

    /// Returns who owns the lines that the change adds.
    pub fn owners(&self) -> Owners {
        let owner = |call: &Arc<ToolCall>| match (self.certainty, &call.agent) {
            (_, None) | (Certainty::Outside, _) => Owner::Outside,
            (Certainty::Named, Some(agent)) => {
                Owner::Named { peer: call.peer.clone(), subagent: agent.subagent.clone() }
            }
            (Certainty::Inferred, _) => Owner::Inferred(call.peer.clone()),
            (Certainty::Unsure, _) => Owner::Candidate(call.peer.clone()),
        };
        if self.calls.is_empty() { [Owner::Outside].into() } else { self.calls.iter().map(owner).collect() }
    }
}

/// Returns the author of the change of the file at `path` from `before` to `after`.
///
/// An edit tool says what it writes, so it is named only for a change that adds that text.
pub fn attribute(open: &[OpenCall], path: &Path, before: &Option<Snapshot>, after: &Option<Snapshot>) -> Author {
    let earlier = before.as_ref().and_then(|file| file.bytes.as_deref()).unwrap_or_default();
    let (mut naming, mut possible) = (Vec::new(), Vec::new());
    for OpenCall { call, is_doubtful } in open {
        let target = call.target(path);
        let is_proven = |target: &&Target| match (&target.excerpt, after) {
            (Some(excerpt), Some(Snapshot { bytes: Some(bytes), .. })) => lines::adds_excerpt(earlier, bytes, excerpt),
            (Some(_), None) => false,
            _ => !is_doubtful,
        };
        if let Some(target) = target.filter(is_proven) {
            naming.push((call.clone(), target.clone()));
        } else if call.may_write_anywhere || target.is_some() {
            possible.push(call.clone());
        }
    }
    if let Some((call, target)) = naming.last()
        && naming.iter().all(|(other, _)| other.peer == call.peer)
    {
        return Author { certainty: Certainty::Named, calls: vec![call.clone()], target: Some(target.clone()) };
    }
    possible.extend(naming.into_iter().map(|(call, _)| call));
    let certainty = match possible.first() {
        None => Certainty::Outside,
        Some(first) if possible.iter().all(|call| call.peer == first.peer) => Certainty::Inferred,
        Some(_) => Certainty::Unsure,
    };
    Author { certainty, calls: possible, target: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{changes::tests::file, edits::calls::tests::call};

    /// Each call is a peer, then `script` or a path, then perhaps `doubtful` or an excerpt.
    fn author_of_x(calls: &[&str]) -> String {
        let open = |text: &&str| {
            let words: Vec<_> = text.split(' ').collect();
            let mut call = ToolCall { may_write_anywhere: words[1] == "script", ..call(words[0]) };
            let excerpt = words.get(2).filter(|word| **word != "doubtful").map(|word| word.to_string());
            call.targets.insert(words[1].into(), Target { excerpt, ..Target::new(Effect::Patch) });
            OpenCall { call: call.into(), is_doubtful: words.contains(&"doubtful") }
        };
        let open: Vec<_> = calls.iter().map(open).collect();
        let author = attribute(&open, Path::new("/d/x"), &file("old"), &file("old f( new )"));
        let peers = author.calls.iter().map(|call| call.peer.address());
        Vec::from_iter([author.certainty.into()].into_iter().chain(peers)).join(" ")
    }

    #[test]
    fn each_row_of_certainty() {
        for (calls, expected) in [
            (&[][..], "outside"),
            (&["a /d/y"], "outside"),
            (&["a /d/x", "b script"], "named a"),
            (&["a /d"], "named a"),
            (&["a script"], "inferred a"),
            (&["a script", "b script"], "unsure a b"),
            (&["a /d/x", "b /d/x"], "unsure a b"),
            (&["a /d/x doubtful"], "inferred a"),
            (&["a /d/x f(new) doubtful"], "named a"),
            (&["a /d/x other", "b script"], "unsure a b"),
            (&["a /d/x old"], "inferred a"),
        ] {
            assert_eq!(author_of_x(calls), expected, "{calls:?}");
        }
    }
}
