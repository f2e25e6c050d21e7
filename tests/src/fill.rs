//! Fills a project with many rows, mostly by writing straight into the database.

use crate::World;

/// How many rows of each kind a filled project has.
pub struct Size {
    /// Each message has been read by its recipient, and has an event.
    pub messages: i64,
    /// Every tenth task is open, and the others are done.
    pub tasks: i64,
    /// This must be a multiple of `peers`.
    pub locks: usize,
    pub peers: usize,
}

impl World {
    /// Inserts the messages and tasks. There must be only one project, and no daemon may be running.
    pub fn fill_history(&self, Size { messages, tasks, peers, .. }: &Size) {
        let rows =
            |count| format!("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})");
        let (each_message, each_task) = (rows(messages), rows(tasks));
        let uuid = |kind| format!("unhex(printf('%02x%030x', {kind}, i))");
        let (message, event, task) = (uuid(1), uuid(2), uuid(3));
        let sql = format!(
            "BEGIN;
             {each_message} INSERT INTO messages (uuid, project, number, position, sender, sender_node, recipient,
                                                  recipient_node, kind, created_ms, body)
             SELECT {message}, project, i, i, 'p0', id, 'p' || (i % {peers}), id, 'note', clock_ms,
                    'The parser is ready for review; see the notes on message ' || i FROM n, projects, node;
             INSERT INTO deliveries SELECT uuid, project, recipient_node, recipient, position, created_ms, created_ms
             FROM messages;
             {each_message} INSERT INTO events
             SELECT clock_ms, {event}, project, id, 'message.sent', 'p0', NULL, json_object('message_id', i)
             FROM n, projects, node;
             {each_task} INSERT INTO tasks SELECT {task}, project, i, NULL, NULL, 'p0', id, clock_ms FROM n, projects, node;
             INSERT INTO task_fields SELECT uuid, key, project, created_ms, value
             FROM tasks, json_each(json_object('title', 'Port module ' || number, 'body', '', 'priority', 100));
             INSERT INTO task_states SELECT uuid, project, 'pending', NULL, NULL, NULL, created_ms FROM tasks;
             INSERT INTO task_endings SELECT uuid, uuid, project, 'done', NULL, created_ms FROM tasks WHERE number % 10;
             INSERT OR REPLACE INTO counters SELECT project, {tasks}, {messages}, 0, 0 FROM projects;
             COMMIT;"
        );
        self.database().execute_batch(&sql).unwrap();
    }

    /// Takes the locks through the daemon, which must be running, for the peers `p0`, `p1` and so on.
    pub fn fill_locks(&self, Size { locks, peers, .. }: &Size) {
        for peer in 0..*peers {
            let resources = (0..locks / peers).map(|lock| format!("crates/c{peer}/src/m{lock}.rs")).collect();
            let want = Some(hcc_proto::pb::Want { resources, ttl_sec: Some(86_400), ..Default::default() });
            self.call(hcc_proto::pb::AcquireRequest { call: self.caller(&format!("p{peer}")), want }).unwrap();
        }
    }
}
