//! Real daemons and simulated agents, under faults that a seed chooses. The timing is the machine's own, so a seed
//! repeats the faults and not the exact history.

mod agent;
pub mod cluster;
mod editor;
pub mod pair;

use std::{sync::atomic::Ordering::SeqCst, thread::Scope};

use hcc_checker::Recorder;

use self::agent::{Agent, Orders};
use crate::{Process, World};

const FAULTS_BETWEEN_SYNCS: usize = 10;

/// Ends the agents, also when the run fails.
struct Ending<'a>(&'a Orders);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.ends.store(true, SeqCst);
    }
}

/// Spreads `count` agents over the worlds. One that is killed is replaced, until the result is dropped.
fn start_agents<'s>(
    scope: &'s Scope<'s, '_>,
    worlds: &[&'s World],
    count: usize,
    random: &mut fastrand::Rng,
    recorder: &'s Recorder,
    orders: &'s Orders,
) -> Ending<'s> {
    for number in 0..count {
        let (node, mut random) = (number % worlds.len(), random.fork());
        let world = worlds[node];
        scope.spawn(move || {
            for life in (0..).take_while(|_| !orders.ends.load(SeqCst)) {
                let (name, random) = (format!("a{number}-{life}"), &mut random);
                let (connection, process) = (world.connect(), Process::start(world.command("sleep").arg("1d")));
                world.block_on(Agent { world, node, name, random, recorder, orders, connection, process }.live());
            }
        });
    }
    Ending(orders)
}

fn rows(world: &World) -> Vec<String> {
    let db = world.database();
    let sql = "SELECT key FROM notes UNION ALL SELECT body FROM messages WHERE kind = 'note'
               UNION ALL SELECT value FROM task_fields WHERE field = 'title'";
    db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}
