//! Who may grant a lock or a task now, and whether a grant is firm.
//!
//! A *firm* grant has no rival anywhere. A *provisional* one is this node's best guess, which the pair's home later
//! confirms or takes away.
//!
//! | [`Mode`] | Asks the home first | Its own grants are |
//! |---|---|---|
//! | `Alone`, `Home` | no | firm |
//! | `Joiner` | yes | provisional |
//! | `Restored` | if it is a joiner | provisional |
//! | `Member` | no; its commands wait for the head | firm while it holds the head |

use hcc_proto::{Code, Result};

use crate::domain::{
    hosts::Hosts,
    ids::{NodeId, PeerId, RequestId},
    nodes::Nodes,
    numbers::Parity,
    pairing::Pairing,
    peers::Contact,
    restore::{Restore, Stage},
    silence::LINK_LOSS_NOTICED_WITHIN_MS,
    time::WallTime,
};

/// Whether the link to the partner is synced, and when it was last known to be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkStatus {
    is_synced: bool,
    heard_at: WallTime,
}

impl LinkStatus {
    pub fn down_since(heard_at: WallTime) -> Self {
        Self { is_synced: false, heard_at }
    }

    /// Returns the status at the daemon's start. `last_write` is the time of the last stored write.
    pub fn at_start(pairing: &Pairing, last_write: WallTime, now: WallTime) -> Self {
        // After a crash, the time at which the link went down is unknown. The joiner guesses early and the home late,
        // so that the two never both hold a lock firmly.
        let guess = if pairing.is_joiner() { last_write } else { now };
        Self::down_since(pairing.partner.as_ref().and_then(|partner| partner.cut_at).unwrap_or(guess))
    }

    /// Whether a full round of the partner's rows has arrived on a link that is still open.
    pub fn is_synced(self) -> bool {
        self.is_synced
    }

    /// Returns when the link was last known to be synced.
    pub fn heard_at(self) -> WallTime {
        self.heard_at
    }

    pub fn synced(now: WallTime) -> Self {
        Self { is_synced: true, heard_at: now }
    }

    /// Returns the status after a sign of life from the partner, which counts only on a synced link.
    pub fn heard(self, now: WallTime) -> Self {
        if self.is_synced { Self::synced(now) } else { self }
    }

    /// Returns the status after the wall clock has jumped by `step_ms`.
    ///
    /// A jump forward may be a sleep, in which time really passed, or only a change of the clock. Each node assumes
    /// what cannot make two firm holders: the home that no time has passed, and the joiner that it has.
    pub fn after_clock_step(self, step_ms: i64, is_home: bool) -> Self {
        if step_ms < 0 || is_home { Self { heard_at: self.heard_at + step_ms, ..self } } else { self }
    }
}

/// This node's role in granting locks and tasks for one project.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// The project is not shared, or there is no partner.
    Alone,
    /// This node decides for both nodes, whether the link is up or not.
    Home,
    /// The home decides. This node decides only when the home cannot be asked.
    Joiner,
    /// This node was restored from a backup and has not synced since, so its partner may know of grants that it does
    /// not. This applies to all its projects, since any of them may have been shared after the backup.
    Restored,
    /// The project is shared with a cluster.
    Member,
}

/// The facts about a project in a cluster that [`Authority`] needs.
#[derive(Clone, Copy)]
pub struct InCluster<'a> {
    pub hosts: &'a Hosts,
    /// The database's time in microseconds, while this host holds the head.
    pub head_time_us: Option<i64>,
    /// Whether this host has only some pages of a fetch.
    pub is_partial: bool,
}

/// The facts about a lock that [`Authority::is_provisional`] needs.
#[derive(Clone, Copy)]
pub struct GrantedLock {
    pub has_fence: bool,
    /// Whether the lock's owner is a peer of this node.
    pub is_local: bool,
    pub ttl_ms: i64,
    /// Whether this node, as the joiner, has raised the TTL since the link came up. The home may not know of that.
    pub ttl_was_raised: bool,
}

/// Says who may grant locks and tasks in one project, given the pairing, the link and any restore.
#[derive(Clone, Copy)]
pub struct Authority<'a> {
    nodes: &'a Nodes,
    pairing: &'a Pairing,
    link: LinkStatus,
    restore: Restore,
    is_shared: bool,
    cluster: Option<InCluster<'a>>,
}

impl<'a> Authority<'a> {
    pub fn new(nodes: &'a Nodes, pairing: &'a Pairing, link: LinkStatus, restore: Restore, is_shared: bool) -> Self {
        Self { nodes, pairing, link, restore, is_shared, cluster: None }
    }

    pub fn in_cluster(self, cluster: Option<InCluster<'a>>) -> Self {
        Self { cluster, ..self }
    }

    pub fn cluster(self) -> Option<InCluster<'a>> {
        self.cluster
    }

    /// Whether the project is in a cluster and this host does not hold its head, so that it may draw no number.
    pub fn lacks_head(self) -> bool {
        self.cluster.is_some_and(|cluster| cluster.head_time_us.is_none())
    }

    fn mode(self) -> Mode {
        if self.cluster.is_some() {
            Mode::Member
        } else if self.restore.stage != Stage::Over {
            Mode::Restored
        } else if self.asks_the_home() {
            Mode::Joiner
        } else if self.is_shared && self.pairing.is_home() {
            Mode::Home
        } else {
            Mode::Alone
        }
    }

    /// Whether requests for locks and tasks go to the home first.
    pub fn asks_the_home(self) -> bool {
        self.is_shared && self.pairing.is_joiner()
    }

    pub fn awaits_sync_after_restore(self) -> bool {
        self.mode() == Mode::Restored
    }

    /// Returns this node's id if its grants are firm, and `None` if they are provisional.
    pub fn decider(self) -> Option<NodeId> {
        (matches!(self.mode(), Mode::Alone | Mode::Home | Mode::Member) && !self.lacks_head()).then_some(self.nodes.id)
    }

    /// Returns the id under which this node stores a grant for `request`.
    pub fn grant_id(self, request: RequestId) -> RequestId {
        if self.decider().is_some() { request } else { request.provisional() }
    }

    /// Returns the fence for the next firm lock. `last` is the highest fence given out so far.
    pub fn next_fence(self, last: i64) -> i64 {
        // The database's time keeps fences rising even if it has lost commits.
        let head_time_us = self.cluster.and_then(|cluster| cluster.head_time_us);
        head_time_us.unwrap_or(self.restore.fence_floor).max(last + 1)
    }

    /// Whether the deciding node must give a lock a new fence: it has none, or a restore has made its fence too low.
    pub fn needs_new_fence(self, fence: Option<i64>) -> bool {
        fence.is_none_or(|fence| fence < self.restore.fence_floor && self.cluster.is_none())
    }

    /// Fails unless this node may decide a request that its partner has forwarded.
    pub fn check_decides_for_partner(self) -> Result<()> {
        if !self.is_shared || !self.pairing.is_home() {
            return Err(Code::HomeUnreachable.because("this node is not the home of that project"));
        }
        self.check_synced_after_restore(Code::HomeUnreachable, "it decides nothing")
    }

    /// Fails if this node was restored and has not synced since. Call it before giving a final answer that the
    /// partner's newer data could contradict.
    pub fn check_synced_after_restore(self, code: Code, consequence: &str) -> Result<()> {
        if self.awaits_sync_after_restore() {
            let why = "this node was restored from a backup and has not synced since";
            return Err(code.because(format!("{why}, so {consequence}; run `hccctl sync wait` and try again")));
        }
        Ok(())
    }

    /// Whether callers must treat a lock as provisional. A firm lock becomes provisional once the other node may have
    /// ended it.
    pub fn is_provisional(self, lock: GrantedLock, now: WallTime) -> bool {
        if !lock.has_fence || self.awaits_sync_after_restore() {
            return true;
        }
        if !self.asks_the_home() && lock.is_local {
            return false;
        }
        if self.link.is_synced {
            now > self.link.heard_at + lock.ttl_ms + LINK_LOSS_NOTICED_WITHIN_MS
        } else {
            lock.ttl_was_raised || now > self.link.heard_at + lock.ttl_ms
        }
    }

    /// Returns whether `peer`'s node is in contact, cut off or replaced.
    pub fn contact(self, peer: &PeerId) -> Contact {
        self.contact_with(self.nodes.node_of(peer))
    }

    pub fn contact_with(self, node: NodeId) -> Contact {
        if let Some(cluster) = self.cluster.filter(|_| node != self.nodes.id) {
            return cluster.hosts.contact(node, self.link.heard_at);
        }
        match node {
            node if node == self.nodes.id => Contact::Up,
            node if Some(node) != self.pairing.partner_node() => Contact::Replaced,
            _ if self.link.is_synced => Contact::Up,
            _ => Contact::Cut { since: self.link.heard_at },
        }
    }

    /// Whether this node has a partner, connected or not.
    pub fn is_paired(self) -> bool {
        self.pairing.role().is_some()
    }

    /// Returns the partner, if this project is shared with it.
    pub fn sharing_partner(self) -> Option<NodeId> {
        if self.is_shared && self.is_paired() { self.pairing.partner_node() } else { None }
    }

    /// Returns the other nodes that may have peers in this project.
    pub fn sharing_nodes(self) -> Vec<NodeId> {
        match self.cluster {
            Some(_) => self.nodes.others.keys().copied().collect(),
            None => self.sharing_partner().into_iter().collect(),
        }
    }

    /// Returns whether this node gives out odd, even or any numbers. It keeps its parity after `pair remove`, in case
    /// the two nodes pair again.
    pub fn parity(self) -> Parity {
        match &self.pairing.partner {
            Some(partner) if self.is_shared && partner.draws_odd => Parity::Odd,
            Some(_) if self.is_shared => Parity::Even,
            _ => Parity::Any,
        }
    }
}

#[cfg(test)]
pub mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::domain::{
        pairing::{Dial, Partner, Role},
        secret::Digest,
        time::tests::wall,
    };

    /// A node whose partner is called `other`, and whose former partner is called `old`.
    pub struct TestNode {
        nodes: Nodes,
        pub pairing: Pairing,
        pub link: LinkStatus,
        pub restore: Restore,
        pub is_shared: bool,
    }

    impl TestNode {
        pub fn new(role: Option<Role>) -> Self {
            let [id, other, old] = [1, 2, 3].map(|id| NodeId::from(Uuid::from_u128(id)));
            Self {
                nodes: Nodes { id, name: "own".into(), others: [(other, "other".into()), (old, "old".into())].into() },
                pairing: Pairing { partner: role.map(|role| Partner::new(other, role, wall(0))), ..Pairing::default() },
                link: LinkStatus::synced(wall(0)),
                restore: Restore::default(),
                is_shared: true,
            }
        }

        pub fn home() -> Self {
            Self::new(Some(Role::Home { token: Digest::of(b"") }))
        }

        pub fn joiner() -> Self {
            let dial = Dial { address: String::new(), certificate: Digest::of(b""), token: String::new() };
            Self::new(Some(Role::Joiner(dial)))
        }

        pub fn cut_off(self) -> Self {
            Self { link: LinkStatus::down_since(wall(0)), ..self }
        }

        pub fn restored(self) -> Self {
            Self { restore: Restore { fence_floor: 1000, stage: Stage::Unsynced }, ..self }
        }

        pub fn authority(&self) -> Authority<'_> {
            Authority::new(&self.nodes, &self.pairing, self.link, self.restore, self.is_shared)
        }
    }

    const FIRM: GrantedLock = GrantedLock { has_fence: true, is_local: true, ttl_ms: 10_000, ttl_was_raised: false };

    #[test]
    fn who_grants_firmly_who_asks_the_home_and_who_decides_for_the_partner() {
        let private = TestNode { is_shared: false, ..TestNode::joiner() };
        let private_restored = TestNode { is_shared: false, ..TestNode::home().restored() };
        for (name, node, expected) in [
            ("alone", TestNode::new(None), [true, false, false]),
            ("home", TestNode::home(), [true, false, true]),
            ("home, cut off", TestNode::home().cut_off(), [true, false, true]),
            ("joiner", TestNode::joiner(), [false, true, false]),
            ("joiner, cut off", TestNode::joiner().cut_off(), [false, true, false]),
            ("joiner, in a private project", private, [true, false, false]),
            ("restored home", TestNode::home().restored(), [false, false, false]),
            ("restored joiner", TestNode::joiner().restored(), [false, true, false]),
            ("restored, in a private project", private_restored, [false, false, false]),
        ] {
            let authority = node.authority();
            let for_partner = authority.check_decides_for_partner().is_ok();
            assert_eq!([authority.decider().is_some(), authority.asks_the_home(), for_partner], expected, "{name}");
        }
    }

    #[test]
    fn a_provisional_grant_never_takes_the_id_of_the_homes_answer() {
        let request = RequestId::default();
        assert_eq!(TestNode::home().authority().grant_id(request), request);
        assert_ne!(TestNode::joiner().authority().grant_id(request), request);
    }

    #[test]
    fn a_joiners_lock_is_firm_for_one_ttl_after_the_home_was_last_heard() {
        let provisional = |node: TestNode, ms| node.authority().is_provisional(FIRM, wall(ms));
        assert_eq!([10_000, 10_001].map(|ms| provisional(TestNode::joiner().cut_off(), ms)), [false, true]);
        assert_eq!([30_000, 30_001].map(|ms| provisional(TestNode::joiner(), ms)), [false, true]);
        assert!(!provisional(TestNode::home().cut_off(), 1_000_000));
        assert!(provisional(TestNode::home().restored(), 0));
    }

    #[test]
    fn a_raised_ttl_is_not_firm_once_the_link_is_lost() {
        let provisional =
            |node: TestNode| node.authority().is_provisional(GrantedLock { ttl_was_raised: true, ..FIRM }, wall(1));
        assert!(!provisional(TestNode::joiner()) && provisional(TestNode::joiner().cut_off()));
    }

    #[test]
    fn after_a_crash_the_joiner_assumes_an_early_cut_and_the_home_a_late_one() {
        let heard_at = |mut node: TestNode, stored_cut| {
            node.pairing.partner.as_mut().unwrap().cut_at = stored_cut;
            LinkStatus::at_start(&node.pairing, wall(5), wall(9)).heard_at()
        };
        assert_eq!([TestNode::joiner(), TestNode::home()].map(|node| heard_at(node, None)), [wall(5), wall(9)]);
        assert_eq!(heard_at(TestNode::home(), Some(wall(2))), wall(2));
    }

    #[test]
    fn fences_pass_a_restores_floor() {
        let node = TestNode::home().restored();
        assert_eq!([7, 1000].map(|last| node.authority().next_fence(last)), [1000, 1001]);
        assert!(node.authority().needs_new_fence(Some(1)));
        assert!(!TestNode::home().authority().needs_new_fence(Some(1)));
    }
}
