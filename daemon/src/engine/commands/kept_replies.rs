//! Stores a reply for retries without the long bodies of its tasks, which the store has already.

use hcc_proto::{Result, pb};

use crate::{domain::input, engine::transaction::project::ProjectTx, store::read};

/// A shorter body costs too little to leave out.
const LONG_BODY_BYTES: usize = 4096;
/// Stands for a body that was left out. No real body has this byte.
const LEFT_OUT: &str = "\0";

/// Returns the tasks that a reply holds.
pub type TasksIn<R> = fn(&mut R) -> Vec<&mut pb::Task>;

/// Encodes `reply` for the store, and leaves it as it was.
pub fn encode<R: prost::Message>(reply: &mut R, tasks_in: TasksIn<R>) -> Vec<u8> {
    let take_long = |task: &mut pb::Task| {
        (task.body.len() > LONG_BODY_BYTES).then(|| std::mem::replace(&mut task.body, LEFT_OUT.into()))
    };
    let bodies = Vec::from_iter(tasks_in(reply).into_iter().map(take_long));
    let encoded = reply.encode_to_vec();
    for (task, body) in tasks_in(reply).into_iter().zip(bodies) {
        if let Some(body) = body {
            task.body = body;
        }
    }
    encoded
}

/// Gives each task whose body was left out the one that it has now. A task that has been deleted has none.
pub fn fill_in(tx: &mut ProjectTx, tasks: Vec<&mut pb::Task>) -> Result<()> {
    for task in tasks.into_iter().filter(|task| task.body == LEFT_OUT) {
        let stored = tx.store().optional(read::tasks::by_uuid(input::id("task's id", &task.uuid)?))?;
        task.body = stored.map(|stored| stored.row.body).unwrap_or_default();
    }
    Ok(())
}
