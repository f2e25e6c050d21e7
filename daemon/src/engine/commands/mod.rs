//! Holds the engine's commands, in one file for each subject. A command checks a request against the domain's rules,
//! and then makes its changes through the transaction.

pub mod advice;
pub mod attention;
pub mod briefing;
pub mod cluster;
pub mod conflicts;
pub mod denials;
mod force;
pub mod forwarding;
pub mod gc;
pub mod grants;
pub mod hooks;
pub mod importing;
pub mod keep_alive;
mod kept_replies;
pub mod leases;
pub mod link;
pub mod locks;
pub mod losses;
pub mod mail;
pub mod merging;
pub mod needs;
pub mod notes;
pub mod offers;
pub mod pairing;
pub mod peers;
pub mod plans;
pub mod projects;
pub mod replication;
pub mod restoring;
mod seen_task;
pub mod sessions;
pub mod settling;
pub mod sync_repairs;
pub mod task_moves;
pub mod task_notices;
pub mod task_updates;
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
        ids::{ProjectId, RequestId},
        peers::{
            identity,
            identity::{Actor, IdentityHints},
        },
    },
    engine::transaction::{Transaction, project::ProjectTx},
    host::tree::ProjectLocation,
};

/// A job that the engine runs in a transaction, with access to the whole node.
///
/// It must check everything before it changes anything, because an error does not roll back its changes: they are
/// committed with the rest of its batch. If the batch cannot be stored, the work is run again by itself.
pub trait Work: Send + 'static {
    type Reply: Send + 'static;

    fn run(&self, tx: &mut Transaction) -> Result<Self::Reply>;

    /// Returns the project under whose head it must run, if that is shared with a cluster. Such work may change only
    /// rows that the cluster shares. Any other work runs at once, and its changes become intents.
    fn needs_head_of(&self) -> Option<ProjectId> {
        None
    }

    /// Does what must not wait for the head, such as renewing the caller's leases.
    fn before_waiting(&self, _tx: &mut Transaction) -> Result<()> {
        Ok(())
    }

    /// Returns its request id, if running it twice under that id acts only once.
    fn repeatable_request(&self) -> Option<RequestId> {
        None
    }
}

/// A job that one peer asks for in one project. [`InProject`] runs it as [`Work`].
pub trait Command: Send + 'static {
    type Reply: prost::Message + Default + 'static;
    /// Whether running the command registers its caller as a peer of the project.
    const REGISTERS_CALLER: bool = true;

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<Self::Reply>;

    /// Whether a cluster must order it. One that only changes this host's peers, or ends their grants, need not wait.
    fn needs_head(&self) -> bool {
        true
    }

    /// Returns the tasks in a reply, whose long bodies are not kept with it.
    fn tasks_in(_reply: &mut Self::Reply) -> Vec<&mut hcc_proto::pb::Task> {
        Vec::new()
    }

    /// Whether to keep this reply, so that a retry of the request gets it too.
    fn is_final(_reply: &Self::Reply) -> bool {
        true
    }
}

/// What the service found out about a caller before it queued the command.
#[derive(Clone, Debug)]
pub struct Caller {
    pub request: RequestId,
    /// The method name under which the reply is kept for retries. It is `None` if the reply is not to be kept, as when
    /// the caller gave no request id.
    pub repeatable_as: Option<&'static str>,
    pub place: ProjectLocation,
    pub hints: IdentityHints,
    pub decision: DecisionMode,
}

/// Which node decides a command's grants.
#[derive(Clone, Debug)]
pub enum DecisionMode {
    /// This node decides. On a joiner its grants are provisional.
    Own,
    /// This node is the home, and decides for a peer of its partner.
    ForPartner(Actor),
    /// The home decides, and has usually answered already. The command builds the reply, but fails with this error
    /// where it would grant anything new.
    Decided(Failure),
}

impl Caller {
    /// Fails if the request is the home's to decide, so that this node must grant nothing new.
    pub fn check_may_grant(&self) -> Result<()> {
        if let DecisionMode::Decided(failure) = &self.decision { Err(failure.clone()) } else { Ok(()) }
    }

    /// Returns the same caller, marked as [`DecisionMode::Decided`].
    pub fn decided(&self, failure: Failure) -> Self {
        Self { decision: DecisionMode::Decided(failure), ..self.clone() }
    }

    /// Returns the same caller for a follow-up command, whose reply must not be kept as the request's own.
    pub fn without_kept_reply(&self) -> Self {
        Self { repeatable_as: None, ..self.clone() }
    }
}

/// Runs a command as its caller. A retry of a request whose reply was kept gets that reply instead.
pub struct InProject<C> {
    pub caller: Caller,
    pub command: C,
}

impl<C: Command> Work for InProject<C> {
    type Reply = C::Reply;

    fn needs_head_of(&self) -> Option<ProjectId> {
        self.command.needs_head().then_some(self.caller.place.project)
    }

    fn before_waiting(&self, tx: &mut Transaction) -> Result<()> {
        sessions::join_from_elsewhere(tx, &self.caller.place, &self.caller.hints)?;
        let mut tx = tx.project(self.caller.place.project)?;
        tx.heard_from(&tx.view().who(&self.caller.hints));
        Ok(())
    }

    fn repeatable_request(&self) -> Option<RequestId> {
        self.caller.repeatable_as.map(|_| self.caller.request)
    }

    fn run(&self, tx: &mut Transaction) -> Result<C::Reply> {
        let Self { caller, command } = self;
        if !matches!(caller.decision, DecisionMode::ForPartner(_)) {
            sessions::join_from_elsewhere(tx, &caller.place, &caller.hints)?;
        }
        let mut tx = tx.project(caller.place.project)?;
        if let Some(method) = caller.repeatable_as
            && let Some(mut reply) = tx.node().kept_reply(caller.request, method)?
        {
            kept_replies::fill_in(&mut tx, C::tasks_in(&mut reply))?;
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
        let mut outcome = command.run(&mut tx, caller);
        // A request that succeeded, or failed only because another peer holds something, registers its caller so that
        // others can write to it. Any other failure registers nobody.
        let was_sound = outcome.as_ref().err().is_none_or(|failure| failure.code.means_held());
        if C::REGISTERS_CALLER && was_sound && tx.project().roster.get(&tx.me()).is_none() {
            tx.register_caller();
        }
        if let (Some(method), Ok(reply)) = (caller.repeatable_as, &mut outcome)
            && C::is_final(reply)
            && tx.store().rows_changed() > rows_before
        {
            tx.node().keep_encoded_reply(caller.request, method, kept_replies::encode(reply, C::tasks_in));
        }
        outcome
    }
}
