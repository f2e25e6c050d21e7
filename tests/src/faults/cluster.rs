//! The fault run of a cluster: five daemons and one PostgreSQL.

use std::{thread, time::Duration};

use hcc_checker::{Entry, History, NodeIndex, Recorder};
use rustix::process::Signal;

use self::Fault::*;
use super::{FAULTS_BETWEEN_SYNCS, agent::Orders, editor, rows, start_agents};
use crate::{
    Process,
    cluster::{Cluster, Host, digest},
    postgres::Postgres,
};

const HOSTS: usize = 5;
const AGENTS: usize = 10;
const JUMPS_SEC: [i64; 4] = [140, 7200, -140, -7200];

#[derive(Clone, Copy, Debug)]
enum Fault {
    DaemonKilled(NodeIndex),
    DaemonStopped(NodeIndex),
    DiskFull(NodeIndex),
    ClockJumped(NodeIndex, i64),
    LinkCut(NodeIndex),
    LinkDelayed(NodeIndex),
    LinkHalfOpen(NodeIndex),
    AgentKilled,
    DatabaseCrashed,
    DatabaseStopped,
}

pub fn run(seed: u64, faults: usize) -> History {
    let mut cluster = Cluster::<HOSTS>::fresh();
    let daemons = cluster.hosts.each_mut().map(|host| {
        host.set_clock("+0");
        host.node.restart();
        host.node.daemon.take()
    });
    let (recorder, orders, mut random) = (&Recorder::default(), &Orders::default(), fastrand::Rng::with_seed(seed));
    let Cluster { hosts, postgres } = &mut cluster;
    let mut nemesis = Nemesis { hosts, daemons, postgres, recorder, orders, random: random.fork() };
    let worlds = nemesis.hosts.each_ref().map(|host| &host.world);
    let editors = thread::scope(|scope| {
        let ending = start_agents(scope, &worlds, AGENTS, &mut random, recorder, orders);
        let editors = worlds.map(|world| scope.spawn(|| editor::edit(world, orders)));
        nemesis.cause(faults);
        drop(ending);
        editors.map(|editor| editor.join().unwrap())
    });
    editors.iter().for_each(|recorded| recorded.check());
    let _daemons = nemesis.daemons;
    cluster.agree();
    let worlds = || cluster.hosts.iter().map(|host| &host.world);
    History { entries: recorder.take(), rows: worlds().map(rows).collect(), digests: worlds().map(digest).collect() }
}

struct Nemesis<'a> {
    hosts: &'a [Host; HOSTS],
    daemons: [Option<Process>; HOSTS],
    postgres: &'a mut Postgres,
    recorder: &'a Recorder,
    orders: &'a Orders,
    random: fastrand::Rng,
}

impl Nemesis<'_> {
    /// Returns each kind of fault once, so that a short run has them all.
    fn deck(&mut self) -> Vec<Fault> {
        let on_a_host =
            [DaemonKilled, DaemonKilled, DaemonStopped, DiskFull, LinkCut, LinkCut, LinkDelayed, LinkHalfOpen];
        let mut deck = Vec::from(on_a_host.map(|fault| fault(self.random.usize(..HOSTS))));
        deck.extend([AgentKilled, DatabaseCrashed, DatabaseStopped]);
        deck.push(ClockJumped(self.random.usize(..HOSTS), *self.random.choice(&JUMPS_SEC).unwrap()));
        self.random.shuffle(&mut deck);
        deck
    }

    fn cause(&mut self, count: usize) {
        let (mut lasting, mut deck) = (Vec::new(), Vec::new());
        for serial in 1..=count {
            if deck.is_empty() {
                deck = self.deck();
            }
            let fault = deck.pop().unwrap();
            self.recorder.add(Entry::Fault(format!("{fault:?}")));
            self.begin(fault);
            lasting.push(fault);
            // Some outlast the time after which the database takes the head from a frozen host.
            let most_ms = if self.random.u8(..10) == 0 { 5000 } else { 400 };
            thread::sleep(Duration::from_millis(self.random.u64(..most_ms)));
            let is_calm = serial.is_multiple_of(FAULTS_BETWEEN_SYNCS) || serial == count;
            let mended = Vec::from_iter(lasting.extract_if(.., |_| self.random.u8(..3) > 0 || is_calm));
            mended.into_iter().for_each(|fault| self.mend(fault));
            if is_calm {
                self.hosts.iter().for_each(|host| drop(host.ok("cluster wait --timeout 90")));
            }
        }
    }

    fn begin(&mut self, fault: Fault) {
        match fault {
            DaemonKilled(host) => self.daemons[host] = None,
            DaemonStopped(host) => self.daemons[host].iter().for_each(|daemon| daemon.signal(Signal::STOP)),
            DiskFull(host) => self.daemons[host].iter().for_each(|daemon| daemon.limit_files_to(Some(1))),
            ClockJumped(host, seconds) => self.hosts[host].set_clock(&format!("{seconds:+}")),
            LinkCut(host) => self.hosts[host].relay.cut(),
            LinkDelayed(host) => self.hosts[host].relay.delay_by(self.random.u64(20..500)),
            LinkHalfOpen(host) => self.hosts[host].relay.leave_half_open(),
            AgentKilled => self.orders.signals.lock().unwrap().push(Signal::KILL),
            DatabaseCrashed => self.postgres.crash(),
            DatabaseStopped => self.postgres.signal_all(Signal::STOP),
        }
    }

    fn mend(&mut self, fault: Fault) {
        match fault {
            DaemonKilled(host) => {
                _ = self.daemons[host].get_or_insert_with(|| self.hosts[host].daemon_on_set_clock(false))
            }
            DaemonStopped(host) => self.daemons[host].iter().for_each(|daemon| daemon.signal(Signal::CONT)),
            DiskFull(host) => self.daemons[host].iter().for_each(|daemon| daemon.limit_files_to(None)),
            ClockJumped(host, _) => self.hosts[host].set_clock("+0"),
            LinkCut(host) => self.hosts[host].relay.mend(),
            LinkDelayed(host) => self.hosts[host].relay.delay_by(0),
            DatabaseCrashed => self.postgres.restart(),
            DatabaseStopped => self.postgres.signal_all(Signal::CONT),
            AgentKilled | LinkHalfOpen(_) => {}
        }
    }
}
