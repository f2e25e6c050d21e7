//! Claims on tasks, and which stands when both nodes have granted one.

use crate::domain::{
    ids::{NodeId, PeerId, RequestId},
    nodes::precedence,
    time::WallTime,
};

#[derive(Clone, Debug, PartialEq)]
pub struct TaskClaim {
    pub request: RequestId,
    pub owner: PeerId,
    /// `None` while it is provisional.
    pub decided_by: Option<NodeId>,
    pub claimed_at: WallTime,
    /// The task was finished under this claim.
    pub finished: bool,
}

/// A finished task keeps only the claim under which it was finished.
pub fn winning_claim(claims: &[TaskClaim], task_is_finished: bool, home: NodeId) -> Option<&TaskClaim> {
    let eligible = claims.iter().filter(|claim| claim.finished || !task_is_finished);
    eligible.max_by_key(|claim| (precedence(claim.decided_by, home), claim.claimed_at, claim.request))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::wall;

    #[test]
    fn a_finished_task_beats_an_open_claim() {
        let home = NodeId::default();
        let claim = |owner: &str, decided_by, finished| TaskClaim {
            request: RequestId::default(),
            owner: owner.into(),
            decided_by,
            claimed_at: wall(0),
            finished,
        };
        let claims = [claim("firm", Some(home), false), claim("finisher", None, true)];
        let winners = [false, true].map(|finished| winning_claim(&claims, finished, home).unwrap().owner.address());
        assert_eq!(winners, ["firm", "finisher"]);
        assert_eq!(winning_claim(&claims[..1], true, home), None);
    }
}
