//! What each agent has been told, so that a hook sends only what is new.

use hcc_proto::Result;

use crate::{
    engine::turn::Turn,
    render::{
        context,
        context::{AgentContext, Board, LISTED, Sections},
        route::Route,
    },
};

/// How many times in a row mail keeps a stopping agent going.
const MAX_STOPS_BLOCKED: u32 = 3;
/// Mail that one hook is printing is not given to another that runs beside it. A hook lives for a second at most.
const OFFER_MS: i64 = 2000;
const LETTERS_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Briefing {
    /// The project's version when `sent` was made. `None` asks for the whole context.
    version: Option<u64>,
    sent: Sections,
    /// Message numbers, each with the running time until which it is a hook's.
    offered: Vec<(i64, i64)>,
    stops_blocked: u32,
}

impl Briefing {
    pub fn start_over(&mut self) {
        self.version = None;
    }

    pub fn new_turn(&mut self) {
        self.stops_blocked = 0;
    }

    pub fn withdraw_offers(&mut self, numbers: &[i64]) {
        self.offered.retain(|(number, _)| !numbers.contains(number));
    }
}

impl Turn<'_> {
    pub fn briefing(&mut self) -> &mut Briefing {
        self.project.briefings.entry(self.me()).or_default()
    }

    /// What the acting agent has not been told yet. With nothing to tell, this touches no disk.
    pub async fn brief(&mut self, route: &Route) -> Result<AgentContext> {
        let (mut context, version) = (AgentContext::default(), self.project.version);
        let told = self.briefing().version;
        if told.is_some() {
            // Before the changes, which might otherwise always crowd out a long message.
            self.offer_mail(&mut context, route).await?;
        } else {
            let (me, now_ms) = (self.me(), self.now_ms());
            let others = self.project.roster.local().filter(|peer| peer.name != me && peer.is_active(now_ms));
            context.add(&context::introduction(&me, &others.map(|peer| peer.name.as_str()).collect::<Vec<_>>(), route));
            self.briefing().sent = Sections::default();
        }
        if told != Some(version) {
            let sections = self.sections(route).await?;
            let briefing = self.briefing();
            let mut all_fit = true;
            for (section, sent) in
                sections.into_iter().zip(&mut briefing.sent).filter(|(section, sent)| section != *sent)
            {
                if context.add(&section) { *sent = section } else { all_fit = false }
            }
            briefing.version = Some(if all_fit { version } else { version.wrapping_sub(1) });
        }
        if told.is_none() {
            self.offer_mail(&mut context, route).await?;
        }
        Ok(context)
    }

    /// The new mail that keeps the acting agent from stopping.
    pub async fn mail_before_stopping(&mut self, route: &Route) -> Result<AgentContext> {
        let mut context = AgentContext::default();
        if self.briefing().stops_blocked < MAX_STOPS_BLOCKED {
            self.offer_mail(&mut context, route).await?;
        }
        let briefing = self.briefing();
        briefing.stops_blocked = if context.text().is_some() { briefing.stops_blocked + 1 } else { 0 };
        Ok(context)
    }

    async fn offer_mail(&mut self, context: &mut AgentContext, route: &Route) -> Result<()> {
        let (me, now_ms) = (self.me(), self.node.now.running_ms);
        if self.project.unread_of(&me).new == 0 {
            return Ok(());
        }
        self.briefing().offered.retain(|(_, until_ms)| *until_ms > now_ms);
        let limit = LETTERS_AT_ONCE + self.briefing().offered.len();
        let mut letters = self.inbox(&me).letters(self.db().await?, false, limit).await?;
        let offered = &mut self.briefing().offered;
        letters.retain(|letter| offered.iter().all(|(number, _)| *number != letter.message.id));
        context.add_mail(&letters, route);
        offered.extend(context.shown.iter().chain(&context.previewed).map(|number| (*number, now_ms + OFFER_MS)));
        Ok(())
    }

    async fn sections(&mut self, route: &Route) -> Result<Sections> {
        let prospects = self.prospects().await?;
        let (me, locks) = (self.me(), &self.project.locks);
        let others = locks.all().rev().filter(|lock| !lock.terms.admits(&me));
        let under_other_names = locks.all().filter(|lock| lock.terms.owner != me && lock.terms.admits(&me));
        let own: Vec<_> = locks.of_owner(&me).rev().chain(under_other_names).collect();
        let there = self.project.roster.all().filter(|peer| peer.remote.is_some() && peer.is_active(self.now_ms()));
        Ok(context::sections(
            &Board {
                task: prospects.task.as_ref().map(|task| &task.row),
                other_locks: (others.take(LISTED).collect(), locks.count() - own.len()),
                own_locks: (own.iter().take(LISTED).copied().collect(), own.len()),
                partner: self.view().partner_link().map(|link| (link, there.map(|peer| peer.name.as_str()).collect())),
                next: &prospects.situation(route.program()).next().1,
            },
            route,
        ))
    }
}
