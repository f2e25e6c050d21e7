//! Keeps the records of peers' terminals. `services::terminals` calls tmux itself, outside the engine's queue.

use std::path::PathBuf;

use hcc_proto::{Code, Result, pb};
use serde_json::json;
use uuid::Uuid;

use crate::{
    domain::{
        mail::Recipient,
        peers::{Binding, Ending, Evidence, Peer, Process},
        terminals::{Skipped, Terminal},
    },
    engine::{
        commands::{Caller, Command, Work, peers, sessions},
        state::{describe, project::Project, signals::Topic, view::View},
        transaction::{Transaction, project::ProjectTx},
    },
    host::tree::ProjectLocation,
};

/// Records a terminal. It replaces any earlier terminal of the same peer or the same pane.
pub struct PutTerminal {
    pub terminal: Terminal,
    /// Whether to register the terminal's peer. If not, the name is only a placeholder until a session starts.
    pub named: bool,
    /// The working tree that its command starts in, with its branch.
    pub place: Option<(PathBuf, Option<String>)>,
}

impl Command for PutTerminal {
    type Reply = pb::Terminal;
    const REGISTERS_CALLER: bool = false;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Terminal> {
        let mut terminal = self.terminal.clone();
        let process = terminal.pane.process;
        tx.watch(process)?;
        for old in tx.project().terminals.clone().values() {
            if old.id != terminal.id && (old.peer == terminal.peer || old.pane.process == process) {
                forget(tx, old);
            }
        }
        if !tx.project().terminals.contains_key(&terminal.id) {
            terminal.created_at = tx.now();
        }
        let known = tx.project().roster.get(&terminal.peer);
        // The shell of an attached pane outlives the agent in it. So it is not bound to a live peer, whose locks it
        // would keep after the agent has exited.
        if self.named && (terminal.managed.is_some() || known.is_none_or(|peer| peer.evidence() != Evidence::Live)) {
            let mut peer = known.cloned().unwrap_or_else(|| Peer::new(terminal.peer.clone(), &terminal.kind, tx.now()));
            peer.role = terminal.role.clone().or(peer.role);
            peer.bind(None, Some(process));
            tx.join(peer);
            if let Some((tree, branch)) = &self.place {
                sessions::note_place(tx, &terminal.peer, tree, Some(branch.clone()));
            }
        }
        tx.record_for(
            Some(&terminal.peer),
            "terminal.started",
            None,
            json!({"terminal": terminal.id, "pid": process.pid}),
        );
        let reply = describe::terminal(&tx.view(), &terminal, &caller.place.root);
        tx.put_terminal(terminal);
        Ok(reply)
    }
}

/// Marks a terminal as detached, or deletes its record if it was killed.
pub struct StopTerminal {
    pub id: Uuid,
    /// Whether the terminal has been killed.
    pub killed: bool,
}

impl Command for StopTerminal {
    type Reply = pb::Terminal;
    const REGISTERS_CALLER: bool = false;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, caller: &Caller) -> Result<pb::Terminal> {
        let terminal = Terminal { detached: true, ..find(tx.project(), &self.id.to_string())? };
        let mut reply = describe::terminal(&tx.view(), &terminal, &caller.place.root);
        tx.record_for(
            Some(&terminal.peer),
            "terminal.stopped",
            None,
            json!({"terminal": terminal.id, "killed": self.killed}),
        );
        if self.killed {
            reply.status = "killed".into();
            forget(tx, &terminal);
        } else {
            tx.put_terminal(terminal);
        }
        Ok(reply)
    }
}

/// Lists the terminals that GC may remove, and says why each of the others stays. It changes nothing, but runs as a
/// write so that the engine checks for a clock jump first.
pub struct FindStaleTerminals {
    pub place: ProjectLocation,
    pub request: pb::CollectTerminalsRequest,
}

impl Work for FindStaleTerminals {
    type Reply = (pb::CollectedTerminals, Vec<Terminal>);

    fn run(&self, tx: &mut Transaction) -> Result<Self::Reply> {
        let pb::CollectTerminalsRequest { older_than_ms, peer, apply, .. } = &self.request;
        let tx = tx.project(self.place.project)?;
        let view = tx.view();
        let mut report = pb::CollectedTerminals { dry_run: !apply, ..Default::default() };
        let mut stale = Vec::new();
        let is_asked_for = |terminal: &&Terminal| peer.as_ref().is_none_or(|peer| peer == terminal.peer.address());
        for terminal in view.project.terminals.values().filter(is_asked_for) {
            let described = describe::terminal(&view, terminal, &self.place.root);
            match crate::domain::gc::terminal(
                terminal.exited_at,
                tx.now() - *older_than_ms,
                view.clock_recently_jumped(),
            ) {
                Some(why) => report.skipped.push(pb::Terminal { warning: Some(why.into()), ..described }),
                None => {
                    report.candidates.push(described);
                    stale.push(terminal.clone());
                }
            }
        }
        Ok((report, stale))
    }
}

fn forget(tx: &mut ProjectTx, terminal: &Terminal) {
    tx.delete_terminal(terminal.id);
    unbind_pane(tx, terminal);
}

fn unbind_pane(tx: &mut ProjectTx, terminal: &Terminal) {
    let is_the_pane = |binding: &Binding| binding.session.is_none() && binding.process == Some(terminal.pane.process);
    peers::close_bindings(tx, &terminal.peer, Ending::SessionEnded, is_the_pane);
}

/// Marks the terminal whose pane ran `process` as exited.
pub fn pane_exited(tx: &mut ProjectTx, process: Process) {
    let ran_it = |terminal: &&Terminal| terminal.pane.process == process && terminal.exited_at.is_none();
    if let Some(terminal) = tx.project().terminals.values().find(ran_it).cloned() {
        tx.put_terminal(Terminal { exited_at: Some(tx.now()), ..terminal });
    }
}

/// Gives a managed terminal to the acting peer, if its session is the first to start there. A resumed session may have
/// a name other than the one that the terminal was started with.
pub fn session_started_under(tx: &mut ProjectTx, lineage: &[Process]) {
    let is_it = |terminal: &&Terminal| {
        terminal.managed.is_some() && !terminal.has_had_session && lineage.contains(&terminal.pane.process)
    };
    if let Some(terminal) = tx.project().terminals.values().find(is_it).cloned() {
        if terminal.peer != tx.me() {
            unbind_pane(tx, &terminal);
        }
        tx.put_terminal(Terminal { peer: tx.me(), has_had_session: true, ..terminal });
    }
}

/// Finds a terminal by its id or by its peer's name. Of a peer's terminals, it prefers a running one, then the newest.
pub fn find(project: &Project, wanted: &str) -> Result<Terminal> {
    let by_id = wanted.parse().ok().and_then(|id| project.terminals.get(&id));
    let of_peer = project.terminals.values().filter(|terminal| terminal.peer.address() == wanted);
    let found = by_id.or(of_peer.max_by_key(|terminal| (terminal.exited_at.is_none(), terminal.created_at)));
    found.cloned().ok_or_else(|| Code::NotFound.because(format!("{wanted} has no terminal; see `hccctl peer list`")))
}

/// Returns the terminals of a message's recipients. Each comes with the processes of its idle agent, or with the
/// reason why nothing may be typed into it.
pub fn typing_targets(view: &View, message: &pb::Message) -> Vec<(Terminal, Result<Vec<Process>, Skipped>)> {
    let is_addressed = |terminal: &&Terminal| match Recipient::from_address(&message.recipient) {
        Recipient::Peer(peer) => terminal.peer == peer,
        Recipient::Everyone => terminal.peer.address() != message.sender,
    };
    let idle_agent = |terminal: &Terminal| {
        let bindings = view.project.roster.get(&terminal.peer).into_iter().flat_map(Peer::open_bindings);
        let agents: Vec<_> = bindings.filter(|it| it.session.is_some()).filter_map(|binding| binding.process).collect();
        match view.project.transient.wake_states.get(&terminal.peer) {
            _ if terminal.status() != "running" => Err(Skipped::SessionNotRunning),
            _ if agents.is_empty() => Err(Skipped::UnsupportedSessionKind),
            // The Enter key would answer a permission prompt.
            _ if view.project.roster.get(&terminal.peer).is_some_and(|peer| peer.attention.is_some()) => {
                Err(Skipped::TargetBusy)
            }
            _ if view.listens_to(Topic::Wake, &terminal.peer) => Err(Skipped::WokenInstead),
            Some(wake_state) if wake_state.may_be_typed_for() => Ok(agents),
            _ => Err(Skipped::TargetBusy),
        }
    };
    view.project
        .terminals
        .values()
        .filter(is_addressed)
        .map(|terminal| (terminal.clone(), idle_agent(terminal)))
        .collect()
}
