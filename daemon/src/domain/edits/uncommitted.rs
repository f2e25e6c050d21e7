//! Decides whether a call may touch a file that has uncommitted changes which are not the caller's.

use crate::domain::{
    changes::{FileState, Owner},
    edits::{AgentId, Effect, activity::Agents},
    ids::PeerId,
    locks::DEFAULT_TTL_SEC,
    peers::{Evidence, roster::Roster},
    time::WallTime,
};

/// What an owner's lines are to the agent that asks, from least protected to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    /// One of the agent's own scripts probably made them.
    OwnScript,
    /// They are a dead peer's work, or nobody's.
    Unclaimed,
    /// They are the work of another agent that is idle.
    Idle,
    /// They are the work of another agent that is in a turn.
    Working,
}

/// The guard's decision, from mildest to strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    Pass,
    /// The call passes, and its agent is told whose work is in the file.
    Tell,
    /// The same call passes when it is repeated.
    DenyOnce,
    Deny,
}

/// The agent that asks, with what is known of the others.
#[derive(Clone, Copy)]
pub struct Viewpoint<'a> {
    pub agent: &'a AgentId,
    pub peer: &'a PeerId,
    pub roster: &'a Roster,
    pub agents: &'a Agents,
    pub now: WallTime,
}

impl Viewpoint<'_> {
    /// Whether `peer` is dead, or has no known process and has been silent for one TTL.
    pub fn is_gone(&self, peer: &PeerId) -> bool {
        self.roster.get(peer).is_none_or(|peer| match peer.evidence() {
            Evidence::Live => false,
            Evidence::Dead => true,
            Evidence::Unknown => peer.age_sec(self.now) > DEFAULT_TTL_SEC,
        })
    }

    /// Returns `None` for the agent's own work. That includes its parent's, and that of subagents which have stopped.
    pub fn stake(&self, owner: &Owner) -> Option<Stake> {
        match owner {
            Owner::Named { peer, subagent } if peer == self.peer => {
                let other = subagent.as_deref().filter(|_| *subagent != self.agent.subagent)?;
                self.agents.working(self.roster, peer, self.now).find(|(running, _)| *running == Some(other))?;
                // An interrupted subagent sends no stop event, so it must not block its parent for good.
                Some(if self.agent.subagent.is_some() { Stake::Working } else { Stake::Idle })
            }
            Owner::Named { peer, .. } if !self.is_gone(peer) => {
                let is_working = self.agents.working(self.roster, peer, self.now).next().is_some();
                Some(if is_working { Stake::Working } else { Stake::Idle })
            }
            Owner::Inferred(peer) if peer == self.peer => Some(Stake::OwnScript),
            _ => Some(Stake::Unclaimed),
        }
    }

    /// Returns the highest stake in a file, with its owner.
    pub fn highest_stake<'f>(&self, file: &'f FileState) -> Option<(Stake, &'f Owner)> {
        file.work.owners().filter_map(|owner| Some((self.stake(owner)?, owner))).max()
    }
}

/// Decides on one effect. `has_read` says whether the agent has seen the file as it is now, and `is_named` whether the
/// call names this very file, and not a directory or a pattern.
pub fn judge(effect: Effect, stake: Stake, has_read: bool, is_named: bool) -> Ruling {
    match (effect, stake) {
        (Effect::Patch, Stake::Working | Stake::Idle) => Ruling::Tell,
        (Effect::Replace, Stake::Working | Stake::Idle | Stake::Unclaimed) if !has_read => Ruling::DenyOnce,
        (Effect::Discard | Effect::Commit, Stake::Working) => Ruling::Deny,
        (Effect::Discard | Effect::Commit, Stake::Idle) => Ruling::DenyOnce,
        (Effect::Discard, _) if !is_named => Ruling::DenyOnce,
        _ => Ruling::Pass,
    }
}

#[cfg(test)]
mod tests {
    use super::{Ruling::*, *};
    use crate::domain::{
        edits::{calls::CALL_MS, tests::agent},
        peers::Peer,
        time::tests::wall,
    };

    #[test]
    fn each_cell_of_the_table() {
        let row = |stake, is_known| {
            [Effect::Patch, Effect::Replace, Effect::Discard, Effect::Commit]
                .map(|it| judge(it, stake, is_known, is_known))
        };
        assert_eq!(row(Stake::Working, false), [Tell, DenyOnce, Deny, Deny]);
        assert_eq!(row(Stake::Working, true), [Tell, Pass, Deny, Deny]);
        assert_eq!(row(Stake::Idle, false), [Tell, DenyOnce, DenyOnce, DenyOnce]);
        assert_eq!(row(Stake::Unclaimed, false), [Pass, DenyOnce, DenyOnce, Pass]);
        assert_eq!(row(Stake::Unclaimed, true), [Pass; 4]);
        assert_eq!(row(Stake::OwnScript, false), [Pass, Pass, DenyOnce, Pass]);
    }

    #[test]
    fn work_is_less_protected_as_its_owner_falls_silent_and_subagents_are_strangers_while_they_run() {
        let (mut roster, mut agents) = (Roster::default(), Agents::default());
        for (peer, subagent) in [("a", Some("one")), ("b", None)] {
            let (mut joined, id) = (Peer::new(peer.into(), "claude", wall(0)), agent(peer, subagent));
            joined.bind(Some(&id.session), None);
            roster.put(joined);
            agents.enter(&id, wall(0)).is_in_turn = true;
        }
        let stake = |asker: Option<&str>, peer: &str, subagent: Option<&str>, ms| {
            let (agent, own) = (agent("a", asker), "a".into());
            let viewpoint = Viewpoint { agent: &agent, peer: &own, roster: &roster, agents: &agents, now: wall(ms) };
            viewpoint.stake(&Owner::Named { peer: peer.into(), subagent: subagent.map(String::from) })
        };
        let over_time = [0, CALL_MS + 1, (DEFAULT_TTL_SEC + 1) * 1000].map(|ms| stake(None, "b", None, ms));
        assert_eq!(over_time, [Stake::Working, Stake::Idle, Stake::Unclaimed].map(Some));
        assert_eq!(stake(Some("two"), "a", Some("one"), 0), Some(Stake::Working));
        assert_eq!(stake(None, "a", Some("one"), 0), Some(Stake::Idle));
        for (asker, owner) in [(Some("one"), Some("one")), (Some("one"), None), (Some("one"), Some("stopped"))] {
            assert_eq!(stake(asker, "a", owner, 0), None);
        }
    }
}
