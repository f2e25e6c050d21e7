//! Peers coming, being heard from, and going.

use hcc_proto::{Code, Failure, Result, address, limits, pb};
use serde_json::json;

use crate::{
    domain::{
        input,
        locks::{Lock, LockTerms},
        peers::{
            Binding, Ending, Evidence, Peer, Process,
            identity::{Actor, generated_name},
        },
    },
    engine::{
        job::{Caller, Command},
        signals::Topic,
        turn::Turn,
    },
};

/// A call after this much silence keeps its peer from looking gone, so it is stored at once.
const LONG_SILENCE_MS: i64 = 60_000;

pub struct Join {
    pub request: pb::JoinRequest,
    pub process: Option<Process>,
}

impl Command for Join {
    type Reply = pb::Joined;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Joined> {
        let Self { request, process } = self;
        let kind = input::label("kind", request.kind.as_deref())?;
        if request.launch {
            turn.act_as(self.launched(turn, caller, kind.as_deref().unwrap_or("other"))?);
        }
        let name = turn.me();
        let mut peer =
            turn.project.roster.get(&name).cloned().unwrap_or_else(|| Peer::new(&name, "other", turn.now_ms()));
        let path = |what, text: &Option<String>| {
            text.as_deref().map(|text| input::line(what, text, limits::PATH).map(String::from)).transpose()
        };
        peer.kind = kind.unwrap_or(peer.kind);
        peer.role = input::label("role", request.role.as_deref())?.or(peer.role);
        peer.status = input::label("status", request.status.as_deref())?.unwrap_or(peer.status);
        peer.worktree = path("worktree", &request.worktree)?.or(peer.worktree);
        peer.branch = path("branch", &request.branch)?.or(peer.branch);
        if !request.capabilities.is_empty() {
            peer.capabilities = input::line("capability list", &request.capabilities.join(","), limits::TITLE)?.into();
        }
        if let Some(process) = process {
            turn.watch(*process)?;
            peer.bind(None, Some(*process));
        }
        let joined = turn.join(peer);
        Ok(pb::Joined { peer: Some(joined), root: caller.place.root.display().to_string() })
    }
}

impl Join {
    /// A launched command is a peer of its own, never the agent or terminal that launched it.
    fn launched(&self, turn: &Turn, caller: &Caller, kind: &str) -> Result<Actor> {
        let running = |name: &str| {
            turn.project
                .roster
                .get(name)
                .and_then(|peer| peer.processes().find(|process| Some(*process) != self.process))
        };
        let name = (caller.hints.named.clone())
            .or_else(|| caller.hints.env_peer.clone().filter(|name| running(name).is_none()))
            .unwrap_or_else(|| generated_name(kind, &format!("{:?}", self.process)));
        if let Some(Process { pid, .. }) = running(&name).filter(|_| !self.request.force) {
            let why = format!("{name} is running already, as pid {pid}; choose another name, or use --force");
            return Err(Code::PeerInUse.because(why).with("peer", name).with("pid", pid));
        }
        Ok(Actor { name: input::peer_name(&name)?.into(), kind: kind.into(), session_peer: None })
    }
}

impl Command for pb::HeartbeatRequest {
    type Reply = pb::HeartbeatReply;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::HeartbeatReply> {
        let status = input::label("status", self.status.as_deref())?;
        let ttl_sec = self.ttl_sec.map(|ttl| input::seconds("TTL", ttl, 1)).transpose()?;
        turn.admit();
        let name = turn.me();
        let mut peer = turn.project.roster.get(&name).cloned().expect("admitted above");
        let locks: Vec<_> = turn.project.locks.of_owner(&name).cloned().collect();
        let renewed = locks.len() as u32;
        if status.as_ref().is_some_and(|status| *status != peer.status) || ttl_sec.is_some() {
            peer.status = status.unwrap_or(peer.status);
            turn.put_peer(peer.clone());
            for lock in locks {
                let terms = LockTerms { ttl_sec: ttl_sec.unwrap_or(lock.terms.ttl_sec), ..lock.terms };
                turn.put_lock(Lock { terms, ..lock });
            }
            turn.record("peer.heartbeat", None, json!({"status": peer.status, "renewed": renewed}));
        }
        Ok(pb::HeartbeatReply { peer: name, status: peer.status, renewed })
    }
}

/// Opening one's inbox. Looking into a dead peer's does not bring it back, but waiting there does.
pub struct Attend {
    pub waits: bool,
}

impl Command for Attend {
    type Reply = pb::Identity;

    async fn run(&self, turn: &mut Turn<'_>, _: &Caller) -> Result<pb::Identity> {
        if self.waits {
            turn.admit();
        }
        Ok(pb::Identity { peer: turn.me(), ..pb::Identity::default() })
    }
}

impl Turn<'_> {
    /// Registers the acting peer if it is new, and brings it back if it was dead.
    pub fn admit(&mut self) {
        let Some(Actor { name, kind, .. }) = self.actor.as_ref().filter(|_| !self.on_behalf) else { return };
        match self.project.roster.get(name) {
            Some(peer) if peer.ended.is_none() => {}
            Some(peer) => drop(self.join(peer.clone())),
            None => drop(self.join(Peer::new(name, kind, self.now_ms()))),
        }
    }

    pub fn join(&mut self, peer: Peer) -> pb::Peer {
        let peer = Peer { ended: None, last_seen_ms: self.now_ms(), renewed_ms: self.now_ms(), ..peer };
        let joined = self.view().peer(&peer);
        self.put_peer(peer);
        let payload =
            json!({"kind": joined.kind, "role": joined.role, "evidence": joined.evidence_state, "pid": joined.pid});
        self.record_for(Some(&joined.id), "peer.joined", None, payload);
        joined
    }

    pub fn put_peer(&mut self, peer: Peer) {
        self.node.store.put_peer(self.project.id, &peer);
        self.node.store.put_bindings(self.project.id, &peer);
        self.project.roster.put(peer);
        self.project.version += 1;
    }

    pub fn watch(&mut self, process: Process) -> Result<()> {
        self.node.exits.watch(process).map_err(|error| Failure::io(format!("cannot watch pid {}", process.pid), error))
    }

    /// Any call renews the caller's leases.
    pub fn heard_from(&mut self, name: &str) {
        let now_ms = self.now_ms();
        let Some(peer) = self.project.roster.get(name).filter(|peer| peer.ended.is_none() && peer.remote.is_none())
        else {
            return;
        };
        // Only calls keep an unknown peer's holdings. To the second, a crash must not forget one.
        let matters = peer.evidence() == Evidence::Unknown
            && now_ms / 1000 != peer.last_seen_ms / 1000
            && (self.project.locks.count_of(name) > 0 || now_ms - peer.last_seen_ms > LONG_SILENCE_MS);
        if matters {
            self.node
                .store
                .put_peer(self.project.id, &Peer { last_seen_ms: now_ms, renewed_ms: now_ms, ..peer.clone() });
        }
        self.set_times_lazily(name, now_ms);
    }

    pub fn renew_leases_of(&mut self, name: &str) {
        if let Some(last_seen_ms) = self.project.roster.get(name).map(|peer| peer.last_seen_ms) {
            self.set_times_lazily(name, last_seen_ms);
        }
    }

    fn set_times_lazily(&mut self, name: &str, last_seen_ms: i64) {
        self.project.roster.set_times(name, last_seen_ms, self.node.now.wall_ms);
        self.node.unsaved.add_peer(self.project.id, name, self.node.now);
    }

    pub fn process_exited(&mut self, process: Process) {
        self.drop_waiters(
            |waiter| waiter.ask.lineage.first() == Some(&process) && address::is_local(&waiter.ask.terms.owner),
            &Code::BadState.because("the caller exited"),
        );
        self.terminal_exited(process);
        let names: Vec<_> = self.project.roster.of_process(process).map(|peer| peer.name.clone()).collect();
        for name in names {
            self.close_bindings(&name, Ending::ProcessExited, |binding| binding.process == Some(process));
        }
        let is_tied = |lock: &&Lock| lock.terms.process == Some(process) && address::is_local(&lock.terms.owner);
        let tied: Vec<_> = self.project.locks.all().filter(is_tied).cloned().collect();
        for lock in tied {
            self.free_lock(&lock, "lock.released", json!({"cause": "command_exited"}));
        }
    }

    /// If that was the last of them, the peer is dead: its locks, claims and waits end. Its tasks stay its own.
    pub fn close_bindings(&mut self, name: &str, ending: Ending, closes: impl Fn(&Binding) -> bool) {
        let Some(mut peer) = self.project.roster.get(name).filter(|peer| peer.open_bindings().any(&closes)).cloned()
        else {
            return;
        };
        peer.close(ending, closes);
        let died = peer.evidence() == Evidence::Dead;
        if died {
            // However long it was silent, GC counts its age from now.
            peer.renewed_ms = self.now_ms();
        }
        self.put_peer(peer);
        self.node.batch.topics.insert(Topic::Alarm(self.project.id, name.into()));
        if !died {
            return;
        }
        let cause = <&str>::from(ending);
        self.record_for(Some(name), "peer.left", None, json!({"cause": cause}));
        self.drop_waiters(
            |waiter| waiter.ask.terms.owner == name && waiter.ask.terms.process.is_none(),
            &Code::BadState.because(format!("{name} ended while it waited")),
        );
        self.project.claims.end(|claim| claim.peer == name);
        self.project.briefings.remove(name);
        self.project.sleepers.remove(name);
        self.project.interests.retain(|interest| interest.ask.terms.owner != name);
        let locks: Vec<_> =
            self.project.locks.of_owner(name).filter(|lock| lock.terms.process.is_none()).cloned().collect();
        for lock in locks {
            self.free_lock(&lock, "lock.freed", json!({"cause": cause}));
        }
    }
}
