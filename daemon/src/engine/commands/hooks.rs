//! Handles what hooks report: sessions starting and ending, and the moments at which an agent can be told something.
//!
//! `services::guard` decides whether an edit may go ahead. It does so outside the engine's queue.

use hcc_proto::{Result, pb, pb::Moment};

use crate::{
    domain::{
        edits::{AgentId, claims::ClaimFilter},
        ids::{PeerId, ProjectId},
        mail::ReadMark,
        peers::{
            Binding, Ending, Process, Session, identity,
            identity::{Actor, NameOffer, ObservedSession},
        },
        time::{Uptime, WallTime},
    },
    engine::{
        commands::{Work, attention, briefing, keep_alive, mail, offers, peers, sessions, terminals, wakes},
        state::{State, project::Project},
        transaction::{Transaction, project::ProjectTx},
    },
    host::tree::ProjectLocation,
    render::{context::AgentContext, route::Route},
};

/// One call of a hook. The reply has the text for the agent's model.
#[derive(Clone)]
pub struct HookReport {
    pub session: Session,
    pub subagent: Option<String>,
    pub moment: Moment,
    pub received_at: Uptime,
    /// The project that the session works in.
    pub place: Option<ProjectLocation>,
    /// The other projects whose files its tool concerns.
    pub other_places: Vec<ProjectLocation>,
    /// The agent CLI's process, if the hook found it.
    pub process: Option<Process>,
    /// Whether that process is a server that several sessions share.
    pub process_is_shared: bool,
    /// A remote caller's name for the agent CLI's process above the hook.
    pub remote_process: Option<String>,
    /// The hook's ancestor processes, which are given at the start of a session.
    pub lineage: Vec<Process>,
    /// The branch of its tree, if that is known. A detached head has none.
    pub branch: Option<Option<String>>,
    pub env_peer: Option<PeerId>,
    /// Whether the model will see what the hook prints.
    pub reaches_model: bool,
    pub route: Route,
    /// What a permission prompt asks, or why a turn failed.
    pub detail: Option<String>,
}

impl Work for HookReport {
    type Reply = pb::Verdict;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Verdict> {
        if matches!(self.moment, Moment::End | Moment::Clearing) {
            self.in_each_project(tx, Self::end_session)?;
            return Ok(pb::Verdict::default());
        }
        if self.moment == Moment::SubagentStop {
            attention::note_hook(tx, self)?;
            self.in_each_project(tx, Self::end_claims)?;
            return Ok(pb::Verdict::default());
        }
        if self.moment == Moment::Cleared {
            self.in_each_project(tx, Self::succeed_cleared_session)?;
        }
        let mut context = AgentContext::default();
        if let Some(place) = &self.place {
            let mut tx = self.enter(tx, place)?;
            self.note_activity(&mut tx);
            if self.moment == Moment::Failed {
                briefing::take_back_unproven(&mut tx)?;
            }
            context = self.context_for_model(&mut tx)?;
        }
        for place in &self.other_places {
            self.enter(tx, place)?;
        }
        attention::note_hook(tx, self)?;
        // If there is mail to show, the agent keeps going and its turn does not end.
        if self.ends_turn() && context.text().is_none() {
            self.in_each_project(tx, Self::end_turn)?;
        }
        Ok(pb::Verdict {
            context: context.text(),
            shown: context.shown,
            previewed: context.previewed,
            ..Default::default()
        })
    }
}

impl HookReport {
    pub fn agent(&self) -> AgentId {
        AgentId { session: self.session.clone(), subagent: self.subagent.clone() }
    }

    fn ends_turn(&self) -> bool {
        matches!(self.moment, Moment::Stop | Moment::Idle | Moment::Failed | Moment::Interrupted)
    }

    fn observed<'a>(&'a self, offer: NameOffer<'a>) -> ObservedSession<'a> {
        ObservedSession {
            session: &self.session,
            process: self.process,
            shared: self.process_is_shared,
            after_clear: self.moment == Moment::Cleared,
            offer,
        }
    }

    /// Returns the peer that this session is in `project`, or would become by joining it.
    pub fn peer_in(&self, state: &State, project: &Project, now: WallTime) -> PeerId {
        let is_own_project = self.place.as_ref().is_some_and(|own| own.project == project.id);
        let offer = match (sessions::name_anywhere(state, &self.session), self.env_peer.as_ref()) {
            (None, name) if is_own_project => NameOffer::of_launcher(name),
            (Some(name), _) | (None, Some(name)) => NameOffer::Guest(name),
            (None, None) => NameOffer::None,
        };
        identity::name_session(&project.roster, &self.observed(offer), now)
    }

    /// Whether the hook has outlived its agent CLI. Such a hook must not revive the peer, since no exit would end it
    /// again.
    pub fn is_late(&self, project: &Project) -> bool {
        self.process.is_none()
            && self.remote_process.is_none()
            && !matches!(self.moment, Moment::Start | Moment::Cleared | Moment::Prompt)
            && project.roster.of_session(&self.session).is_some()
    }

    /// Opens a project as this session's peer. The session joins the project if it has not yet.
    fn enter<'t, 'r>(&self, tx: &'t mut Transaction<'r>, place: &ProjectLocation) -> Result<ProjectTx<'t, 'r>> {
        let mut tx = tx.project(place.project)?;
        let id = self.peer_in(tx.view().state, tx.project(), tx.now());
        if !self.is_late(tx.project()) {
            sessions::bind(&mut tx, &id, &self.observed(NameOffer::None), Some(&place.tree));
        }
        if self.remote_process.is_some() {
            keep_alive::note_process(&mut tx, &self.session, self.remote_process.as_deref());
        }
        // A subagent may work in a worktree of its own, which does not move its peer.
        if self.subagent.is_none() && self.place.as_ref().is_some_and(|own| own.project == place.project) {
            sessions::note_place(&mut tx, &id, &place.tree, self.branch.clone());
        }
        tx.heard_from(&id);
        tx.act_as(Actor { id, kind: self.session.provider.clone(), session_peer: None });
        Ok(tx)
    }

    fn in_each_project(&self, tx: &mut Transaction, act: fn(&Self, &mut ProjectTx)) -> Result<()> {
        tx.each_project(|tx| {
            act(self, tx);
            Ok(())
        })
    }

    /// Binds this session to the peer of the cleared session that it replaces, if the project has that peer.
    fn succeed_cleared_session(&self, tx: &mut ProjectTx) {
        let seen = self.observed(NameOffer::None);
        let id = identity::name_session(&tx.project().roster, &seen, tx.now());
        if tx.project().roster.get(&id).is_some() {
            sessions::bind(tx, &id, &seen, None);
        }
    }

    fn note_activity(&self, tx: &mut ProjectTx) {
        let (me, now) = (tx.me(), tx.uptime());
        match self.moment {
            Moment::Start | Moment::Cleared => {
                briefing::of_caller(tx).start_over();
                offers::start_over(tx);
                terminals::session_started_under(tx, &self.lineage);
                wakes::wake_state(tx, &me).idle(false);
            }
            Moment::Compacted => briefing::of_caller(tx).start_over(),
            Moment::Prompt | Moment::Woken | Moment::Typed => {
                briefing::of_caller(tx).note_turn_start();
                tx.unstored_roster().set_working(&me, true);
                let wake_state = wakes::wake_state(tx, &me);
                wake_state.note_turn_start(self.received_at);
                match self.moment {
                    Moment::Prompt => wake_state.prompted_by_its_user(now),
                    Moment::Typed => wake_state.prompted_by_typed_mail(now),
                    _ => wake_state.working(now),
                }
            }
            Moment::BeforeTool | Moment::AfterTool if self.reaches_model => {
                briefing::of_caller(tx).note_tool_call();
                wakes::wake_state(tx, &me).working(now);
            }
            // The hook comes from a subagent, which may be working in the background of an idle session.
            Moment::BeforeTool | Moment::AfterTool => wakes::wake_state(tx, &me).note_subagent_activity(),
            _ => {}
        }
    }

    fn context_for_model(&self, tx: &mut ProjectTx) -> Result<AgentContext> {
        match self.moment {
            _ if !self.reaches_model => Ok(AgentContext::default()),
            // Before a tool call, the model might not see the text. That depends on the user's permission for the tool.
            Moment::BeforeTool => Ok(AgentContext::default()),
            Moment::Idle | Moment::Permission | Moment::Failed | Moment::Interrupted => Ok(AgentContext::default()),
            Moment::Stop => briefing::before_stopping(tx, &self.route),
            _ => briefing::brief(tx, &self.route, self.moment == Moment::AfterTool),
        }
    }

    /// Ends the agent's claims. Those of its subagents end with the session or with their own stop.
    fn end_claims(&self, tx: &mut ProjectTx) {
        let agent = (!matches!(self.moment, Moment::End | Moment::Clearing)).then(|| self.agent());
        // If this report waited in the queue, the agent may already be in its next turn, and have claimed files there.
        let (session, taken_by) = (Some(self.session.clone()), Some(self.received_at));
        tx.end_claims(ClaimFilter { session, agent, taken_by, ..ClaimFilter::default() });
    }

    fn end_turn(&self, tx: &mut ProjectTx) {
        self.end_claims(tx);
        let Some(id) = tx.project().roster.of_session(&self.session).map(|peer| peer.id.clone()) else { return };
        if tx
            .project()
            .transient
            .wake_states
            .get(&id)
            .is_some_and(|wake_state| wake_state.has_turn_after(self.received_at))
        {
            return;
        }
        tx.unstored_roster().set_working(&id, false);
        if self.ends_turn() {
            wakes::fall_idle(tx, &id);
        }
    }

    fn end_session(&self, tx: &mut ProjectTx) {
        self.end_turn(tx);
        let Some(mut peer) = tx.project().roster.of_session(&self.session).cloned() else { return };
        // The same session may have been resumed in a second process, whose binding must stay open.
        let is_this = |binding: &Binding| {
            binding.session.as_ref() == Some(&self.session)
                && binding.process.zip(self.process).is_none_or(|(a, b)| a == b)
        };
        if self.moment == Moment::End {
            if !self.remote_process.as_ref().is_some_and(|own| keep_alive::leave(tx, &self.session, own)) {
                peers::close_bindings(tx, &peer.id, Ending::SessionEnded, is_this);
            }
        } else {
            peer.bindings.iter_mut().for_each(|binding| binding.clearing = is_this(binding));
            tx.unstored_roster().put(peer);
        }
    }
}

/// Records whether a hook printed the context that it was given. Mail counts as read only once it was printed.
pub struct Confirm {
    pub project: ProjectId,
    pub session: Session,
    pub request: pb::ConfirmRequest,
}

impl Work for Confirm {
    type Reply = pb::Done;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Done> {
        let pb::ConfirmRequest { delivered, shown, previewed, .. } = &self.request;
        let mut tx = tx.project(self.project)?;
        let Some(peer) = tx.project().roster.of_session(&self.session).filter(|peer| peer.ended.is_none()) else {
            return Ok(pb::Done {});
        };
        let me = peer.id.clone();
        tx.act_as(Actor { id: me.clone(), kind: peer.kind.clone(), session_peer: None });
        for (numbers, mark) in [(shown, ReadMark::Read), (previewed, ReadMark::Previewed)] {
            briefing::of_caller(&mut tx).withdraw_offers(numbers);
            if *delivered {
                for number in numbers {
                    mail::mark(&mut tx, &me, *number, mark)?;
                }
            }
        }
        if !delivered {
            briefing::of_caller(&mut tx).start_over();
        }
        Ok(pb::Done {})
    }
}
