//! What the link brings to the queue. Each piece names its link, so that nothing of one that has ended acts late.

use hcc_proto::{Code, Failure, Result, address, limits, pb};
use hcc_replica::Frame;
use uuid::Uuid;

use crate::{
    domain::{input, pairing, pairing::Role, peers::Contact},
    engine::{
        core::Core,
        job::Work,
        pairing::named_node,
        partner::{OpenLink, Partnership},
    },
    store::projects::Counters,
};

pub fn link_closed() -> Failure {
    Code::PartnerUnreachable.because("the link was closed on this node")
}

impl Partnership {
    fn open(&mut self, link: Uuid) -> Result<&mut OpenLink> {
        self.link.as_mut().filter(|open| open.id == link).ok_or_else(link_closed)
    }
}

/// Opens a link. The reply is the first frame to send on it.
pub struct Greeted {
    pub link: Uuid,
    /// Under which it was authenticated.
    pub terms: Role,
    pub greeting: pb::Greeting,
}

impl Work for Greeted {
    type Reply = Frame;

    async fn run(&self, core: &mut Core) -> Result<Frame> {
        let (pairing, node) = (&core.node.partner.pairing, input::id("node id", &self.greeting.node)?);
        pairing::check_distinct(core.node.store.nodes.id, node)?;
        if pairing.link_terms().as_ref() != Some(&self.terms) {
            return Err(link_closed());
        }
        if pairing.partner_node() != Some(node) {
            return Err(Code::PairingRefused.because("the other node is not the one that was paired; pair them again"));
        }
        let others = self.greeting.others.iter().map(|other| named_node(Some(other))).collect::<Result<Vec<_>>>()?;
        others.into_iter().for_each(|(id, name)| core.node.store.nodes.add_if_new(id, name));
        core.node.store.put_other_nodes();
        core.close_link();
        let (inbound, hello) = core.node.store.open_inbound(core.node.config.sync.replica()).await?;
        core.node.partner.link =
            Some(OpenLink { id: self.link, inbound, offered: Default::default(), is_refused: false });
        Ok(hello)
    }
}

pub struct TakeSharing {
    pub link: Uuid,
    pub sharing: pb::Sharing,
}

impl Work for TakeSharing {
    type Reply = ();

    async fn run(&self, core: &mut Core) -> Result<()> {
        let checked = |project: &pb::SharedProject| {
            input::line("project's name", &project.name, limits::PATH).and(input::id("project id", &project.id))
        };
        let ids = self.sharing.shared.iter().map(checked).collect::<Result<Vec<_>>>()?;
        core.node.partner.open(self.link)?.offered = self.sharing.offered.iter().cloned().collect();
        for (id, pb::SharedProject { name, task, message, handoff, fence, .. }) in ids.iter().zip(&self.sharing.shared)
        {
            core.add_project_if_new(*id, name);
            core.turn(*id)?.raise_counters(Counters {
                task: *task,
                message: *message,
                handoff: *handoff,
                fence: *fence,
            });
        }
        core.share(ids).await?;
        core.share_what_both_have_registered().await
    }
}

pub struct Land {
    pub link: Uuid,
    pub frames: Vec<Frame>,
    /// The partner refuses this node's rows.
    pub is_refused: bool,
}

pub struct Landed {
    pub replies: Vec<Frame>,
    pub refusing_ahead_ms: Option<i64>,
}

impl Work for Land {
    type Reply = Landed;

    async fn run(&self, core: &mut Core) -> Result<Landed> {
        let (is_home, mut replies) = (core.node.partner.pairing.is_home(), Vec::new());
        core.node.partner.open(self.link)?.is_refused = self.is_refused;
        for frame in &self.frames {
            let inbound = &mut core.node.partner.open(self.link)?.inbound;
            let landed = core.node.store.land(inbound, frame, is_home).await?;
            core.absorb(landed.arrivals, landed.ends_round).await?;
            replies.extend(landed.reply);
        }
        let refusing_ahead_ms = core.node.partner.open(self.link)?.inbound.refusing_ahead_ms();
        if refusing_ahead_ms.is_some() || self.is_refused {
            core.lose_touch();
        }
        Ok(Landed { replies, refusing_ahead_ms })
    }
}

/// The reply asks the partner to send again what was refused.
pub struct AskAgain(pub Uuid);

impl Work for AskAgain {
    type Reply = Frame;

    async fn run(&self, core: &mut Core) -> Result<Frame> {
        core.node.store.hello(&core.node.partner.open(self.0)?.inbound).await
    }
}

pub struct Heard(pub Uuid);

impl Work for Heard {
    type Reply = ();
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<()> {
        core.node.partner.open(self.0)?;
        if core.node.partner.is_synced {
            core.node.partner.heard_ms = core.node.now.wall_ms;
        }
        Ok(())
    }
}

pub struct Closed(pub Uuid);

impl Work for Closed {
    type Reply = ();

    async fn run(&self, core: &mut Core) -> Result<()> {
        if core.node.partner.open(self.0).is_ok() {
            core.close_link();
        }
        Ok(())
    }
}

impl Core {
    pub(super) fn close_link(&mut self) {
        (self.node.partner.link, self.node.batch.standing) = (None, true);
        self.lose_touch();
    }

    fn lose_touch(&mut self) {
        if !std::mem::take(&mut self.node.partner.is_synced) {
            return;
        }
        let since_ms = self.node.partner.heard_ms;
        self.node.partner.pairing.partner.iter_mut().for_each(|partner| partner.cut_ms = Some(since_ms));
        self.node.store_pairing();
        self.node.next_lease_end_ms = 0;
        self.each_project(|turn| {
            let theirs: Vec<_> = turn.project.roster.all().filter(|peer| peer.remote.is_some()).cloned().collect();
            theirs.into_iter().for_each(|peer| turn.project.roster.put(peer.across(Contact::Cut { since_ms })));
            let why = Code::HomeUnreachable.because("the home has lost the link");
            turn.drop_waiters(|waiter| !address::is_local(&waiter.ask.terms.owner), &why);
            turn.doubt_extended_locks();
            turn.project.version += u64::from(turn.project.shared);
        });
    }
}
