//! The engine's work, in one file for each subject. A command checks a request with the domain's rules, and then makes
//! its changes through the transaction.

pub mod advice;
pub mod briefing;
pub mod denials;
pub mod forwarding;
pub mod gc;
pub mod grants;
pub mod hooks;
pub mod importing;
pub mod leases;
pub mod link;
pub mod locks;
pub mod mail;
pub mod merging;
pub mod notes;
pub mod pairing;
pub mod peers;
pub mod projects;
pub mod replication;
pub mod restoring;
pub mod sessions;
pub mod settling;
pub mod sync_repairs;
pub mod task_moves;
pub mod tasks;
pub mod team;
pub mod terminals;
pub mod tokens;
pub mod upkeep;
pub mod waiters;
pub mod wakes;

use hcc_proto::{Failure, Result};

use crate::{
    domain::{
        ids::RequestId,
        peers::{
            identity,
            identity::{Actor, IdentityHints},
        },
    },
    engine::transaction::{Transaction, project::ProjectTx},
    host::tree::ProjectLocation,
};

/// Work on the node as a whole.
///
/// It must check everything before it changes anything, because a refusal is committed with the rest of its batch.
/// If the batch cannot be stored, the work is run again by itself.
pub trait Work: Send + 'static {
    type Reply: Send + 'static;

    fn run(&self, tx: &mut Transaction) -> Result<Self::Reply>;
}

/// [`Work`] that one peer asks for in one project.
pub trait Command: Send + 'static {
    type Reply: prost::Message + Default + 'static;
    /// False for a command whose caller takes no part in the project by making it.
    const REGISTERS_CALLER: bool = true;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<Self::Reply>;

    /// Whether a repeat of the request gets this reply too.
    fn is_final(_reply: &Self::Reply) -> bool {
        true
    }
}

/// What was found out about a caller before the queue.
#[derive(Clone, Debug)]
pub struct Caller {
    pub request: RequestId,
    /// The method under which the reply is kept, if the caller gave a request id.
    pub repeatable_as: Option<&'static str>,
    pub place: ProjectLocation,
    pub hints: IdentityHints,
    pub decision: DecisionMode,
}

/// Whose decision a command's grants are.
#[derive(Clone, Debug)]
pub enum DecisionMode {
    /// This node decides. On a joiner its grants are provisional.
    Own,
    /// This node is the home, and decides for a peer of its partner.
    ForPartner(Actor),
    /// The home has decided. The command only words the reply, and fails like this where it would grant anything new.
    Decided(Failure),
}

impl Caller {
    pub fn check_may_grant(&self) -> Result<()> {
        if let DecisionMode::Decided(failure) = &self.decision { Err(failure.clone()) } else { Ok(()) }
    }

    /// The same caller, after the home has decided. See [`DecisionMode::Decided`].
    pub fn decided(&self, failure: Failure) -> Self {
        Self { decision: DecisionMode::Decided(failure), ..self.clone() }
    }

    /// The same caller, for a further command whose reply is not the request's own and so is not kept.
    pub fn aside(&self) -> Self {
        Self { repeatable_as: None, ..self.clone() }
    }
}

/// Runs a command as its caller, and at most once.
pub struct InProject<C> {
    pub caller: Caller,
    pub command: C,
}

impl<C: Command> Work for InProject<C> {
    type Reply = C::Reply;

    fn run(&self, tx: &mut Transaction) -> Result<C::Reply> {
        let Self { caller, command } = self;
        if !matches!(caller.decision, DecisionMode::ForPartner(_)) {
            sessions::join_from_elsewhere(tx, &caller.place, &caller.hints)?;
        }
        let mut tx = tx.project(caller.place.project)?;
        if let Some(method) = caller.repeatable_as
            && let Some(reply) = tx.node().kept_reply(caller.request, method)?
        {
            return Ok(reply);
        }
        if let DecisionMode::ForPartner(actor) = &caller.decision {
            tx.authority().check_decides_for_partner()?;
            tx.act_on_behalf_of(actor.clone());
        } else {
            tx.act_as(identity::identify(&tx.project().roster, &caller.hints, tx.now()));
        }
        tx.heard_from(&tx.me());

        let rows_before = tx.store().rows_changed();
        let outcome = command.run(&mut tx, caller);
        // A sound request registers its caller, so that a holder can answer it. A mistaken one stores nothing.
        let was_sound = outcome.as_ref().err().is_none_or(|failure| failure.code.means_held());
        if C::REGISTERS_CALLER && was_sound && tx.project().roster.get(&tx.me()).is_none() {
            tx.register_caller();
        }
        if let (Some(method), Ok(reply)) = (caller.repeatable_as, &outcome)
            && C::is_final(reply)
            && tx.store().rows_changed() > rows_before
        {
            tx.node().keep_reply(caller.request, method, reply);
        }
        outcome
    }
}
