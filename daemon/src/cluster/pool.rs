//! Keeps a host's idle connections to the database, and gives every call to it a deadline.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use hcc_proto::{Code, Result};

use crate::store::cluster::database::{Connection, Database};

/// This is longer than the database waits for a lock, and shorter than a caller waits for its answer.
const DEADLINE: Duration = Duration::from_secs(6);

/// Fails a call that takes too long. Its connection must then be dropped, which cancels no commit.
pub async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Code::ClusterUnreachable.because(format!(
            "the cluster's database does not answer; a call to it timed out after {} s",
            DEADLINE.as_secs()
        ))
    };
    tokio::time::timeout(DEADLINE, call).await.map_err(late)?
}

pub struct Pool {
    pub database: Box<dyn Database>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
}

impl Pool {
    pub fn new(database: Box<dyn Database>) -> Self {
        Self { database, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Connection>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn take(&self) -> Result<Box<dyn Connection>> {
        let idle = self.idle().pop();
        match idle {
            Some(connection) => Ok(connection),
            None => in_time(self.database.connect()).await,
        }
    }

    /// Takes a connection back if its work has succeeded. After a failure the idle ones are closed too, since whatever
    /// broke this one has usually broken them all.
    pub fn give_back<T>(&self, connection: Box<dyn Connection>, outcome: Result<T>) -> Result<T> {
        match outcome {
            Ok(_) => self.idle().push(connection),
            Err(_) => self.idle().clear(),
        }
        outcome
    }

    /// Closes all idle connections but one, so that an idle host holds few of the database's.
    pub fn shrink(&self) {
        self.idle().truncate(1);
    }
}
