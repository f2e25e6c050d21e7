//! Defines claims on tasks, and decides which one wins when both nodes have granted one.

use crate::domain::{
    ids::{NodeId, PeerId, RequestId},
    nodes::precedence,
    time::WallTime,
};

/// One peer's claim to own a task.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskClaim {
    pub request: RequestId,
    pub owner: PeerId,
    /// The node that made the claim firm. It is `None` while the claim is provisional.
    pub decided_by: Option<NodeId>,
    pub claimed_at: WallTime,
    /// Whether the task was finished under this claim.
    pub finished: bool,
}

/// Returns the claim that wins: the home's beats the other node's, a firm one beats a provisional one, and then the
/// latest wins. For a finished task, only a claim under which it was finished can win.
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
