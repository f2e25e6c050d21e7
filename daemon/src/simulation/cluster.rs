//! The histories of a cluster: three hosts and a model of the database.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use hcc_checker::{Entry, History, NodeIndex};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::{
    engine::commands::{
        cluster::{deciding::Barrier, membership::Enter},
        pairing::Share,
    },
    simulation::{
        SET_UP_AT, agent,
        database::{Contents, Model, Trouble},
        disk::Disk,
        faults::long_or_short,
        play,
        world::{PROJECT, SYNCS_WITHIN, World},
    },
};

const HOSTS: usize = 3;
const AGENTS: usize = 4;

thread_local! {
    /// Each thread sets a cluster up once, and starts every history from what its disks and database held then.
    static SET_UP: Cell<Option<(Vec<Disk>, Contents)>> = const { Cell::new(None) };
    /// Plants a fault in the database.
    pub static DROPS_HEARTBEATS: Cell<bool> = const { Cell::new(false) };
}

/// Plays the history of `seed`.
pub fn run(seed: u64) -> History {
    let (mut disks, contents) = SET_UP.take().unwrap_or_else(set_up);
    disks.iter_mut().for_each(Disk::reset);
    let (entries, mut disks) = play(seed, disks, SET_UP_AT + 60_000, Some(contents.clone()), async |world| {
        model(world).drops_heartbeats = DROPS_HEARTBEATS.get();
        let agents = (0..AGENTS).map(|number| agent::work(world, number));
        tokio::join!(biased; cause_faults(world), join_all(agents));
    });
    let (rows, digests) = disks.iter_mut().map(|disk| (disk.written_rows(), disk.cluster_digest())).unzip();
    SET_UP.set(Some((disks, contents)));
    History { entries, rows, digests }
}

fn model(world: &World) -> std::sync::MutexGuard<'_, Model> {
    world.database.as_ref().expect("this world has a cluster").lock().unwrap()
}

fn set_up() -> (Vec<Disk>, Contents) {
    let disk = |number| Disk::new(Uuid::from_u128(number as u128 + 1).into(), &format!("host{number}"), SET_UP_AT);
    let mut contents = Contents::default();
    let (_, mut disks) =
        play(u64::MAX, (0..HOSTS).map(disk).collect(), SET_UP_AT, Some(Contents::default()), async |world| {
            world.register_the_project().await;
            for machine in &world.machines {
                let engine = machine.node().await.engine;
                let name = engine.status().nodes.name.clone();
                engine
                    .submit(Enter { cluster: Uuid::nil(), address: String::new(), machine: Uuid::nil(), name })
                    .await
                    .unwrap();
                engine.submit(Share { project: PROJECT.to_string() }).await.unwrap();
            }
            sync(world).await;
            sleep(Duration::from_secs(6)).await;
            contents = model(world).contents.clone();
        });
    disks.iter_mut().for_each(Disk::save);
    (disks, contents)
}

/// Waits until every host has all that any had.
pub async fn sync(world: &World) {
    let syncing = async {
        for machine in world.machines.iter().chain(&world.machines) {
            while machine.node().await.engine.submit(Barrier(PROJECT.into())).await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
        }
    };
    timeout(SYNCS_WITHIN, syncing).await.expect("the hosts catch up once the faults are over");
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    LinkSilent(NodeIndex),
    LinkDelayed(NodeIndex, u64),
    AnswersLost(NodeIndex),
    CommitsFail(NodeIndex, u32),
    Crash(NodeIndex),
    /// The daemon crashes, and starts again at once.
    Restart(NodeIndex),
    Freeze(NodeIndex),
    ClockJump(NodeIndex, i64),
    DatabaseDown,
    DatabaseRestart,
}

impl Fault {
    fn burst(random: &mut fastrand::Rng) -> Vec<Self> {
        let hosts: [_; 8] = std::array::from_fn(|_| random.usize(..HOSTS));
        // Each fault comes with its chance, in percent.
        let chances = [
            (55, Self::LinkSilent(hosts[0])),
            (30, Self::LinkDelayed(hosts[1], random.u64(20..2000))),
            (35, Self::AnswersLost(hosts[2])),
            (30, Self::CommitsFail(hosts[3], random.u32(1..8))),
            (15, Self::Crash(hosts[4])),
            (25, Self::Restart(hosts[5])),
            (25, Self::Freeze(hosts[6])),
            (20, Self::ClockJump(hosts[7], random.i64(-600..=600))),
            (10, Self::DatabaseDown),
            (20, Self::DatabaseRestart),
        ];
        let mut faults = Vec::from_iter(chances.into_iter().filter(|(chance, _)| random.u8(..100) < *chance));
        random.shuffle(&mut faults);
        faults.into_iter().map(|(_, fault)| fault).collect()
    }

    fn begin(self, world: &World) {
        let (mut model, machines) = (model(world), &world.machines);
        let mut trouble = |host: NodeIndex, change: &dyn Fn(&mut Trouble)| {
            change(model.troubles.entry(Uuid::from_u128(host as u128 + 1).into()).or_default())
        };
        match self {
            Self::LinkSilent(host) => trouble(host, &|it| it.is_silent = true),
            Self::LinkDelayed(host, ms) => trouble(host, &|it| it.delay_ms = ms),
            Self::AnswersLost(host) => trouble(host, &|it| it.loses_answers = true),
            Self::CommitsFail(host, count) => machines[host].disk.fail_next_commits(count),
            Self::Crash(host) => machines[host].crash(),
            Self::Restart(host) => {
                machines[host].crash();
                machines[host].restart();
            }
            Self::Freeze(host) => machines[host].freeze(),
            Self::ClockJump(host, seconds) => machines[host].set_clock_error(seconds * 1000),
            Self::DatabaseDown => model.crash(),
            Self::DatabaseRestart => {
                model.crash();
                model.is_down = false;
            }
        }
    }
}

/// Causes the history's faults, mends them, and then tells the agents to finish.
async fn cause_faults(world: &World) {
    let mut random = world.random();
    for _ in 0..random.u8(1..=2) {
        sleep(Duration::from_millis(random.u64(5_000..20_000))).await;
        for fault in Fault::burst(&mut random) {
            // Half of the faults wait for a round, which is otherwise too short to be hit.
            if random.bool() {
                let _ = timeout(Duration::from_secs(20), round_begins(world)).await;
                sleep(Duration::from_millis(random.u64(..8))).await;
            }
            world.recorder.add(Entry::Fault(format!("{fault:?}")));
            fault.begin(world);
            sleep(Duration::from_millis(random.u64(..5_000))).await;
        }
        sleep(long_or_short(&mut random)).await;
        world.recorder.add(Entry::Fault("mended".into()));
        model(world).is_down = false;
        model(world).troubles.clear();
        world.machines.iter().for_each(|machine| machine.mend());
    }
    world.is_ending.set(true);
}

async fn round_begins(world: &World) {
    let locked = model(world).locked.clone();
    locked.notified().await;
}
