//! One command's access to one project.

use hcc_proto::{Code, Result, address};
use serde_json::Value;

use crate::{
    domain::{peers::identity::Actor, tasks::TaskKey},
    engine::{core::Node, live::Project, signals::Topic, views::View},
    metrics::METRICS,
    store::{Db, events::Event, numbers::Numbered, projects::Counters},
};

pub struct Turn<'a> {
    pub project: &'a mut Project,
    pub node: &'a mut Node,
    /// `None` when the daemon acts by itself.
    pub actor: Option<Actor>,
    /// The actor is only named, and is not the caller.
    pub on_behalf: bool,
    /// A lock or a waiter went, so another waiter may be next.
    pub queue_may_move: bool,
}

impl<'a> Turn<'a> {
    pub fn new(project: &'a mut Project, node: &'a mut Node) -> Self {
        Self { project, node, actor: None, on_behalf: false, queue_may_move: false }
    }

    pub fn act_as(&mut self, actor: Actor) {
        self.actor = Some(actor);
    }

    pub fn act_for_partner(&mut self, actor: Actor) -> Result<()> {
        if !self.project.shared || !self.node.partner.pairing.is_home() {
            return Err(Code::HomeUnreachable.because("this node is not the home of that project"));
        }
        self.node.check_backup_is_not_doubted(Code::HomeUnreachable, "it decides nothing")?;
        (self.actor, self.on_behalf) = (Some(actor), true);
        Ok(())
    }

    /// The acting peer's name without its node, for text that either node may read.
    pub fn my_name(&self) -> String {
        address::name(&self.me()).into()
    }

    /// The acting peer's address.
    pub fn me(&self) -> String {
        self.actor.as_ref().map(|actor| actor.name.clone()).unwrap_or_default()
    }

    pub fn now_ms(&self) -> i64 {
        self.node.now.wall_ms
    }

    pub fn view(&self) -> View<'_> {
        View::new(self.project, self.node)
    }

    pub async fn db(&mut self) -> Result<&mut Db> {
        self.node.store.db().await
    }

    pub fn next_number(&mut self, kind: Numbered) -> i64 {
        self.node.batch.counters.insert(self.project.id);
        self.project.draw(kind, &self.node.partner.pairing)
    }

    pub fn next_fence(&mut self) -> i64 {
        let fence = self.node.restore.fence_floor.max(self.project.counters.fence + 1);
        self.raise_counters(Counters { fence, ..Counters::default() });
        self.project.counters.fence
    }

    pub fn raise_counters(&mut self, to: Counters) {
        let raised = self.project.counters.at_least(to);
        if std::mem::replace(&mut self.project.counters, raised) != raised {
            self.node.batch.counters.insert(self.project.id);
        }
    }

    /// Records what the acting peer did, after registering it if it is new or was dead.
    pub fn record(&mut self, kind: &str, task: Option<TaskKey>, payload: Value) {
        self.admit();
        let actor = self.actor.as_ref().map(|actor| actor.name.clone());
        self.record_for(actor.as_deref(), kind, task, payload);
    }

    pub fn record_for(&mut self, actor: Option<&str>, kind: &str, task: Option<TaskKey>, payload: Value) {
        self.node.batch.counted.extend(METRICS.counter_of(kind, &payload));
        let event = Event { kind, actor, task: task.map(|task| task.uuid), payload };
        self.node.store.put_event(self.project.id, uuid::Uuid::now_v7(), event, self.node.now.wall_ms);
        self.node.batch.topics.insert(Topic::Events(self.project.id));
    }
}
