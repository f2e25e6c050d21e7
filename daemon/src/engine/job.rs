//! What goes into the queue.

use futures_util::{FutureExt, future::LocalBoxFuture};
use hcc_proto::{Code, Failure, Result};
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::{
    domain::peers::{
        identity,
        identity::{Actor, IdentityHints},
    },
    engine::{core::Core, turn::Turn, views::View},
    host::tree::ProjectLocation,
};

/// What was found out about a caller before the queue.
#[derive(Clone, Debug)]
pub struct Caller {
    pub request: Uuid,
    /// The method under which the reply is kept, if the caller gave a request id.
    pub repeatable_as: Option<&'static str>,
    pub place: ProjectLocation,
    pub hints: IdentityHints,
    pub decision: DecisionMode,
}

/// Whose decision a command's grants are.
#[derive(Clone, Debug)]
pub enum DecisionMode {
    /// This node's, and provisional where it defers to a home.
    Own,
    /// This node is the home, and decides for a peer of its partner.
    ForPartner(Actor),
    /// The home's. The command does the rest and words the reply, and fails like this where it would grant.
    Decided(Failure),
}

impl Caller {
    pub fn check_may_grant(&self) -> Result<()> {
        if let DecisionMode::Decided(failure) = &self.decision { Err(failure.clone()) } else { Ok(()) }
    }

    pub fn decided(&self, failure: Failure) -> Self {
        Self { decision: DecisionMode::Decided(failure), ..self.clone() }
    }

    /// For a further command under the same request, whose reply is not the request's.
    pub fn aside(&self) -> Self {
        Self { repeatable_as: None, ..self.clone() }
    }
}

/// Work on the node as a whole.
///
/// Work checks everything before it changes anything, so a refusal needs no undoing and cannot hurt the rest of its
/// batch. If the batch cannot be stored, it is run again on reloaded state.
pub trait Work: Send + 'static {
    type Reply: Send + 'static;
    /// It does not even observe the clock.
    const READ_ONLY: bool = false;

    fn run(&self, core: &mut Core) -> impl Future<Output = Result<Self::Reply>>;
}

/// [`Work`] that one peer asks for in one project.
pub trait Command: Send + 'static {
    type Reply: prost::Message + Default + 'static;
    const READ_ONLY: bool = false;
    /// False for a command whose caller takes no part in the project by making it.
    const REGISTERS_CALLER: bool = !Self::READ_ONLY;

    fn run(&self, turn: &mut Turn, caller: &Caller) -> impl Future<Output = Result<Self::Reply>>;

    /// Whether a repeat of the request gets this reply too.
    fn is_final(_reply: &Self::Reply) -> bool {
        true
    }
}

pub struct InProject<C> {
    pub caller: Caller,
    pub command: C,
}

impl<C: Command> Work for InProject<C> {
    type Reply = C::Reply;
    const READ_ONLY: bool = C::READ_ONLY;

    async fn run(&self, core: &mut Core) -> Result<C::Reply> {
        let Self { caller, command } = self;
        if !C::READ_ONLY && !matches!(caller.decision, DecisionMode::ForPartner(_)) {
            core.introduce_guest(caller.place.project, &caller.hints, &caller.place.tree);
        }
        let mut turn = core.turn(caller.place.project)?;
        let repeatable_as = caller.repeatable_as.filter(|_| !C::READ_ONLY);
        if let Some(method) = repeatable_as
            && let Some(reply) = turn.node.replies.find(&mut turn.node.store, caller.request, method).await?
        {
            return Ok(reply);
        }
        match &caller.decision {
            DecisionMode::ForPartner(actor) => turn.act_for_partner(actor.clone())?,
            _ => turn.act_as(identity::identify(&turn.project.roster, &caller.hints, turn.now_ms())),
        }
        if !C::READ_ONLY {
            turn.heard_from(&turn.me());
        }
        let rows_before = turn.node.store.rows_changed();
        let outcome = command.run(&mut turn, caller).await;
        // Naming yourself registers you, so that a holder can answer you, but a mistake stores nothing.
        let made_sense = outcome.as_ref().err().is_none_or(|failure| failure.code.means_held());
        if C::REGISTERS_CALLER && made_sense && turn.project.roster.get(&turn.me()).is_none() {
            turn.admit();
        }
        turn.serve_waiters();
        if let (Some(method), Ok(reply)) = (repeatable_as, &outcome)
            && C::is_final(reply)
            && turn.node.store.rows_changed() > rows_before
        {
            turn.node.keep_reply(caller.request, method, reply);
        }
        outcome
    }
}

pub struct Look<F> {
    pub project: Uuid,
    pub look: F,
}

impl<R: Send + 'static, F: Fn(&View) -> R + Send + 'static> Work for Look<F> {
    type Reply = R;
    const READ_ONLY: bool = true;

    async fn run(&self, core: &mut Core) -> Result<R> {
        Ok((self.look)(&core.turn(self.project)?.view()))
    }
}

/// [`Work`] of any type, with the way back to its caller.
pub trait Job: Send {
    fn is_read_only(&self) -> bool;
    /// Runs the work and holds its outcome. Fails only if the store did.
    fn attempt<'a>(&'a mut self, core: &'a mut Core) -> LocalBoxFuture<'a, Result<()>>;
    /// Sends the outcome, or `failure` instead.
    fn answer(self: Box<Self>, failure: Option<Failure>);
}

struct Pending<W: Work> {
    work: W,
    outcome: Option<Result<W::Reply>>,
    reply: oneshot::Sender<Result<W::Reply>>,
}

pub fn new<W: Work>(work: W) -> (Box<dyn Job>, oneshot::Receiver<Result<W::Reply>>) {
    let (reply, receiver) = oneshot::channel();
    (Box::new(Pending { work, outcome: None, reply }), receiver)
}

impl<W: Work> Job for Pending<W> {
    fn is_read_only(&self) -> bool {
        W::READ_ONLY
    }

    fn attempt<'a>(&'a mut self, core: &'a mut Core) -> LocalBoxFuture<'a, Result<()>> {
        async {
            match self.outcome.insert(self.work.run(core).await) {
                Err(failure) if failure.code == Code::StorageFailed => Err(failure.clone()),
                _ => Ok(()),
            }
        }
        .boxed_local()
    }

    fn answer(self: Box<Self>, failure: Option<Failure>) {
        if let Some(outcome) = failure.map(Err).or(self.outcome) {
            // The caller may have gone.
            let _ = self.reply.send(outcome);
        }
    }
}
