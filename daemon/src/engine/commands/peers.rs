//! Handles peers joining a project, sending heartbeats and ending.

use std::sync::Arc;

use hcc_proto::{Code, Result, limits, pb};
use serde_json::json;

use crate::{
    domain::{
        edits::claims::ClaimFilter,
        ids::PeerId,
        input,
        locks::{LockRequest, lifetime::Cause},
        peers::{
            Binding, Ending, Evidence, Peer, Process,
            identity::{Actor, IdentityHints, generated_name},
        },
    },
    engine::{
        commands::{Caller, Command, grants, terminals},
        state::{describe, project::Project, signals::Topic, view::View},
        transaction::project::ProjectTx,
    },
    store::{read, writer::Writer},
};

/// Registers a peer, or updates its details.
pub struct Join {
    pub request: pb::JoinRequest,
    /// A process to bind to the peer. The peer is alive for as long as it runs.
    pub process: Option<Process>,
}

impl Command for Join {
    type Reply = pb::Joined;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Joined> {
        let Self { request, process } = self;
        let kind = input::label("kind", request.kind.as_deref())?;
        if request.launch {
            tx.act_as(self.launched_peer(tx.project(), &caller.hints, kind.as_deref().unwrap_or("other"))?);
        }
        let me = tx.me();
        let mut peer =
            tx.project().roster.get(&me).cloned().unwrap_or_else(|| Peer::new(me.clone(), "other", tx.now()));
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
            tx.watch(*process)?;
            peer.bind(None, Some(*process));
        }
        tx.join(peer);
        let joined = tx.project().roster.get(&me).map(|peer| describe::peer(&tx.view(), peer));
        Ok(pb::Joined { peer: joined, root: caller.place.root.display().to_string() })
    }
}

impl Join {
    /// Chooses the peer for a launched command. It is a peer of its own, not the agent or terminal that launched it.
    fn launched_peer(&self, project: &Project, hints: &IdentityHints, kind: &str) -> Result<Actor> {
        let running = |id: &PeerId| project.roster.get(id)?.processes().find(|process| Some(*process) != self.process);
        let id = (hints.named.clone())
            .or_else(|| hints.env_peer.clone().filter(|id| running(id).is_none()))
            .unwrap_or_else(|| generated_name(kind, &format!("{:?}", self.process)));
        if let Some(Process { pid, .. }) = running(&id)
            && !self.request.force
        {
            let why = format!("{id} is running already, as pid {pid}; choose another name, or use --force");
            return Err(Code::PeerInUse.because(why).with("peer", id.address()).with("pid", pid));
        }
        Ok(Actor { id: input::local_peer(id.address())?, kind: kind.into(), session_peer: None })
    }
}

impl Command for pb::HeartbeatRequest {
    type Reply = pb::HeartbeatReply;

    fn needs_head(&self) -> bool {
        self.ttl_sec.is_some()
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::HeartbeatReply> {
        let status = input::label("status", self.status.as_deref())?;
        let ttl_sec = self.ttl_sec.map(|ttl| input::seconds("TTL", ttl, 1)).transpose()?;
        tx.register_caller();
        let me = tx.me();
        let mut peer = tx.project().roster.get(&me).cloned().expect("it was registered above");
        let renewed = tx.project().locks.count_of(&me) as u32;
        if status.as_ref().is_some_and(|status| *status != peer.status) || ttl_sec.is_some() {
            peer.status = status.unwrap_or(peer.status);
            tx.put_peer(peer.clone());
            for lock in tx.project().locks.clone().of_owner(&me) {
                let mut lock = lock.clone();
                lock.terms.ttl_sec = ttl_sec.unwrap_or(lock.terms.ttl_sec);
                grants::rewrite(tx, lock);
            }
            tx.record("peer.heartbeat", None, json!({"status": peer.status, "renewed": renewed}));
        }
        Ok(pb::HeartbeatReply { peer: me.into(), status: peer.status, renewed })
    }
}

/// Counts the opening of an inbox as a call. Reading a dead peer's inbox does not revive it, but waiting on it does.
pub struct OpenInbox {
    pub waits: bool,
}

impl Command for OpenInbox {
    type Reply = pb::Identity;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Identity> {
        if self.waits {
            tx.register_caller();
        }
        Ok(pb::Identity { peer: tx.me().into(), ..pb::Identity::default() })
    }
}

/// Ends everything that depended on a process: its waits, its terminal, its peers and the locks of its `lock run`.
pub fn process_exited(tx: &mut ProjectTx, process: Process) {
    let is_its_wait =
        |request: &LockRequest| request.lineage.first() == Some(&process) && request.terms.owner.is_local();
    tx.fail_waiters(is_its_wait, &Code::BadState.because("the caller exited"));
    terminals::pane_exited(tx, process);
    for peer in tx.project().roster.clone().of_process(process) {
        close_bindings(tx, &peer.id, Ending::ProcessExited, |binding| binding.process == Some(process));
    }
    grants::end_for(tx, Cause::CommandExited(process));
}

/// Closes the bindings of a peer that `closes` selects. If none stays open, the peer is dead: its locks, edit claims
/// and waits end, but it keeps its tasks.
pub fn close_bindings(tx: &mut ProjectTx, id: &PeerId, ending: Ending, closes: impl Fn(&Binding) -> bool) {
    let Some(mut peer) = tx.project().roster.get(id).filter(|peer| peer.open_bindings().any(&closes)).cloned() else {
        return;
    };
    let processes = peer.watched_processes().collect();
    peer.close(ending, closes);
    let has_died = peer.evidence() == Evidence::Dead;
    if has_died {
        // GC counts a dead peer's age from its death, however long it had been silent.
        peer.renewed_at = tx.now();
    }
    tx.put_peer(peer);
    tx.raise(Topic::Wake, id);
    if !has_died {
        return;
    }
    tx.record_for(Some(id), "peer.left", None, json!({"cause": <&str>::from(ending)}));
    let is_its_wait = |request: &LockRequest| request.terms.owner == *id && request.terms.process.is_none();
    tx.fail_waiters(is_its_wait, &Code::BadState.because(format!("{id} ended while it waited")));
    tx.end_claims(ClaimFilter { processes: Some(processes), ..ClaimFilter::of_peer(id) });
    let transient = tx.transient();
    transient.briefings.remove(id);
    transient.wake_states.remove(id);
    transient.offers.remove(id);
    transient.attention_details.remove(id);
    Arc::make_mut(&mut transient.refusals).retain(|refusal| refusal.request.terms.owner != *id);
    grants::end_for(tx, Cause::OwnerEnded(id, ending));
    tx.recheck_workers();
}

/// Whether a peer has a lock, a running terminal, an open task or an open wait.
pub fn holds_something(view: &View, store: &mut Writer, peer: &PeerId) -> Result<bool> {
    let project = view.project;
    Ok(project.locks.count_of(peer) > 0
        || project.terminals.values().any(|terminal| terminal.peer == *peer && terminal.exited_at.is_none())
        || view.is_waiting(peer)
        || view.listens_to(Topic::Wake, peer)
        || store.one(read::tasks::any_open_for(project.id, peer))?)
}
