//! Pairs this node with a partner, pauses or ends the pairing, and shares projects.

use hcc_proto::{Code, Result, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{
        ids::{NodeId, ProjectId},
        input,
        pairing::{Dial, INVITATION_MS, Invitation, PairListener, Partner, Role, check_distinct, check_may_pair_again},
        secret::Digest,
        time::WallTime,
    },
    engine::{
        commands::{Work, cluster::membership, link, restoring, settling},
        state::{describe, status::NodeStatus},
        transaction::Transaction,
    },
    store::replication::ledger,
};

pub const REPLACE_OR_REMOVE: &str = "use --replace for a rebuilt one, or `hccctl pair remove` first";
pub const REMOVE_FIRST: &str = "run `hccctl pair remove` first";

pub fn check_not_in_cluster(status: &NodeStatus) -> Result<()> {
    match status.cluster() {
        Some(_) => {
            Err(Code::BadState
                .because("this node is in a cluster, and so cannot be in a pair; see `hccctl cluster leave`"))
        }
        None => Ok(()),
    }
}

/// Opens an invitation on the future home. The reply is the time at which it expires.
pub struct Invite {
    pub listener: PairListener,
    pub secret: Digest,
    pub replaces: bool,
}

impl Work for Invite {
    type Reply = WallTime;

    fn run(&self, tx: &mut Transaction) -> Result<WallTime> {
        let Self { listener, secret, replaces } = self;
        check_not_in_cluster(&tx.state().status)?;
        if !replaces {
            tx.state().status.pairing.check_unpaired(REPLACE_OR_REMOVE)?;
        }
        let expires_at = tx.now().wall + INVITATION_MS;
        tx.update_pairing(|pairing| {
            pairing.invitation =
                Some(Invitation { secret: *secret, expires_at, replaces: *replaces, listen: listener.listen });
            pairing.listener.get_or_insert_with(|| listener.clone());
        });
        Ok(expires_at)
    }
}

/// Accepts a joiner that presents the invitation's secret, and gives it `token` for the link. It runs on the home.
pub struct Redeem {
    pub request: pb::RedeemRequest,
    pub token: String,
}

impl Work for Redeem {
    type Reply = pb::Redeemed;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Redeemed> {
        let NodeStatus { pairing, nodes, .. } = &*tx.state().status;
        let inherits = pairing.check_secret(&self.request.secret, tx.now().wall)?;
        let (joiner, name) = named_node(self.request.joiner.as_ref())?;
        check_distinct(nodes.id, joiner)?;
        let own_id = nodes.id.to_string();
        let have_met = nodes.others.contains_key(&joiner) || self.request.known_nodes.contains(&own_id);
        let both_remember = pairing.partner_node() == Some(joiner) && self.request.last_partner == own_id;
        check_may_pair_again(have_met, both_remember || inherits)?;
        let home = pb::NodeName { id: own_id, name: nodes.name.clone() };
        let joiner_name = nodes.name_for_joiner(name);

        tx.update_pairing(|pairing| {
            if let (Some(listener), Some(invitation)) = (&mut pairing.listener, &pairing.invitation) {
                listener.listen = invitation.listen;
            }
        });
        take_partner(tx, joiner, &joiner_name, Role::Home { token: Digest::of(self.token.as_bytes()) }, inherits)?;
        Ok(pb::Redeemed { token: self.token.clone(), home: Some(home), joiner_name })
    }
}

/// Stores the pairing on the joiner, after the home has accepted it.
pub struct Joined {
    pub dial: Dial,
    pub redeemed: pb::Redeemed,
}

impl Work for Joined {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        tx.state().status.pairing.check_unpaired(REMOVE_FIRST)?;
        check_not_in_cluster(&tx.state().status)?;
        let (home, home_name) = named_node(self.redeemed.home.as_ref())?;
        let own_name = node_name(&self.redeemed.joiner_name)?;
        tx.update_nodes(|nodes| nodes.name = own_name.into());
        take_partner(tx, home, home_name, Role::Joiner(self.dial.clone()), false)
    }
}

/// Ends the pairing. If an invitation is open, it only cancels that invitation.
pub struct RemovePartner;

impl Work for RemovePartner {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        if tx.state().status.pairing.open_invitation(tx.now().wall).is_some() {
            tx.update_pairing(|pairing| pairing.invitation = None);
            return Ok(());
        }
        tx.state().status.pairing.check_paired()?;
        link::close(tx)?;
        tx.update_pairing(|pairing| {
            if let Some(partner) = &mut pairing.partner {
                partner.role = None;
                partner.paused = false;
            }
        });
        restoring::finish(tx)?;
        settling::settle_everything(tx)
    }
}

/// Pauses or resumes syncing. Pausing closes the link.
pub struct Pause {
    pub paused: bool,
}

impl Work for Pause {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        tx.state().status.pairing.check_paired()?;
        tx.update_pairing(|pairing| pairing.partner.iter_mut().for_each(|partner| partner.paused = self.paused));
        if self.paused { link::close(tx) } else { Ok(()) }
    }
}

/// Shares a project with the partner or the cluster.
pub struct Share {
    /// The project's id or name.
    pub project: String,
}

impl Work for Share {
    type Reply = pb::Project;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Project> {
        if tx.state().status.cluster().is_some() {
            membership::share(tx, tx.state().project_named(&self.project)?)?;
        } else {
            tx.state().status.pairing.check_paired()?;
            share(tx, tx.state().project_named(&self.project)?)?;
        }
        describe::named_project(tx.state(), &self.project)
    }
}

/// Makes `node` the partner. With `inherits`, a new partner takes the last one's place in the shared projects. Without
/// it, a change of partner ends all sharing.
fn take_partner(tx: &mut Transaction, node: NodeId, name: &str, role: Role, inherits: bool) -> Result<()> {
    link::close(tx)?;
    if !inherits && tx.state().status.pairing.partner_node().is_some_and(|last| last != node) {
        for project in tx.state().shared_projects() {
            tx.unshare(project);
        }
        ledger::reset(tx.store())?;
    }
    let partner = Partner::new(node, role, tx.now().wall);
    tx.update_pairing(|pairing| {
        pairing.partner = Some(partner);
        pairing.invitation = None;
    });
    tx.reset_link_status();
    tx.update_nodes(|nodes| nodes.add_partner(node, name));
    ledger::register_tables(tx.store())?;
    // The addresses and the evidence of other nodes' peers may all have changed.
    tx.reload()?;
    settling::settle_everything(tx)
}

/// Shares a project, unless it is shared already.
pub fn share(tx: &mut Transaction, project: ProjectId) -> Result<()> {
    if tx.state().is_shared(project) { Ok(()) } else { tx.share(project) }
}

pub fn share_what_both_have_registered(tx: &mut Transaction) -> Result<()> {
    let Some(link) = tx.link() else { return Ok(()) };
    let is_offered = |id: &ProjectId| link.offered.contains(&Digest::of(Uuid::from(*id).as_bytes()).0[..]);
    let both: Vec<_> = tx.state().roots.values().copied().filter(is_offered).collect();
    both.into_iter().try_for_each(|project| share(tx, project))
}

/// Validates the id and the name that another node sent.
pub fn named_node(node: Option<&pb::NodeName>) -> Result<(NodeId, &str)> {
    let node = node.ok_or_else(|| Code::BadArgs.because("the other node did not name itself"))?;
    Ok((input::id("node id", &node.id)?, node_name(&node.name)?))
}

fn node_name(text: &str) -> Result<&str> {
    input::line("node's name", text, limits::NAME)
}
