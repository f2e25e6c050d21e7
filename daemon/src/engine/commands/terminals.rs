//! The record of peers' terminals. tmux itself is called outside the queue.

use std::path::Path;

use hcc_proto::{Code, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        gc,
        input::EVERYONE,
        peers::{Ending, Evidence, Peer, Process, Session},
        terminals::{Skipped, Terminal, tmux_session},
    },
    engine::{
        core::Core,
        job::{Caller, Command, Work},
        signals::Topic,
        turn::Turn,
        views::{View, paged},
    },
    host::tree::ProjectLocation,
};

/// Records a terminal in place of its peer's and its pane's earlier ones.
pub struct Put {
    pub terminal: Terminal,
    /// Whether its peer is a name to register, or only a placeholder until a session starts.
    pub named: bool,
}

impl Command for Put {
    type Reply = pb::Terminal;
    const REGISTERS_CALLER: bool = false;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Terminal> {
        let mut terminal = self.terminal.clone();
        let process = terminal.pane.process;
        turn.watch(process)?;
        let replaced =
            |old: &&Terminal| old.id != terminal.id && (old.peer == terminal.peer || old.pane.process == process);
        for old in turn.project.terminals.values().filter(replaced).cloned().collect::<Vec<_>>() {
            turn.forget_terminal(&old);
        }
        if !turn.project.terminals.contains_key(&terminal.id) {
            terminal.created_ms = turn.now_ms();
        }
        let known = turn.project.roster.get(&terminal.peer);
        // The shell of an adopted pane outlasts the agent in it, and must not keep that agent's locks.
        if self.named && (terminal.managed.is_some() || known.is_none_or(|peer| peer.evidence() != Evidence::Live)) {
            let mut peer = known.cloned().unwrap_or_else(|| Peer::new(&terminal.peer, &terminal.kind, turn.now_ms()));
            peer.role = terminal.role.clone().or(peer.role);
            peer.bind(None, Some(process));
            turn.join(peer);
        }
        turn.record_for(
            Some(&terminal.peer),
            "terminal.started",
            None,
            json!({"terminal": terminal.id, "pid": process.pid}),
        );
        let reply = turn.view().describe_terminal(&terminal, &caller.place.root);
        turn.put_terminal(terminal);
        Ok(reply)
    }
}

pub struct Stop {
    pub id: Uuid,
    /// It has been killed, so its record goes too.
    pub killed: bool,
}

impl Command for Stop {
    type Reply = pb::Terminal;
    const REGISTERS_CALLER: bool = false;

    async fn run(&self, turn: &mut Turn<'_>, caller: &Caller) -> Result<pb::Terminal> {
        let terminal = Terminal { detached: true, ..turn.view().terminal(&self.id.to_string())? };
        let mut reply = turn.view().describe_terminal(&terminal, &caller.place.root);
        turn.record_for(
            Some(&terminal.peer),
            "terminal.stopped",
            None,
            json!({"terminal": terminal.id, "killed": self.killed}),
        );
        if self.killed {
            reply.status = "killed".into();
            turn.forget_terminal(&terminal);
        } else {
            turn.put_terminal(terminal);
        }
        Ok(reply)
    }
}

/// The reply has the terminals that may go.
pub struct Stale {
    pub place: ProjectLocation,
    pub request: pb::CollectTerminalsRequest,
}

impl Work for Stale {
    type Reply = (pb::CollectedTerminals, Vec<Terminal>);

    async fn run(&self, core: &mut Core) -> Result<Self::Reply> {
        let (turn, pb::CollectTerminalsRequest { older_than_ms, peer, apply, .. }) =
            (core.turn(self.place.project)?, &self.request);
        let (mut collected, mut stale) = (pb::CollectedTerminals { dry_run: !apply, ..Default::default() }, Vec::new());
        let in_grace = turn.node.clock.grace_left_ms(turn.node.now) > 0;
        for terminal in turn.project.terminals.values().filter(|it| peer.as_ref().is_none_or(|peer| *peer == it.peer)) {
            let described = turn.view().describe_terminal(terminal, &self.place.root);
            match gc::terminal(terminal.exited_ms, turn.now_ms() - older_than_ms, in_grace) {
                Some(why) => collected.skipped.push(pb::Terminal { warning: Some(why.into()), ..described }),
                None => {
                    collected.candidates.push(described);
                    stale.push(terminal.clone());
                }
            }
        }
        Ok((collected, stale))
    }
}

impl Turn<'_> {
    fn put_terminal(&mut self, terminal: Terminal) {
        self.node.store.put_terminal(self.project.id, &terminal);
        self.project.terminals.insert(terminal.id, terminal);
    }

    fn forget_terminal(&mut self, terminal: &Terminal) {
        self.node.store.delete_terminal(terminal.id);
        self.project.terminals.remove(&terminal.id);
        self.unbind_pane(terminal);
    }

    fn unbind_pane(&mut self, terminal: &Terminal) {
        let pane = Some(terminal.pane.process);
        self.close_bindings(&terminal.peer, Ending::SessionEnded, |binding| {
            binding.session.is_none() && binding.process == pane
        });
    }

    pub fn terminal_exited(&mut self, process: Process) {
        let ran_it = |terminal: &&Terminal| terminal.pane.process == process && terminal.exited_ms.is_none();
        if let Some(terminal) = self.project.terminals.values().find(ran_it).cloned() {
            self.put_terminal(Terminal { exited_ms: Some(self.now_ms()), ..terminal });
        }
    }

    /// A managed terminal belongs to the first session in it, which may be one that was resumed under its own name.
    pub fn session_started_under(&mut self, lineage: &[Process]) {
        let is_it = |terminal: &&Terminal| {
            terminal.managed.is_some() && !terminal.has_had_session && lineage.contains(&terminal.pane.process)
        };
        if let Some(terminal) = self.project.terminals.values().find(is_it).cloned() {
            if terminal.peer != self.me() {
                self.unbind_pane(&terminal);
            }
            self.put_terminal(Terminal { peer: self.me(), has_had_session: true, ..terminal });
        }
    }
}

impl View<'_> {
    /// By its id, or the peer's newest.
    pub fn terminal(&self, wanted: &str) -> Result<Terminal> {
        let by_id = wanted.parse().ok().and_then(|id| self.project.terminals.get(&id));
        let of_peer = self.project.terminals.values().filter(|terminal| terminal.peer == wanted);
        let found = by_id.or(of_peer.max_by_key(|terminal| (terminal.exited_ms.is_none(), terminal.created_ms)));
        found
            .cloned()
            .ok_or_else(|| Code::NotFound.because(format!("{wanted} has no terminal; see `hccctl peer list`")))
    }

    pub fn terminal_of_pane(&self, process: Process) -> Option<Terminal> {
        self.project.terminals.values().find(|terminal| terminal.pane.process == process).cloned()
    }

    pub fn terminals(&self, root: &Path, page: &pb::Page) -> pb::TerminalList {
        let keyed = self.project.terminals.values().map(|terminal| (terminal, terminal.id.to_string()));
        paged(
            keyed.filter(|(_, id)| *id > page.after).map(|(terminal, id)| (self.describe_terminal(terminal, root), id)),
            page,
        )
    }

    pub fn describe_terminal(&self, terminal: &Terminal, root: &Path) -> pb::Terminal {
        let session = self.project.roster.get(&terminal.peer).and_then(Peer::session);
        pb::Terminal {
            id: terminal.id.to_string(),
            peer_id: terminal.peer.clone(),
            kind: terminal.kind.clone(),
            role: terminal.role.clone(),
            command: terminal.command.clone(),
            cwd: terminal.cwd.clone(),
            pid: terminal.pane.process.pid,
            pane: terminal.pane.id.clone(),
            root: root.display().to_string(),
            status: terminal.status().into(),
            r#type: if terminal.managed.is_some() { "managed" } else { "attached" }.into(),
            created_at: terminal.created_ms / 1000,
            exited_at: terminal.exited_ms.map(|ms| ms / 1000),
            provider_session_known: session.is_some(),
            provider_session_label: session.map(|session| session.id.clone()),
            warning: None,
            socket: terminal.pane.socket.display().to_string(),
            tmux_session: terminal.managed.as_ref().map(|_| tmux_session(terminal.id)),
        }
    }

    /// A process that is this peer.
    pub fn process_of(&self, name: &str) -> Option<Process> {
        self.project.roster.get(name)?.processes().next()
    }

    /// The peer of a session, and whether that session is open in a running process.
    pub fn owner_of(&self, session: &Session) -> Option<(String, bool)> {
        let peer = self.project.roster.of_session(session)?;
        Some((peer.name.clone(), peer.is_bound(Some(session), None) && peer.evidence() == Evidence::Live))
    }

    /// The terminals of a message's recipients, each with the processes of its idle agent, or why it has none.
    pub fn prompts_for(&self, message: &pb::Message) -> Vec<(Terminal, Result<Vec<Process>, Skipped>)> {
        let addressed = |terminal: &&Terminal| {
            terminal.peer == message.recipient || (message.recipient == EVERYONE && terminal.peer != message.sender)
        };
        let prompt = |terminal: &Terminal| {
            let sessions = self.project.roster.get(&terminal.peer).into_iter().flat_map(Peer::open_bindings);
            let agents: Vec<_> =
                sessions.filter(|binding| binding.session.is_some()).filter_map(|binding| binding.process).collect();
            match self.project.sleepers.get(&terminal.peer) {
                _ if terminal.status() != "running" => Err(Skipped::SessionNotRunning),
                _ if agents.is_empty() => Err(Skipped::UnsupportedSessionKind),
                _ if self.signals.is_heard(&Topic::Alarm(self.project.id, terminal.peer.clone())) => {
                    Err(Skipped::WokenInstead)
                }
                Some(sleeper) if sleeper.alarm.may_be_typed_for() => Ok(agents),
                _ => Err(Skipped::TargetBusy),
            }
        };
        self.project.terminals.values().filter(addressed).map(|terminal| (terminal.clone(), prompt(terminal))).collect()
    }
}
