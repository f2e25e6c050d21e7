//! A simulated agent. It takes locks and tasks, writes rows, and records what it was told.

use std::time::Duration;

use hcc_checker::{Entry, NodeIndex};
use hcc_proto::{Code, Result, pb};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    domain::peers::Process,
    engine::commands::{Caller, Command, peers::Join},
    simulation::{node::Node, world::World},
    store::read,
};

const FILES: [&str; 2] = ["x", "y"];
pub const SHORT_TTL_SEC: i64 = 10;
const LONG_TTL_SEC: i64 = 3600;
/// A holder whose daemon is frozen stops counting on its lock after this long.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Runs one agent after another in the place `number`, until the history ends.
pub async fn work(world: &World, number: usize) {
    for life in 0.. {
        if world.is_ending.get() {
            return;
        }
        Agent::join(world, number % world.machines.len(), &format!("a{number}-{life}")).await.live().await;
    }
}

pub struct Agent<'w> {
    world: &'w World,
    node: NodeIndex,
    name: String,
    process: Process,
    is_alive: bool,
    random: fastrand::Rng,
}

impl<'w> Agent<'w> {
    pub async fn join(world: &'w World, node: NodeIndex, name: &str) -> Self {
        let process = world.new_process();
        let mut agent = Self { world, node, name: name.into(), process, is_alive: true, random: world.random() };
        agent.command(|| Join { request: pb::JoinRequest::default(), process: Some(process) }).await.unwrap();
        agent
    }

    async fn live(mut self) {
        let (mut notes, mut deleted) = (Vec::new(), None);
        for serial in 0.. {
            self.pause(if serial == 0 { 5_000 } else { 30_000 }).await;
            if self.world.is_ending.get() || !self.is_alive {
                return;
            }
            let row = format!("{}-{serial}", self.name);
            match self.random.u8(..14) {
                0..7 => self.use_a_lock().await,
                7 | 8 => self.do_a_task(row).await,
                9 => self.send(row).await,
                10 | 11 => notes.push(self.set_note(row).await),
                _ => match notes.pop() {
                    Some(key) => deleted = Some(self.remove_note(key).await),
                    None => self.look_for(deleted.clone()).await,
                },
            }
        }
    }

    async fn pause(&mut self, most_ms: u64) {
        sleep(Duration::from_millis(self.random.u64(..most_ms))).await;
    }

    fn record(&self, entry: Entry) {
        self.world.recorder.add(entry);
    }

    /// Sends one request until it has an answer. Now and then an answer is lost, and the request is sent again.
    pub async fn call<R>(&mut self, send: impl AsyncFn(&Node, Caller) -> Result<R>) -> Result<R> {
        let caller = self.world.caller(&self.name);
        loop {
            let node = self.world.machines[self.node].node().await;
            let answer = node.crashed.run_until_cancelled(send(&node, caller.clone())).await;
            match answer.filter(|_| self.random.u8(..30) > 0) {
                Some(Err(failure)) if is_temporary(failure.code) => {}
                Some(answer) => {
                    return answer.inspect_err(|failure| assert_ne!(failure.code, Code::Internal, "{failure}"));
                }
                None => {}
            }
            self.pause(3000).await;
        }
    }

    async fn command<C: Command>(&mut self, command: impl Fn() -> C) -> Result<C::Reply> {
        self.call(async |node, caller| node.engine.command(caller, command()).await).await
    }

    /// Records that the agent gives up what it holds. Sometimes it does so by dying, and then this returns false.
    fn let_go(&mut self) -> bool {
        self.record(Entry::LetsGo { agent: self.name.clone() });
        if self.random.u8(..12) == 0 {
            self.world.machines[self.node].kill(self.process);
            self.is_alive = false;
        }
        self.is_alive
    }

    fn record_grant(&self, subject: &str, fence: Option<i64>, asked: usize) {
        let (agent, subject) = (self.name.clone(), subject.into());
        self.record(Entry::Granted { node: self.node, agent, subject, fence, asked });
    }

    async fn use_a_lock(&mut self) {
        let (path, strict) = (FILES[self.random.usize(..FILES.len())], self.random.bool());
        let asked = self.world.recorder.now();
        // In a cluster every grant is strict, so those requests wait in the queue instead.
        let granted = if strict && self.world.database.is_some() {
            self.call(async |node, caller| node.wait_for_lock(caller, path, SHORT_TTL_SEC).await).await
        } else {
            self.call(async |node, caller| node.acquire(caller, path, SHORT_TTL_SEC, strict).await).await
        };
        let mut stayed_firm = false;
        if let Ok(lock) = granted {
            if !lock.provisional {
                self.record_grant(path, lock.fence, asked);
            }
            stayed_firm = self.hold(path, !lock.provisional).await;
            if !self.let_go() {
                return;
            }
        }
        // This follows a refusal too, because that may have followed a grant whose answer was lost.
        let asked_at = Instant::now();
        let released = self.call(async |node, caller| node.release(caller, path).await).await;
        // A joiner's lock may rightly end while its daemon is down.
        let was_prompt = self.world.decides_for_itself(self.node) || asked_at.elapsed() < Duration::from_secs(60);
        if stayed_firm && was_prompt && !released.is_ok_and(|reply| reply.released) {
            self.record(Entry::Dispossessed { agent: self.name.clone() });
        }
    }

    /// Holds a lock for a while, and changes its TTL now and then. The agent counts as its holder only while it is
    /// shown as firm. Returns whether it was so at the last look.
    async fn hold(&mut self, path: &str, mut is_firm: bool) -> bool {
        let most_sec = if self.random.bool() { 1000 } else { 10 };
        let end = Instant::now() + Duration::from_secs(self.random.u64(..most_sec));
        while Instant::now() < end && !self.world.is_ending.get() {
            self.pause(15_000).await;
            let Some(node) = self.world.machines[self.node].running_node() else {
                // The home's own locks outlast any crash. On the joiner, an agent cannot know.
                if self.world.decides_for_itself(self.node) {
                    continue;
                }
                return false;
            };
            if self.random.u8(..3) == 0 {
                // An agent that sees that the link is down tries to keep its lock for longer.
                let is_linked =
                    node.pair.state().borrow().is_responsive() || node.engine.snapshot().hosts.beat_at.is_some();
                let ttl_sec = if is_linked && self.random.u8(..3) > 0 { SHORT_TTL_SEC } else { LONG_TTL_SEC };
                // The list below shows what came of it.
                let _ = timeout(ANSWER_WITHIN, node.renew(self.world.caller(&self.name), path, ttl_sec)).await;
            }
            let asked = self.world.recorder.now();
            let Ok(Ok(locks)) = timeout(ANSWER_WITHIN, node.locks(self.world.caller(&self.name))).await else {
                return false;
            };
            let Some(lock) = locks.iter().find(|lock| lock.resource == path && lock.owner == self.name) else {
                if is_firm {
                    self.record(Entry::Dispossessed { agent: self.name.clone() });
                }
                return false;
            };
            match (is_firm, lock.provisional) {
                (true, true) => self.record(Entry::LetsGo { agent: self.name.clone() }),
                (false, false) => self.record_grant(path, lock.fence, asked),
                _ => {}
            }
            is_firm = !lock.provisional;
        }
        is_firm
    }

    pub async fn create_task(&mut self, title: String) {
        let task = Some(pb::NewTask { title: title.clone(), ..Default::default() });
        self.command(|| pb::CreateTaskRequest { call: None, task: task.clone() }).await.unwrap();
        self.record(Entry::Written { node: self.node, row: title });
    }

    async fn do_a_task(&mut self, title: String) {
        self.create_task(title).await;
        let asked = self.world.recorder.now();
        let Ok(next) = self.call(async |node, caller| node.next_task(caller, false).await).await else { return };
        let Some(task) = next.tasks.first().or(next.current.as_ref()) else { return };
        let is_firm = !task.provisional && !next.tasks.is_empty();
        if is_firm {
            self.record_grant(&task.uuid, None, asked);
        }
        self.pause(20_000).await;
        if self.let_go() {
            // A task that is given back is raced for again.
            let status = if self.random.bool() { "pending" } else { "done" };
            let outcome = self.call(async |node, caller| node.set_status(caller, task.id, status).await).await;
            if is_firm && outcome.is_err_and(|failure| failure.code == Code::TaskOwned) {
                self.record(Entry::Dispossessed { agent: self.name.clone() });
            }
        }
    }

    async fn send(&mut self, body: String) {
        self.command(|| pb::SendRequest { body: body.clone(), ..Default::default() }).await.unwrap();
        self.record(Entry::Written { node: self.node, row: body });
    }

    async fn set_note(&mut self, key: String) -> String {
        self.command(|| pb::SetNoteRequest { call: None, key: key.clone(), value: "v".into() }).await.unwrap();
        self.record(Entry::Written { node: self.node, row: key.clone() });
        key
    }

    async fn remove_note(&mut self, key: String) -> String {
        self.record(Entry::DeleteAsked { row: key.clone() });
        self.command(|| pb::RemoveNoteRequest { call: None, key: key.clone() }).await.unwrap();
        self.record(Entry::Deleted { node: self.node, row: key.clone() });
        key
    }

    async fn look_for(&mut self, key: Option<String>) {
        let (Some(key), asked) = (key, self.world.recorder.now()) else { return };
        let found = self.call(async |node, caller| {
            let note = read::notes::get(caller.place.project, &key);
            node.engine.read(|tx| tx.store.optional(note)).await
        });
        if found.await.unwrap().is_some() {
            self.record(Entry::Seen { node: self.node, row: key, asked });
        }
    }
}

fn is_temporary(code: Code) -> bool {
    matches!(
        code,
        Code::RuntimeNotRunning
            | Code::StorageFailed
            | Code::ClockSafetyUnavailable
            | Code::ClusterUnreachable
            | Code::OutcomeUnknown
            | Code::Busy
    )
}
