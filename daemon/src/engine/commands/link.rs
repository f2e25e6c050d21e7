//! Handles the link to the partner: opening it, applying its frames and losing it. Each job names its link, so that a
//! late job from a closed link does nothing.

use std::collections::BTreeSet;

use hcc_proto::{Code, Failure, Result, limits, pb};
use hcc_replica::Frame;
use uuid::Uuid;

use crate::{
    domain::{
        ids::ProjectId,
        input,
        numbers::Counters,
        pairing::{Role, check_distinct},
    },
    engine::{
        commands::{Work, grants, pairing, pairing::named_node, replication},
        transaction::{Transaction, resources::OpenLink},
    },
    store::{replication::ledger, writer::Writer},
};

pub fn link_closed() -> Failure {
    Code::PartnerUnreachable.because("the link was closed on this node")
}

fn open_link<'t>(tx: &'t mut Transaction, id: Uuid) -> Result<(&'t mut OpenLink, &'t mut Writer)> {
    tx.link_and_store(id).ok_or_else(link_closed)
}

/// Opens a link. The reply is the first frame to send on it.
pub struct Connect {
    pub link: Uuid,
    /// The role under which the connection was authenticated.
    pub role: Role,
    pub greeting: pb::Greeting,
}

impl Work for Connect {
    type Reply = Frame;

    fn run(&self, tx: &mut Transaction) -> Result<Frame> {
        let (status, node) = (&tx.state().status, input::id("node id", &self.greeting.node)?);
        check_distinct(status.nodes.id, node)?;
        if status.pairing.active_role().as_ref() != Some(&self.role) {
            return Err(link_closed());
        }
        if status.pairing.partner_node() != Some(node) {
            return Err(Code::PairingRefused.because("the other node is not the one that was paired; pair them again"));
        }
        let others = self.greeting.others.iter().map(|other| named_node(Some(other))).collect::<Result<Vec<_>>>()?;
        tx.update_nodes(|nodes| others.into_iter().for_each(|(id, name)| nodes.add_if_new(id, name)));
        close(tx)?;
        let settings = tx.config().sync.replica();
        let inbound = ledger::open_inbound(tx.store(), settings)?;
        let hello = ledger::hello(tx.store(), &inbound)?;
        tx.open_link(OpenLink { id: self.link, inbound, offered: BTreeSet::new(), is_refused: false });
        Ok(hello)
    }
}

/// Applies the partner's list of the projects that it shares or has registered.
pub struct TakeSharing {
    pub link: Uuid,
    pub sharing: pb::Sharing,
}

impl Work for TakeSharing {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let checked_id = |project: &pb::SharedProject| {
            input::line("project's name", &project.name, limits::PATH)?;
            input::id("project id", &project.id)
        };
        let ids = self.sharing.shared.iter().map(checked_id).collect::<Result<Vec<ProjectId>>>()?;
        open_link(tx, self.link)?.0.offered = self.sharing.offered.iter().cloned().collect();
        for (id, project) in ids.into_iter().zip(&self.sharing.shared) {
            let pb::SharedProject { task, message, handoff, fence, .. } = *project;
            tx.add_project_if_new(id, &project.name);
            tx.project(id)?.raise_counters(Counters { task, message, handoff, fence });
            pairing::share(tx, id)?;
        }
        pairing::share_what_both_have_registered(tx)
    }
}

/// Writes the partner's rows, and brings memory up to date with them.
pub struct ApplyFrames {
    pub link: Uuid,
    pub frames: Vec<Frame>,
    /// Whether the partner is refusing this node's rows.
    pub is_refused: bool,
}

/// The result of [`ApplyFrames`].
pub struct AppliedFrames {
    /// The frames to send back to the partner.
    pub replies: Vec<Frame>,
    /// How far ahead of this node's clock the partner's rows are dated. It is set while this node refuses them.
    pub refusing_ahead_ms: Option<i64>,
}

impl Work for ApplyFrames {
    type Reply = AppliedFrames;

    fn run(&self, tx: &mut Transaction) -> Result<AppliedFrames> {
        let is_home = tx.state().status.pairing.is_home();
        open_link(tx, self.link)?.0.is_refused = self.is_refused;
        let mut replies = Vec::new();
        for frame in &self.frames {
            let (link, store) = open_link(tx, self.link)?;
            let applied = ledger::apply(store, &mut link.inbound, frame, is_home)?;
            replication::apply_to_memory(tx, &applied.changes, applied.ends_round)?;
            replies.extend(applied.reply);
        }
        let refusing_ahead_ms = open_link(tx, self.link)?.0.inbound.refusing_ahead_ms();
        if refusing_ahead_ms.is_some() || self.is_refused {
            // The connection stays open, but it is not synced while either side refuses rows.
            tx.lose_sync();
            store_loss(tx)?;
        }
        Ok(AppliedFrames { replies, refusing_ahead_ms })
    }
}

/// Builds a frame that asks the partner to resend the rows that this node refused.
pub struct AskAgain(pub Uuid);

impl Work for AskAgain {
    type Reply = Frame;

    fn run(&self, tx: &mut Transaction) -> Result<Frame> {
        let (link, store) = open_link(tx, self.0)?;
        ledger::hello(store, &link.inbound)
    }
}

/// Notes that a heartbeat has come from the partner.
pub struct NoteHeartbeat(pub Uuid);

impl Work for NoteHeartbeat {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        open_link(tx, self.0)?;
        tx.heard_from_partner();
        Ok(())
    }
}

/// Closes the link after its connection has ended, unless it is closed already.
pub struct Disconnect(pub Uuid);

impl Work for Disconnect {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        if open_link(tx, self.0).is_ok() { close(tx) } else { Ok(()) }
    }
}

/// Closes the open link, and stores the consequences.
pub fn close(tx: &mut Transaction) -> Result<()> {
    tx.drop_link();
    store_loss(tx)
}

/// Stores the consequences of a lost link, unless they are stored already.
///
/// `State::lose_sync` records the loss in memory. When a command causes the loss, this runs in the same transaction.
/// After a failed write or a crash, it runs before any other write.
pub fn store_loss(tx: &mut Transaction) -> Result<()> {
    if !tx.state().has_unstored_link_loss() {
        return Ok(());
    }
    let since = tx.state().link.heard_at();
    tx.update_pairing(|pairing| pairing.set_cut(Some(since)));
    for id in tx.state().shared_projects() {
        let mut tx = tx.project(id)?;
        let why = Code::HomeUnreachable.because("the home has lost the link");
        tx.fail_waiters(|request| !request.terms.owner.is_local(), &why);
        for grant in std::mem::take(&mut tx.transient().raised_ttls) {
            let Some(lock) = tx.project().locks.get(grant).filter(|lock| lock.firm.is_some()).cloned() else {
                continue;
            };
            // A lock whose raised TTL never reached the home becomes provisional. A restored node skips this: it shows
            // all its locks as provisional anyway, and its partner knows better which are still held.
            if !tx.authority().awaits_sync_after_restore() && !ledger::partner_has_lock(tx.store(), grant)? {
                grants::make_provisional(&mut tx, lock);
            }
        }
    }
    Ok(())
}
