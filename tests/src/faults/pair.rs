//! The fault run of a pair. It causes the faults, several at once, and mends them.

use std::{fs, path::PathBuf, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use hcc_checker::{Entry, History, Moment, NodeIndex, Recorder};
use rustix::process::Signal;

use super::{FAULTS_BETWEEN_SYNCS, agent::Orders, editor, rows, start_agents};
use crate::{Pair, Process, Relay, World};

const AGENTS: usize = 6;

pub fn run(seed: u64, faults: usize) -> History {
    let Pair { mut home, mut joiner, relay } = Pair::fresh();
    let daemons = [&mut home, &mut joiner].map(|node| {
        node.set_clock("+0");
        node.restart();
        node.daemon.take()
    });
    let (worlds, recorder, orders) = ([&home.world, &joiner.world], &Recorder::default(), &Orders::default());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut nemesis = Nemesis { worlds, daemons, relay: &relay, recorder, orders, random: random.fork() };
    let editors = thread::scope(|scope| {
        let ending = start_agents(scope, &worlds, AGENTS, &mut random, recorder, orders);
        let editors = worlds.map(|world| scope.spawn(|| editor::edit(world, orders)));
        scope.spawn(|| note_syncs(worlds[1], recorder, orders));
        nemesis.cause(faults);
        drop(ending);
        editors.map(|editor| editor.join().unwrap())
    });
    editors.iter().for_each(|recorded| recorded.check());
    // The second round carries what the first caused, such as the freeing of the dead agents' locks.
    (0..2).for_each(|_| nemesis.sync());
    let verdict = joiner.ok("sync verify");
    let digests = ["partner_digest", "digest"].map(|field| verdict[field].to_string());
    History { entries: recorder.take(), rows: worlds.map(rows).into(), digests: digests.into() }
}

/// So that the checker knows of little that a restore may have discarded.
fn note_syncs(joiner: &World, recorder: &Recorder, orders: &Orders) {
    while !orders.ends.load(SeqCst) {
        let asked = recorder.now();
        if Process::piped(joiner.hccctl("sync wait --timeout 1").env("HCC_NO_AUTOSTART", "1")).finish().code == Some(0)
        {
            recorder.add(Entry::Synced { asked });
        }
        thread::sleep(Duration::from_millis(30));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    DaemonKilled(NodeIndex),
    DaemonStopped(NodeIndex),
    DiskFull(NodeIndex),
    Restored(NodeIndex),
    ClockJumped(NodeIndex, i64),
    AgentKilled,
    AgentStopped,
    LinkCut,
    LinkDelayed,
    LinkHalfOpen,
}

use Fault::*;

/// Past a lease's end, back again, and so far back that the partner's rows are refused.
const JUMPS_SEC: [i64; 4] = [140, 0, -140, -7200];

struct Nemesis<'a> {
    worlds: [&'a World; 2],
    daemons: [Option<Process>; 2],
    relay: &'a Relay,
    recorder: &'a Recorder,
    orders: &'a Orders,
    random: fastrand::Rng,
}

impl Nemesis<'_> {
    fn cause(&mut self, count: usize) {
        let (mut lasting, mut backups) = (Vec::new(), [self.back_up(0), self.back_up(1)]);
        // Each kind once before any comes twice, so that a short run has them all.
        let mut deck = Vec::new();
        for serial in 1..=count {
            if deck.is_empty() {
                let jump = *self.random.choice(&JUMPS_SEC).unwrap();
                let on = |node| {
                    [DaemonKilled(node), DaemonStopped(node), DiskFull(node), Restored(node), ClockJumped(node, jump)]
                };
                deck = [on(0), on(1), [AgentKilled, AgentStopped, LinkCut, LinkDelayed, LinkHalfOpen]].concat();
                deck.extend([ClockJumped(0, 140), ClockJumped(1, -140)]);
                self.random.shuffle(&mut deck);
            }
            let fault = deck.pop().unwrap();
            self.recorder.add(Entry::Fault(format!("{fault:?}")));
            self.begin(fault, &backups);
            lasting.push(fault);
            thread::sleep(Duration::from_millis(self.random.u64(..250)));
            let is_calm = serial.is_multiple_of(FAULTS_BETWEEN_SYNCS) || serial == count;
            let mended: Vec<_> = lasting.extract_if(.., |_| self.random.u8(..3) > 0 || is_calm).collect();
            mended.into_iter().for_each(|fault| self.mend(fault));
            if is_calm {
                self.sync();
                let node = self.random.usize(..2);
                backups[node] = self.back_up(node);
            }
        }
    }

    fn sync(&self) {
        let asked = self.recorder.now();
        let waited = self.worlds[1].run("sync wait --timeout 90");
        if waited.code != Some(0) {
            let is_fault = |entry: &Entry| matches!(entry, Entry::Fault(_));
            let last: Vec<_> =
                self.recorder.take().into_iter().filter(is_fault).rev().take(FAULTS_BETWEEN_SYNCS).collect();
            let states = self.worlds.map(|world| world.shell("hccctl sync status; tail -n 5 ../stderr").stdout);
            panic!("no sync after these faults, newest first: {last:?}\n{states:#?}\n{waited:?}");
        }
        self.recorder.add(Entry::Synced { asked });
    }

    fn back_up(&self, node: NodeIndex) -> (PathBuf, Moment) {
        let (path, begun) = (self.worlds[node].top.join(format!("{}.db", uuid::Uuid::new_v4())), self.recorder.now());
        self.worlds[node].ok(&format!("backup {}", path.display()));
        (path, begun)
    }

    fn begin(&mut self, fault: Fault, backups: &[(PathBuf, Moment); 2]) {
        match fault {
            DaemonKilled(node) => self.daemons[node] = None,
            DaemonStopped(node) => self.daemons[node].iter().for_each(|daemon| daemon.signal(Signal::STOP)),
            DiskFull(node) => self.daemons[node].iter().for_each(|daemon| daemon.limit_files_to(Some(1))),
            Restored(node) => {
                self.daemons[node] = None;
                if self.random.bool() {
                    fs::write(self.worlds[node].home.database(), "past reading").unwrap();
                    let _ = fs::remove_file(self.worlds[node].home.database().with_extension("db-wal"));
                }
                self.worlds[node].shell(&format!("hccd restore {}", backups[node].0.display())).text();
                // An answer that the dead daemon had sent must be recorded first.
                thread::sleep(Duration::from_millis(100));
                self.recorder.add(Entry::Restored { node, backup: backups[node].1 });
            }
            ClockJumped(node, seconds) => self.worlds[node].set_clock(&format!("{seconds:+}")),
            AgentKilled => self.orders.signals.lock().unwrap().push(Signal::KILL),
            AgentStopped => self.orders.signals.lock().unwrap().push(Signal::STOP),
            LinkCut => self.relay.cut(),
            LinkDelayed => self.relay.delay_by(self.random.u64(20..1500)),
            LinkHalfOpen => self.relay.leave_half_open(),
        }
    }

    fn mend(&mut self, fault: Fault) {
        match fault {
            DaemonKilled(node) | Restored(node) => {
                self.daemons[node].get_or_insert_with(|| self.worlds[node].daemon_on_set_clock(false));
            }
            DaemonStopped(node) => self.daemons[node].iter().for_each(|daemon| daemon.signal(Signal::CONT)),
            DiskFull(node) => self.daemons[node].iter().for_each(|daemon| daemon.limit_files_to(None)),
            ClockJumped(node, _) => self.worlds[node].set_clock("+0"),
            LinkCut => self.relay.mend(),
            LinkDelayed => self.relay.delay_by(0),
            AgentKilled | AgentStopped | LinkHalfOpen => {}
        }
    }
}
