//! A simulated agent. It is live through a process of its own, and sends each request until it has an answer.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use hcc_checker::{Entry, NodeIndex, Recorder};
use hcc_proto::{Code, Result, Rpc, pb};
use hccctl::connection::Connection;
use rustix::process::Signal;

use crate::{Process, World};

/// Shorter than the clock's jumps, so that a jump would end leases if it could.
const TTL_SEC: i64 = 60;
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const DAEMON_BACK_WITHIN: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Orders {
    /// KILL or STOP, for the next agent that holds something.
    pub signals: Mutex<Vec<Signal>>,
    pub ends: AtomicBool,
}

pub struct Agent<'a> {
    pub world: &'a World,
    pub node: NodeIndex,
    pub name: String,
    pub random: &'a mut fastrand::Rng,
    pub recorder: &'a Recorder,
    pub orders: &'a Orders,
    pub connection: Connection,
    pub process: Process,
}

impl Agent<'_> {
    /// Until it is killed or the run ends.
    pub async fn live(mut self) {
        self.call(pb::JoinRequest { call: self.caller(), pid: Some(self.process.pid()), ..Default::default() })
            .await
            .unwrap();
        let (mut notes, mut deleted) = (Vec::new(), Vec::new());
        for serial in 0.. {
            let row = format!("{}-{serial}", self.name);
            match self.random.u8(..10) {
                0..4 => self.lock().await,
                4 => self.claim(row).await,
                5 => self.send(row).await,
                6 | 7 => notes.push(self.set_note(row).await),
                8 if !notes.is_empty() => deleted.push(self.remove_note(notes.swap_remove(serial % notes.len())).await),
                _ => self.look_for(deleted.get(serial % deleted.len().max(1))).await,
            }
            if self.orders.ends.load(SeqCst) || self.process.has_exited() {
                return;
            }
            self.pause(40).await;
        }
    }

    fn caller(&self) -> Option<pb::Call> {
        self.world.caller(&self.name)
    }

    async fn pause(&mut self, most_ms: u64) {
        tokio::time::sleep(Duration::from_millis(self.random.u64(..most_ms))).await;
    }

    async fn call<R: Rpc>(&mut self, request: R) -> Result<R::Reply> {
        use Code::*;
        let end = Instant::now() + DAEMON_BACK_WITHIN;
        loop {
            match self.connection.call(request.clone(), ANSWER_WITHIN).await {
                Err(failure)
                    if matches!(
                        failure.code,
                        RuntimeNotRunning
                            | RuntimeUnreachable
                            | StorageFailed
                            | ClockSafetyUnavailable
                            | ClusterUnreachable
                            | OutcomeUnknown
                            | Busy
                    ) =>
                {
                    assert!(Instant::now() < end, "{}: {failure}", R::PATH);
                    self.pause(40).await;
                }
                outcome => return outcome.inspect_err(|failure| assert_ne!(failure.code, Internal, "{failure}")),
            }
        }
    }

    /// A restored node may have to sync before it knows of a firm claim.
    async fn give_back<R: Rpc>(&mut self, request: R, is_firm: bool) -> Result<R::Reply> {
        loop {
            match self.call(request.clone()).await {
                Err(failure)
                    if failure.code == Code::PartnerUnreachable && is_firm && !self.orders.ends.load(SeqCst) =>
                {
                    self.pause(40).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns whether it has survived.
    async fn hold(&mut self) -> bool {
        // Some hold on through several faults.
        let most_ms = if self.random.u8(..8) == 0 { 3000 } else { 150 };
        self.pause(most_ms).await;
        let signal = self.orders.signals.lock().unwrap().pop();
        if signal == Some(Signal::STOP) {
            self.process.signal(Signal::STOP);
            self.pause(1500).await;
            self.process.signal(Signal::CONT);
        }
        self.recorder.add(Entry::LetsGo { agent: self.name.clone() });
        if signal == Some(Signal::KILL) {
            self.process.signal(Signal::KILL);
            crate::eventually("the agent dies", || self.process.has_exited());
        }
        signal != Some(Signal::KILL)
    }

    fn record_grant(&self, subject: String, fence: Option<i64>, asked: usize) {
        self.recorder.add(Entry::Granted { node: self.node, agent: self.name.clone(), subject, fence, asked });
    }

    async fn lock(&mut self) {
        // They move on now and then. A lock whose dead owner a restore has forgotten lasts until its lease ends.
        let asked = self.recorder.now();
        let resource = format!("src/f{}.rs", asked / 200 + self.random.usize(..3));
        let want = pb::Want {
            resources: vec![resource.clone()],
            ttl_sec: Some(TTL_SEC),
            strict: self.random.bool(),
            ..Default::default()
        };
        let granted = self.call(pb::AcquireRequest { call: self.caller(), want: Some(want) }).await;
        let firm = granted.iter().flat_map(|grant| &grant.locks).find(|lock| !lock.provisional);
        firm.iter().for_each(|lock| self.record_grant(resource.clone(), lock.fence, asked));
        if granted.is_ok() && !self.hold().await {
            return;
        }
        // Also after a refusal, which may have followed a grant whose answer was lost.
        let released = self.call(pb::ReleaseRequest { call: self.caller(), resource, ..Default::default() }).await;
        if firm.is_some() && !released.is_ok_and(|reply| reply.released) {
            self.recorder.add(Entry::Dispossessed { agent: self.name.clone() });
        }
    }

    async fn claim(&mut self, title: String) {
        let task = Some(pb::NewTask { title: title.clone(), ..Default::default() });
        self.call(pb::CreateTaskRequest { call: self.caller(), task }).await.unwrap();
        self.recorder.add(Entry::Written { node: self.node, row: title });
        let asked = self.recorder.now();
        let Ok(next) = self.call(pb::NextTasksRequest { call: self.caller(), count: 1, force: false }).await else {
            return;
        };
        let Some(task) = next.tasks.first().or(next.current.as_ref()) else { return };
        let is_firm = !task.provisional && !next.tasks.is_empty();
        if is_firm {
            self.record_grant(task.uuid.clone(), None, asked);
        }
        if self.hold().await {
            // A task that is given back is raced for again.
            let status = if self.random.u8(..4) == 0 { "pending" } else { "done" }.into();
            let update = pb::UpdateTaskRequest { call: self.caller(), id: task.id, status, ..Default::default() };
            let outcome = self.give_back(update, is_firm).await;
            if is_firm && outcome.is_err_and(|failure| failure.code == Code::TaskOwned) {
                self.recorder.add(Entry::Dispossessed { agent: self.name.clone() });
            }
        }
    }

    async fn send(&mut self, body: String) {
        let send = pb::SendRequest { call: self.caller(), body: body.clone(), ..Default::default() };
        self.call(send).await.unwrap();
        self.recorder.add(Entry::Written { node: self.node, row: body });
    }

    async fn set_note(&mut self, key: String) -> String {
        self.call(pb::SetNoteRequest { call: self.caller(), key: key.clone(), value: "v".into() }).await.unwrap();
        self.recorder.add(Entry::Written { node: self.node, row: key.clone() });
        key
    }

    async fn remove_note(&mut self, key: String) -> String {
        self.recorder.add(Entry::DeleteAsked { row: key.clone() });
        if self.call(pb::RemoveNoteRequest { call: self.caller(), key: key.clone() }).await.is_ok() {
            self.recorder.add(Entry::Deleted { node: self.node, row: key.clone() });
        }
        key
    }

    async fn look_for(&mut self, key: Option<&String>) {
        let (Some(key), asked) = (key, self.recorder.now()) else { return };
        if self.call(pb::GetNoteRequest { call: self.caller(), key: key.clone() }).await.is_ok() {
            self.recorder.add(Entry::Seen { node: self.node, row: key.clone(), asked });
        }
    }
}
