//! What a fault run or a simulation records, in the order in which it was seen.

use std::sync::Mutex;

/// In a pair, 0 is the home and 1 the joiner. Only a pair's history has restores.
pub type NodeIndex = usize;
/// A place in the history. An answer's entry names the place at which its question was about to be sent.
pub type Moment = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The agent got a firm and exclusive grant: a lock, which has a fence, or a task.
    Granted {
        node: NodeIndex,
        agent: String,
        subject: String,
        fence: Option<i64>,
        asked: Moment,
    },
    /// The agent is about to give back what it holds, or to be killed.
    LetsGo {
        agent: String,
    },
    /// The agent, which lives, found that its last grant was no longer its own. Nobody uses force.
    Dispossessed {
        agent: String,
    },
    Written {
        node: NodeIndex,
        row: String,
    },
    DeleteAsked {
        row: String,
    },
    Deleted {
        node: NodeIndex,
        row: String,
    },
    /// A read that began at `asked` showed the row.
    Seen {
        node: NodeIndex,
        row: String,
        asked: Moment,
    },
    /// Each node has all that either had at `asked`.
    Synced {
        asked: Moment,
    },
    /// The node has gone back to a backup that was begun at `backup`.
    Restored {
        node: NodeIndex,
        backup: Moment,
    },
    Fault(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub entries: Vec<Entry>,
    /// What each node has in the end, after a last sync. A row that it has twice is listed twice.
    pub rows: Vec<Vec<String>>,
    pub digests: Vec<String>,
}

#[derive(Default)]
pub struct Recorder(Mutex<Vec<Entry>>);

impl Recorder {
    pub fn now(&self) -> Moment {
        self.0.lock().unwrap().len()
    }

    pub fn add(&self, entry: Entry) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn take(&self) -> Vec<Entry> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
