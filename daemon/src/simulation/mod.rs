//! A pair or a cluster in memory, under faults that a seed chooses.
//!
//! The engines, the sync sessions and SQLite are the real ones. The clocks, the network, the agents' processes and the
//! failures of the disk are simulated. Time jumps to the next timer, so minutes of it pass in milliseconds.
//!
//! A seed repeats its history exactly. For that, everything here is polled in a fixed order by one task, because tokio
//! wakes the tasks that wait on a watch channel in random order.

mod agent;
mod cluster;
mod database;
mod disk;
mod faults;
mod machine;
mod network;
mod node;
mod scenarios;
mod tests;
mod world;

use std::cell::Cell;

use futures_util::future::join_all;
use hcc_checker::{Entry, History};
use uuid::Uuid;

use self::{database::Contents, disk::Disk, world::World};
use crate::domain::time::WallTime;

const AGENTS: usize = 4;
const SET_UP_AT: WallTime = WallTime::from_millis(1_800_000_000_000);

thread_local! {
    /// Each thread pairs two nodes once, and starts every history from what their disks held then.
    static PAIRED_DISKS: Cell<Option<Vec<Disk>>> = const { Cell::new(None) };
}

/// Plays a pair's history of `seed`.
fn run(seed: u64) -> History {
    simulate(seed, async |world| {
        let agents = (0..AGENTS).map(|number| agent::work(world, number));
        tokio::join!(biased; faults::cause(world), join_all(agents));
    })
}

/// Runs `scenario` on two nodes that have just been paired, and returns what was recorded.
fn simulate(seed: u64, scenario: impl AsyncFnOnce(&World)) -> History {
    let mut disks = PAIRED_DISKS.take().unwrap_or_else(pair_new_disks);
    disks.iter_mut().for_each(Disk::reset);
    let (entries, mut disks) = play(seed, disks, SET_UP_AT + 60_000, None, async |world| {
        world.sync().await;
        scenario(world).await;
    });
    let (rows, digests) = disks.iter_mut().map(|disk| (disk.written_rows(), disk.pair_digest())).unzip();
    PAIRED_DISKS.set(Some(disks));
    History { entries, rows, digests }
}

fn pair_new_disks() -> Vec<Disk> {
    let disks = [(1, "home"), (2, "joiner")].map(|(id, name)| Disk::new(Uuid::from_u128(id).into(), name, SET_UP_AT));
    // No history has this seed, so none draws the same ids.
    let (_, mut disks) = play(u64::MAX, disks.into(), SET_UP_AT, None, World::pair_the_nodes);
    disks.iter_mut().for_each(Disk::save);
    disks
}

fn play(
    seed: u64,
    disks: Vec<Disk>,
    now: WallTime,
    cluster: Option<Contents>,
    scenario: impl AsyncFnOnce(&World),
) -> (Vec<Entry>, Vec<Disk>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::new(seed, disks, now, cluster);
        world.play(scenario).await;
        (world.recorder.take(), world.machines.into_iter().map(|machine| machine.disk).collect())
    })
}
