//! Gaining, pausing and losing a partner, and sharing projects with it.

use hcc_proto::{Code, Result, limits, pb};
use uuid::Uuid;

use crate::{
    domain::{
        input, pairing,
        pairing::{Dial, INVITATION_MS, Invitation, PairListener, Pairing, Partner, Role},
        secret::Digest,
    },
    engine::{core::Core, job::Work},
};

pub const REPLACE_OR_REMOVE: &str = "use --replace for a rebuilt one, or `hccctl pair remove` first";
pub const REMOVE_FIRST: &str = "run `hccctl pair remove` first";

/// The reply is when it expires.
pub struct Invite {
    pub door: PairListener,
    pub secret: Digest,
    pub replaces: bool,
}

impl Work for Invite {
    type Reply = i64;

    async fn run(&self, core: &mut Core) -> Result<i64> {
        let (pairing, expires_ms) = (&mut core.node.partner.pairing, core.node.now.wall_ms + INVITATION_MS);
        if !self.replaces {
            pairing.check_unpaired(REPLACE_OR_REMOVE)?;
        }
        pairing.invitation =
            Some(Invitation { secret: self.secret, expires_ms, replaces: self.replaces, listen: self.door.listen });
        pairing.door.get_or_insert_with(|| self.door.clone());
        core.node.store_pairing();
        Ok(expires_ms)
    }
}

pub struct Redeem {
    pub request: pb::RedeemRequest,
    pub token: String,
}

impl Work for Redeem {
    type Reply = pb::Redeemed;

    async fn run(&self, core: &mut Core) -> Result<pb::Redeemed> {
        let inherits = core.node.partner.pairing.check_secret(&self.request.secret, core.node.now.wall_ms)?;
        let ((joiner, name), own) = (named_node(self.request.joiner.as_ref())?, &core.node.store.nodes);
        pairing::check_distinct(own.id, joiner)?;
        let have_met = own.others.contains_key(&joiner) || self.request.known_nodes.contains(&own.id.to_string());
        let both_remember =
            core.node.partner.pairing.partner_node() == Some(joiner) && self.request.last_partner == own.id.to_string();
        pairing::check_return(have_met, both_remember || inherits)?;
        let (home, joiner_name) =
            (pb::NodeName { id: own.id.to_string(), name: own.name.clone() }, own.name_for_joiner(name));
        let Pairing { door, invitation, .. } = &mut core.node.partner.pairing;
        door.iter_mut().zip(invitation).for_each(|(door, invitation)| door.listen = invitation.listen);
        core.take_partner(joiner, &joiner_name, Role::Home { token: Digest::of(self.token.as_bytes()) }, inherits)
            .await?;
        Ok(pb::Redeemed { token: self.token.clone(), home: Some(home), joiner_name })
    }
}

pub struct Joined {
    pub dial: Dial,
    pub redeemed: pb::Redeemed,
}

impl Work for Joined {
    type Reply = ();

    async fn run(&self, core: &mut Core) -> Result<()> {
        core.node.partner.pairing.check_unpaired(REMOVE_FIRST)?;
        let (home, name) = named_node(self.redeemed.home.as_ref())?;
        core.node.store.nodes.name = node_name(&self.redeemed.joiner_name)?.into();
        core.node.store.put_clock(core.node.clock.mark());
        core.take_partner(home, name, Role::Joiner(self.dial.clone()), false).await
    }
}

/// While an invitation is open, it takes back only that.
pub struct RemovePartner;

impl Work for RemovePartner {
    type Reply = ();

    async fn run(&self, core: &mut Core) -> Result<()> {
        let pairing = &mut core.node.partner.pairing;
        if pairing.open_invitation(core.node.now.wall_ms).is_some() {
            pairing.invitation = None;
            core.node.store_pairing();
            return Ok(());
        }
        pairing.check_paired()?;
        pairing.partner.iter_mut().for_each(|partner| (partner.role, partner.paused) = (None, false));
        core.close_link();
        core.node.store_pairing();
        core.stop_doubting_the_backup().await?;
        core.settle_everything().await
    }
}

pub struct Pause(pub bool);

impl Work for Pause {
    type Reply = ();

    async fn run(&self, core: &mut Core) -> Result<()> {
        core.node.partner.pairing.check_paired()?;
        core.node.partner.pairing.partner.iter_mut().for_each(|partner| partner.paused = self.0);
        if self.0 {
            core.close_link();
        }
        core.node.store_pairing();
        Ok(())
    }
}

/// An id or a name.
pub struct Share(pub String);

impl Work for Share {
    type Reply = pb::Project;

    async fn run(&self, core: &mut Core) -> Result<pb::Project> {
        core.node.partner.pairing.check_paired()?;
        let project = core.project_named(&self.0)?;
        core.share(vec![project]).await?;
        Ok(core.describe(project, None))
    }
}

impl Core {
    async fn take_partner(&mut self, node: Uuid, name: &str, role: Role, inherits: bool) -> Result<()> {
        self.close_link();
        if !inherits && self.node.partner.pairing.partner_node().is_some_and(|last| last != node) {
            self.shared_projects().into_iter().for_each(|project| self.node.store.delete_shared(project));
            self.node.store.forget_what_was_synced().await?;
        }
        let (partner, now_ms) = (&mut self.node.partner, self.node.now.wall_ms);
        (partner.pairing.partner, partner.pairing.invitation) = (Some(Partner::new(node, role, now_ms)), None);
        partner.heard_ms = now_ms;
        self.node.store_pairing();
        self.node.store.nodes.add_partner(node, name);
        self.node.store.put_other_nodes();
        self.node.store.capture_shared_rows().await?;
        // Addresses and evidence have changed all over.
        self.reload_within_batch().await?;
        self.settle_everything().await
    }

    /// Their rows are stamped before any of the partner's can land.
    pub(super) async fn share(&mut self, mut projects: Vec<Uuid>) -> Result<()> {
        projects.retain(|project| !self.live.project(*project).shared);
        if projects.is_empty() {
            return Ok(());
        }
        for id in projects {
            let project = self.live.project(id);
            (project.shared, project.version) = (true, project.version + 1);
            self.node.store.put_shared(id);
        }
        self.node.batch.standing = true;
        self.node.store.capture_shared_rows().await
    }

    pub(super) async fn share_what_both_have_registered(&mut self) -> Result<()> {
        let Some(link) = &self.node.partner.link else { return Ok(()) };
        let registered = self.live.roots.values().map(|root| root.project);
        self.share(registered.filter(|id| link.offered.contains(&Digest::of(id.as_bytes()).0[..])).collect()).await
    }
}

pub(super) fn named_node(node: Option<&pb::NodeName>) -> Result<(Uuid, &str)> {
    let node = node.ok_or_else(|| Code::BadArgs.because("the other node did not name itself"))?;
    Ok((input::id("node id", &node.id)?, node_name(&node.name)?))
}

fn node_name(text: &str) -> Result<&str> {
    input::line("node's name", text, limits::NAME)
}
