//! What a provider's hooks report: sessions coming and going, edits, and the moments at which an agent listens.

use hcc_proto::{
    Result,
    pb::{
        Moment, {self},
    },
};
use uuid::Uuid;

use crate::{
    domain::peers::{
        Binding, Ending, Process, Roster, Session, identity,
        identity::{Actor, NameOffer, ObservedSession},
    },
    engine::{
        core::Core,
        edits::{Loss, Target},
        job::Work,
        mail::Mark,
        turn::Turn,
    },
    host::tree::ProjectLocation,
    render::{context::AgentContext, route::Route},
};

#[derive(Clone)]
pub struct Report {
    pub session: Session,
    pub moment: Moment,
    /// The project that the session works in.
    pub place: Option<ProjectLocation>,
    /// Each may be in another project, and is guarded there.
    pub edits: Vec<Target>,
    /// What the tool's git command would destroy.
    pub loss: Option<Loss>,
    pub process: Option<Process>,
    pub process_is_shared: bool,
    /// The hook's ancestors, at the start of a session.
    pub lineage: Vec<Process>,
    pub branch: Option<String>,
    pub env_peer: Option<String>,
    pub reaches_model: bool,
    pub route: Route,
}

impl Work for Report {
    type Reply = pb::Verdict;

    async fn run(&self, core: &mut Core) -> Result<pb::Verdict> {
        if matches!(self.moment, Moment::End | Moment::Clearing) {
            core.each_project(|turn| self.end_session(turn));
            return Ok(pb::Verdict::default());
        }
        if self.moment == Moment::Cleared {
            core.each_project(|turn| self.succeed_cleared_session(turn));
        }
        let mut context = AgentContext::default();
        if let Some(place) = &self.place {
            context = self.listen(&mut self.turn(core, place)?).await?;
        }
        let mut denial = None;
        match self.moment {
            Moment::BeforeTool | Moment::AfterTool => denial = self.guard(core, &mut context)?,
            Moment::Stop | Moment::Idle if context.text().is_none() => core.each_project(|turn| self.end_turn(turn)),
            _ => {}
        }
        Ok(pb::Verdict { denial, context: context.text(), shown: context.shown, previewed: context.previewed })
    }
}

impl Report {
    fn sighting<'a>(&'a self, offer: NameOffer<'a>) -> ObservedSession<'a> {
        ObservedSession {
            session: &self.session,
            process: self.process,
            shared: self.process_is_shared,
            after_clear: self.moment == Moment::Cleared,
            offer,
        }
    }

    /// This session's peer in a project.
    pub(super) fn name(&self, core: &Core, project: Uuid) -> String {
        let elsewhere = core.name_elsewhere(&self.session);
        let at_home = self.place.as_ref().is_some_and(|home| home.project == project);
        let offer = match (elsewhere.as_deref(), self.env_peer.as_deref()) {
            (None, name) if at_home => NameOffer::of_launcher(name),
            (Some(name), _) | (None, Some(name)) => NameOffer::Guest(name),
            (None, None) => NameOffer::None,
        };
        let roster = core.live.projects.get(&project).map(|project| &project.roster);
        identity::name_session(roster.unwrap_or(&Roster::default()), &self.sighting(offer), core.node.now.wall_ms)
    }

    /// A turn as that peer. The session joins the project if it has not yet.
    pub(super) fn turn<'a>(&self, core: &'a mut Core, place: &ProjectLocation) -> Result<Turn<'a>> {
        let name = self.name(core, place.project);
        let mut turn = core.turn(place.project)?;
        // A hook that outlived its provider must not bring the peer back, with no process left to end it again.
        let is_late = self.process.is_none()
            && !matches!(self.moment, Moment::Start | Moment::Cleared | Moment::Prompt)
            && turn.project.roster.of_session(&self.session).is_some();
        if !is_late {
            turn.bind_session(&name, &self.sighting(NameOffer::None), Some(&place.tree), self.branch.as_deref());
        }
        turn.heard_from(&name);
        turn.act_as(Actor { name, kind: self.session.provider.clone(), session_peer: None });
        Ok(turn)
    }

    /// Wherever the cleared session was a peer, this one is that peer now.
    fn succeed_cleared_session(&self, turn: &mut Turn) {
        let seen = self.sighting(NameOffer::None);
        let name = identity::name_session(&turn.project.roster, &seen, turn.now_ms());
        if turn.project.roster.get(&name).is_some() {
            turn.bind_session(&name, &seen, None, None);
        }
    }

    async fn listen(&self, turn: &mut Turn<'_>) -> Result<AgentContext> {
        let (me, now_ms) = (turn.me(), turn.node.now.running_ms);
        match self.moment {
            Moment::Start | Moment::Cleared => {
                turn.briefing().start_over();
                turn.session_started_under(&self.lineage);
                turn.sleeper(&me).alarm.idle(false);
            }
            Moment::Compacted => turn.briefing().start_over(),
            Moment::Prompt | Moment::Woken | Moment::Typed => {
                turn.briefing().new_turn();
                turn.project.roster.set_working(&me, true);
                let alarm = &mut turn.sleeper(&me).alarm;
                match self.moment {
                    Moment::Prompt => alarm.prompted_by_its_user(now_ms),
                    Moment::Typed => alarm.prompted_by_typed_mail(now_ms),
                    _ => alarm.working(now_ms),
                }
            }
            // A subagent may be at work in the background of an idle session.
            Moment::BeforeTool | Moment::AfterTool if self.reaches_model => turn.sleeper(&me).alarm.working(now_ms),
            Moment::BeforeTool | Moment::AfterTool => turn.sleeper(&me).alarm.stirred(),
            _ => {}
        }
        match self.moment {
            _ if !self.reaches_model => Ok(AgentContext::default()),
            // Before a tool, whether the model hears anything depends on the user's permission for it.
            Moment::BeforeTool | Moment::Idle => Ok(AgentContext::default()),
            Moment::Stop => turn.mail_before_stopping(&self.route).await,
            _ => turn.brief(&self.route).await,
        }
    }

    fn end_turn(&self, turn: &mut Turn) {
        if let Some(name) = turn.project.roster.of_session(&self.session).map(|peer| peer.name.clone()) {
            turn.project.claims.end(|claim| claim.peer == name);
            turn.project.roster.set_working(&name, false);
            if matches!(self.moment, Moment::Stop | Moment::Idle) {
                turn.fall_idle(&name);
            }
        }
    }

    fn end_session(&self, turn: &mut Turn) {
        self.end_turn(turn);
        let Some(mut peer) = turn.project.roster.of_session(&self.session).cloned() else { return };
        // The same session may be resumed in a second process, which goes on.
        let is_this = |binding: &Binding| {
            binding.session.as_ref() == Some(&self.session)
                && binding.process.zip(self.process).is_none_or(|(a, b)| a == b)
        };
        if self.moment == Moment::End {
            turn.close_bindings(&peer.name, Ending::SessionEnded, is_this);
        } else {
            peer.bindings.iter_mut().for_each(|binding| binding.clearing = is_this(binding));
            turn.project.roster.put(peer);
        }
    }
}

pub struct Confirm {
    pub project: Uuid,
    pub session: Session,
    pub request: pb::ConfirmRequest,
}

impl Work for Confirm {
    type Reply = pb::Done;

    async fn run(&self, core: &mut Core) -> Result<pb::Done> {
        let pb::ConfirmRequest { delivered, shown, previewed, .. } = &self.request;
        let mut turn = core.turn(self.project)?;
        let Some(peer) = turn.project.roster.of_session(&self.session).filter(|peer| peer.ended.is_none()) else {
            return Ok(pb::Done {});
        };
        turn.act_as(Actor { name: peer.name.clone(), kind: peer.kind.clone(), session_peer: None });
        for (numbers, mark) in [(shown, Mark::Read), (previewed, Mark::Previewed)] {
            turn.briefing().withdraw_offers(numbers);
            for number in numbers.iter().filter(|_| *delivered) {
                turn.mark(*number, mark).await?;
            }
        }
        if !delivered {
            turn.briefing().start_over();
        }
        Ok(pb::Done {})
    }
}
