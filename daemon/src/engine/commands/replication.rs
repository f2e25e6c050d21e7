//! Brings memory up to date with rows that came from the partner, and tells those who wait for them.

use hcc_proto::{Result, address};

use crate::{
    domain::{
        locks::{GrantKey, Lock},
        peers::{Evidence, Peer},
    },
    engine::{core::Core, live::Unread, signals::Topic, turn::Turn},
    store,
    store::{
        projects::Counters,
        replication::changes::{InboxChanges, ReplicatedChanges},
    },
};

impl Core {
    pub(super) async fn absorb(&mut self, arrivals: ReplicatedChanges, ends_round: bool) -> Result<()> {
        let is_refused = self.node.partner.link.as_ref().is_some_and(|link| link.is_refused);
        let regains_touch = ends_round && !is_refused && !self.node.partner.is_synced;
        if regains_touch {
            self.regain_touch().await?;
        }
        if self.node.partner.is_synced && !is_refused {
            self.node.partner.heard_ms = self.node.now.wall_ms;
        }
        // Its owner renewed it without knowing that it had been taken away.
        for grant in arrivals.revived_locks.iter().filter(|_| self.node.partner.pairing.is_home()) {
            self.node.store.delete_lock(*grant);
        }
        for (project, numbers) in &arrivals.numbers {
            self.turn(*project)?.raise_counters(*numbers);
        }
        self.renumber(arrivals.clashes.iter().copied().collect()).await?;
        if regains_touch || arrivals.any_renumbered_task {
            self.reload_shared_locks().await?;
        }
        for (project, node, name) in &arrivals.peers {
            let stored = store::peers::get(self.node.store.db().await?, *project, *node, name).await?;
            if let Ok(mut turn) = self.turn(*project) {
                turn.adopt_peer(&turn.node.store.nodes.address(name, *node), stored);
            }
        }
        for grant in &arrivals.locks {
            self.reload_lock(*grant).await?;
        }
        if self.node.partner.pairing.is_home() {
            // One may have crossed the claim's end on its way.
            arrivals
                .ended_claims
                .iter()
                .for_each(|(task, request)| self.node.store.delete_claim_confirmation(*task, *request));
        }
        if regains_touch {
            self.stop_doubting_the_backup().await?;
        }
        for id in self.shared_projects() {
            let mut turn = self.turn(id)?;
            for ((_, peer), news) in arrivals.inboxes.iter().filter(|((project, _), _)| *project == id) {
                turn.take_mail(peer, news).await?;
            }
            turn.take_note_of(&arrivals);
            if ends_round && turn.decider().is_some() {
                turn.settle(regains_touch).await?;
            }
            turn.serve_waiters();
        }
        Ok(())
    }

    async fn regain_touch(&mut self) -> Result<()> {
        self.node.partner.is_synced = true;
        self.node.partner.pairing.partner.iter_mut().for_each(|partner| partner.cut_ms = None);
        self.node.store_pairing();
        for (project, peer) in store::peers::all(self.node.store.db().await?).await? {
            if let Some(mut turn) = self.turn(project).ok().filter(|_| peer.remote.is_some()) {
                turn.adopt_peer(&peer.name.clone(), Some(peer));
            }
        }
        self.each_project(|turn| turn.project.version += u64::from(turn.project.shared));
        Ok(())
    }

    /// That brings back those that lapsed across a cut, and gives each its task's present number.
    pub(super) async fn reload_shared_locks(&mut self) -> Result<()> {
        for (project, lock) in store::locks::all(self.node.store.db().await?).await? {
            if let Some(mut turn) = self.turn(project).ok().filter(|turn| turn.project.shared) {
                turn.adopt_lock(lock);
            }
        }
        Ok(())
    }

    async fn reload_lock(&mut self, grant: GrantKey) -> Result<()> {
        match store::locks::get(self.node.store.db().await?, grant).await? {
            Some((project, lock)) => self.turn(project).into_iter().for_each(|mut turn| turn.adopt_lock(lock.clone())),
            None => {
                if self.node.partner.pairing.is_home() {
                    self.node.store.delete_lock_confirmation(grant);
                }
                for project in self.live.projects.values_mut() {
                    project.lapsed_locks.remove(grant);
                    Turn::new(project, &mut self.node).forget_lock(grant);
                }
            }
        }
        Ok(())
    }
}

impl Turn<'_> {
    fn adopt_peer(&mut self, address: &str, stored: Option<Peer>) {
        match (stored, self.project.roster.get(address).cloned()) {
            (Some(later), _) if address::is_local(address) && self.node.doubts_its_backup() => self.recall_peer(later),
            // The partner has an old row of this node's. What it sees now is newer.
            (_, Some(own)) if address::is_local(address) => self.put_peer(own),
            (Some(own), None) if address::is_local(address) => self.put_peer(own),
            (Some(peer), known) => {
                let peer = peer.across(self.node.contact(address));
                self.project.version += u64::from(known.is_none_or(|known| known.evidence() != peer.evidence()));
                self.project.roster.put(peer);
            }
            (None, _) => self.project.roster.remove(address),
        }
    }

    fn adopt_lock(&mut self, lock: Lock) {
        if self.decider().is_some() {
            self.project.unsettled_locks.insert(lock.grant);
        }
        if self.project.locks.get(lock.grant) == Some(&lock) {
            return;
        }
        self.raise_counters(Counters { fence: lock.fence().unwrap_or(0), ..Counters::default() });
        let is_own = address::is_local(&lock.terms.owner);
        let is_unwatched = is_own && lock.terms.process.is_some_and(|process| self.watch(process).is_err());
        if is_unwatched {
            tracing::warn!(resource = lock.resource.text, "the process of a lock cannot be watched");
        }
        // Its owner may have died while the home decided.
        let has_ended = self.view().evidence_for(&lock) == Evidence::Dead;
        let review_ms = if has_ended { Some(0) } else { self.view().review_ms(&lock) };
        self.node.next_lease_end_ms = self.node.next_lease_end_ms.min(review_ms.unwrap_or(i64::MAX));
        self.project.lapsed_locks.remove(lock.grant);
        self.project.locks.put(lock);
        self.project.version += 1;
    }

    async fn take_mail(&mut self, peer: &str, news: &InboxChanges) -> Result<()> {
        let before = self.project.unread_of(peer);
        let (all, new) = if news.needs_recount {
            self.inbox(peer).count_unread(self.db().await?).await?
        } else {
            (before.all + news.unread.0, before.new + news.unread.1)
        };
        self.project.unread.insert(peer.into(), Unread { all, new });
        self.node.batch.topics.insert(Topic::Inbox(self.project.id, peer.into()));
        if let Some(by_a_person) = news.rung_by_a_person {
            self.ring(peer, by_a_person);
        }
        Ok(())
    }

    fn take_note_of(&mut self, arrivals: &ReplicatedChanges) {
        let id = self.project.id;
        if arrivals.touch("events") {
            self.node.batch.topics.insert(Topic::Events(id));
        }
        if arrivals.touch("messages") {
            // In a large round a delivery may have come ahead of its message.
            let inboxes = self.project.unread.iter().filter(|(_, unread)| unread.all > 0);
            self.node.batch.topics.extend(inboxes.map(|(peer, _)| Topic::Inbox(id, peer.clone())));
        }
        let tasks_changed = arrivals.touch("task") || arrivals.touch("claim");
        self.project.version += u64::from(tasks_changed);
        self.project.claims_are_unsettled |= tasks_changed;
        self.project.has_withdrawals |= arrivals.touch("withdrawals");
        self.queue_may_move |= !arrivals.locks.is_empty();
    }
}
