-- Ids are 16-byte UUIDs and times are Unix milliseconds. A peer is a name and a node.

-------------------------------------------------------------------------------------------------------------------
-- A project's data. Two nodes can make these rows and merge them row by row, so each table has a `project` column,
-- a key that needs no coordination, no foreign key and no second unique constraint, and facts that change
-- independently are separate rows. Long text comes last, so that reading the other columns skips it.
-------------------------------------------------------------------------------------------------------------------

-- Written by the peer's own node only.
CREATE TABLE peers (
    project BLOB NOT NULL,
    node BLOB NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    role TEXT,
    worktree TEXT,
    branch TEXT,
    status TEXT NOT NULL,
    capabilities TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    last_seen_ms INTEGER NOT NULL,
    renewed_ms INTEGER NOT NULL,
    evidence TEXT NOT NULL,
    evidence_reason TEXT NOT NULL,
    PRIMARY KEY (project, node, name)
) STRICT, WITHOUT ROWID;

-- One row per grant. The lease ends `ttl_sec` after the later of `renewed_ms` here and on the owner.
CREATE TABLE locks (
    request BLOB NOT NULL,
    ordinal INTEGER NOT NULL,
    project BLOB NOT NULL,
    fence INTEGER, -- this and the next are NULL for a provisional grant
    decided_by BLOB,
    resource TEXT NOT NULL,
    resource_key TEXT NOT NULL,
    form TEXT NOT NULL,
    scope TEXT NOT NULL,
    shared INTEGER NOT NULL,
    owner TEXT NOT NULL,
    owner_node BLOB NOT NULL,
    session_peer TEXT,
    process TEXT, -- JSON; the lock ends with it
    task BLOB,
    reason TEXT,
    ttl_sec INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    renewed_ms INTEGER NOT NULL,
    PRIMARY KEY (request, ordinal)
) STRICT, WITHOUT ROWID;

-- The home makes a provisional grant firm, or raises a fence after a restore, in a row of its own. Rewriting the grant
-- could undo its release.
CREATE TABLE lock_confirmations (
    request BLOB NOT NULL,
    ordinal INTEGER NOT NULL,
    project BLOB NOT NULL,
    fence INTEGER NOT NULL,
    decided_by BLOB NOT NULL,
    PRIMARY KEY (request, ordinal)
) STRICT, WITHOUT ROWID;

CREATE TABLE claim_confirmations (
    task BLOB NOT NULL,
    request BLOB NOT NULL,
    project BLOB NOT NULL,
    decided_by BLOB NOT NULL,
    PRIMARY KEY (task, request)
) STRICT, WITHOUT ROWID;

-- A request that the joiner passed to the home and then stopped waiting for. The home undoes it and deletes this.
CREATE TABLE withdrawals (
    uuid BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    request BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- Each row that had a number which both nodes gave out.
CREATE TABLE retired_numbers (
    project BLOB NOT NULL,
    kind TEXT NOT NULL,
    number INTEGER NOT NULL,
    successor INTEGER NOT NULL,
    PRIMARY KEY (project, kind, number, successor)
) STRICT, WITHOUT ROWID;

CREATE TABLE tasks (
    uuid BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    number INTEGER NOT NULL,
    parent BLOB,
    team_role TEXT,
    created_by TEXT NOT NULL,
    created_by_node BLOB NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX tasks_by_number ON tasks (project, number);
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;

-- Each task has a `title`, a `body` and a `priority`.
CREATE TABLE task_fields (
    task BLOB NOT NULL,
    field TEXT NOT NULL,
    project BLOB NOT NULL,
    updated_ms INTEGER NOT NULL,
    value ANY NOT NULL,
    PRIMARY KEY (task, field)
) STRICT;

-- `status` counts while the task has no claim. `claim` is the one that it had when this was written: under any
-- other, an assignee is the owner.
CREATE TABLE task_states (
    task BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    status TEXT NOT NULL,
    claim BLOB,
    assignee TEXT,
    assignee_node BLOB,
    updated_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The status under a claim, where it is not `claimed`. So a claim that loses leaves the winner's status alone.
CREATE TABLE claim_states (
    task BLOB NOT NULL,
    request BLOB NOT NULL,
    project BLOB NOT NULL,
    status TEXT NOT NULL,
    updated_ms INTEGER NOT NULL,
    PRIMARY KEY (task, request)
) STRICT, WITHOUT ROWID;

-- A task is finished while it has one of these, so no later write of its state can open it by accident.
CREATE TABLE task_endings (
    task BLOB NOT NULL,
    request BLOB NOT NULL,
    project BLOB NOT NULL,
    status TEXT NOT NULL,
    claim BLOB,
    ended_ms INTEGER NOT NULL,
    PRIMARY KEY (task, request)
) STRICT, WITHOUT ROWID;

CREATE TABLE task_claims (
    task BLOB NOT NULL,
    request BLOB NOT NULL,
    project BLOB NOT NULL,
    owner TEXT NOT NULL,
    owner_node BLOB NOT NULL,
    decided_by BLOB, -- NULL for a provisional claim
    claimed_ms INTEGER NOT NULL,
    PRIMARY KEY (task, request)
) STRICT, WITHOUT ROWID;
CREATE INDEX task_claims_by_request ON task_claims (request);

CREATE TABLE task_dependencies (
    task BLOB NOT NULL,
    after BLOB NOT NULL,
    project BLOB NOT NULL,
    PRIMARY KEY (task, after)
) STRICT, WITHOUT ROWID;
CREATE INDEX task_dependencies_by_after ON task_dependencies (after);

CREATE TABLE messages (
    uuid BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    number INTEGER NOT NULL,
    position INTEGER NOT NULL, -- its number when it was sent, which orders inboxes and threads
    sender TEXT NOT NULL,
    sender_node BLOB NOT NULL,
    recipient TEXT NOT NULL,
    recipient_node BLOB, -- NULL for `all`
    task BLOB,
    kind TEXT NOT NULL,
    reply_to BLOB,
    thread BLOB, -- NULL for a thread's first message
    rung_by TEXT, -- `person` or `agent`, if it is worth waking its recipient for
    created_ms INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX messages_by_number ON messages (project, number);
CREATE INDEX messages_by_thread ON messages (thread, position, number) WHERE thread IS NOT NULL;

-- One row per message and inbox, with its read mark. Once it exists, only the recipient's node changes it.
-- Each is in one of the two indexes, so new mail for many inboxes changes one page for each.
CREATE TABLE deliveries (
    message BLOB NOT NULL,
    project BLOB NOT NULL,
    node BLOB NOT NULL,
    peer TEXT NOT NULL,
    position INTEGER NOT NULL, -- the message's
    previewed_ms INTEGER,
    read_ms INTEGER,
    PRIMARY KEY (message, project, node, peer)
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_unread ON deliveries (project, node, peer, position, message, previewed_ms, read_ms)
WHERE read_ms IS NULL;
CREATE INDEX deliveries_read ON deliveries (project, node, peer, position, message, read_ms) WHERE read_ms IS NOT NULL;

CREATE TABLE handoffs (
    uuid BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    number INTEGER NOT NULL,
    task BLOB,
    from_peer TEXT NOT NULL,
    from_node BLOB NOT NULL,
    to_peer TEXT,
    to_node BLOB,
    created_ms INTEGER NOT NULL,
    summary TEXT NOT NULL,
    changed_files TEXT NOT NULL, -- these three are JSON lists
    tests TEXT NOT NULL,
    risks TEXT NOT NULL
) STRICT;
CREATE INDEX handoffs_by_number ON handoffs (project, number);
CREATE INDEX handoffs_by_task ON handoffs (task) WHERE task IS NOT NULL;

CREATE TABLE notes (
    project BLOB NOT NULL,
    key TEXT NOT NULL,
    updated_by TEXT NOT NULL,
    updated_by_node BLOB NOT NULL,
    updated_ms INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (project, key)
) STRICT;

CREATE TABLE events (
    created_ms INTEGER NOT NULL,
    uuid BLOB NOT NULL,
    project BLOB NOT NULL,
    node BLOB NOT NULL,
    type TEXT NOT NULL,
    actor TEXT,
    task BLOB,
    payload TEXT NOT NULL,
    PRIMARY KEY (created_ms, uuid)
) STRICT, WITHOUT ROWID;

-- Each row of hello-cc that was ever imported, by the id that it gets here.
CREATE TABLE imported (
    uuid BLOB NOT NULL,
    project BLOB NOT NULL,
    PRIMARY KEY (uuid, project)
) STRICT, WITHOUT ROWID;

-- The project ids that those ids were derived from. After a merge, one is that of the project that ended.
CREATE TABLE import_namespaces (
    project BLOB NOT NULL,
    namespace BLOB NOT NULL,
    PRIMARY KEY (project, namespace)
) STRICT, WITHOUT ROWID;

-------------------------------------------------------------------------------------------------------------------
-- What belongs to this host alone.
-------------------------------------------------------------------------------------------------------------------

-- This node's one row.
CREATE TABLE node (
    id BLOB PRIMARY KEY,
    name TEXT NOT NULL,
    clock_ms INTEGER NOT NULL,
    grace_left_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The other nodes that rows name.
CREATE TABLE nodes (
    id BLOB PRIMARY KEY,
    name TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- At most one row: the partner, an open invitation, and their keys.
CREATE TABLE pairing (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    pairing TEXT NOT NULL -- JSON
) STRICT;

-- At most one row.
CREATE TABLE last_restore (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    fence_floor INTEGER NOT NULL,
    stage TEXT NOT NULL
) STRICT;

-- What peers released between a restore and the next sync, which may bring their locks back.
CREATE TABLE early_releases (
    project BLOB NOT NULL,
    peer TEXT NOT NULL,
    resource_key TEXT NOT NULL,
    scope TEXT NOT NULL,
    PRIMARY KEY (project, peer, resource_key, scope)
) STRICT, WITHOUT ROWID;

CREATE TABLE projects (
    project BLOB PRIMARY KEY,
    name TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Only their rows are replicated.
CREATE TABLE shared_projects (project BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE roots (
    path TEXT PRIMARY KEY,
    project BLOB NOT NULL,
    last_seen_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE tokens (
    id BLOB PRIMARY KEY,
    digest BLOB NOT NULL,
    name TEXT,
    scope TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    expires_ms INTEGER
) STRICT, WITHOUT ROWID;

-- The highest numbers given out. They are kept apart so that deleting a row frees no number.
CREATE TABLE counters (
    project BLOB PRIMARY KEY,
    task INTEGER NOT NULL,
    message INTEGER NOT NULL,
    handoff INTEGER NOT NULL,
    fence INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE peer_bindings (
    project BLOB NOT NULL,
    name TEXT NOT NULL,
    bindings TEXT NOT NULL, -- a JSON list of sessions and processes
    PRIMARY KEY (project, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE terminals (
    id BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    terminal TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- When each peer last changed a file with an edit tool, by the file's path in its own working tree.
CREATE TABLE last_edits (
    path TEXT NOT NULL,
    project BLOB NOT NULL,
    peer TEXT NOT NULL,
    edited_ms INTEGER NOT NULL,
    PRIMARY KEY (path, project, peer)
) STRICT, WITHOUT ROWID;

-- Each `claim`, `ending` and `lock` that this node's imports made. A later partner may have imported the same.
CREATE TABLE imported_standings (
    kind TEXT NOT NULL,
    uuid BLOB NOT NULL,
    project BLOB NOT NULL,
    PRIMARY KEY (kind, uuid)
) STRICT, WITHOUT ROWID;

-- While an import is unfinished: the project's highest numbers before it.
CREATE TABLE import_floors (
    project BLOB PRIMARY KEY,
    task INTEGER NOT NULL,
    message INTEGER NOT NULL,
    handoff INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The replies to the latest writes, for callers that send one again.
CREATE TABLE requests (
    serial INTEGER PRIMARY KEY,
    request BLOB NOT NULL,
    method TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    reply BLOB NOT NULL
) STRICT;

-------------------------------------------------------------------------------------------------------------------
-- Derived by triggers, so that they stay right whoever writes the rows above and in whatever order.
-------------------------------------------------------------------------------------------------------------------

-- The order in which this node learned of events. `position` is the cursor of a watch.
CREATE TABLE event_feed (
    project BLOB NOT NULL,
    position INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    uuid BLOB NOT NULL,
    PRIMARY KEY (project, position)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER events_insert AFTER INSERT ON events BEGIN
    INSERT INTO event_feed
    VALUES (new.project, coalesce((SELECT max(position) FROM event_feed WHERE project = new.project), 0) + 1,
            new.created_ms, new.uuid);
END;

-- What choosing and listing tasks needs, in one indexed row per task.
CREATE TABLE task_board (
    uuid BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    number INTEGER NOT NULL,
    status TEXT NOT NULL,
    rank INTEGER NOT NULL, -- the status's place in a list; from 5 on the task is finished
    priority INTEGER NOT NULL,
    assignee TEXT, -- this and the next are addresses
    owner TEXT,
    claim BLOB,
    provisional INTEGER NOT NULL,
    unsettled INTEGER NOT NULL, -- the home has a claim to confirm or to end
    claimed_ms INTEGER,
    completed_ms INTEGER,
    updated_ms INTEGER NOT NULL,
    ready INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX task_board_unsettled ON task_board (project) WHERE unsettled;
CREATE INDEX task_board_listed ON task_board (project, rank, priority, number);
CREATE INDEX task_board_ready ON task_board (project, assignee, priority, number)
WHERE rank = 2 AND owner IS NULL AND ready;
-- A peer's current task: running, then claimed, review, blocked.
CREATE INDEX task_board_held ON task_board (project, owner, iif(rank < 2, 1 - rank, 9 - rank), priority, number)
WHERE owner IS NOT NULL AND rank < 5;
CREATE INDEX task_board_assigned ON task_board (project, assignee) WHERE assignee IS NOT NULL AND rank < 5;

CREATE TABLE task_counts (
    project BLOB NOT NULL,
    status TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (project, status)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER task_board_insert AFTER INSERT ON task_board BEGIN
    INSERT INTO task_counts VALUES (new.project, new.status, 1) ON CONFLICT DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER task_board_delete AFTER DELETE ON task_board BEGIN
    UPDATE task_counts SET n = n - 1 WHERE project = old.project AND status = old.status;
END;

-- SQLite has no procedures. Inserting a task's id here rebuilds its row of the board.
CREATE VIEW task_refresh (task) AS SELECT NULL;
CREATE TRIGGER task_refresh_insert INSTEAD OF INSERT ON task_refresh BEGIN
    DELETE FROM task_board WHERE uuid = new.task;
    INSERT INTO task_board
    SELECT uuid, project, number, status,
           CASE status WHEN 'claimed' THEN 0 WHEN 'running' THEN 1 WHEN 'pending' THEN 2 WHEN 'blocked' THEN 3
                       WHEN 'review' THEN 4 WHEN 'done' THEN 5 ELSE 6 END,
           priority, iif(claimed_anew AND assignee IS NOT NULL, owner, assignee), owner, claim, provisional,
           provisional OR outlived OR (SELECT count(*) > 1 FROM task_claims WHERE task = uuid),
           claimed_ms, ended_ms, updated_ms,
           NOT EXISTS (SELECT 1 FROM task_dependencies d JOIN task_states a ON a.task = d.after WHERE d.task = uuid
                       AND NOT EXISTS (SELECT 1 FROM task_endings WHERE task = d.after AND status = 'done'))
    FROM (SELECT t.uuid, t.project, t.number, p.value AS priority, c.request AS claim, c.claimed_ms, e.ended_ms,
                 coalesce(e.status, u.status,
                          iif(c.request IS NOT NULL, 'claimed', iif(s.claim IS NULL, s.status, 'pending'))) AS status,
                 max(p.updated_ms, x.updated_ms, y.updated_ms, s.updated_ms, coalesce(u.updated_ms, c.claimed_ms, 0),
                     coalesce(e.ended_ms, 0)) AS updated_ms,
                 s.assignee || coalesce('@' || (SELECT name FROM nodes WHERE id = s.assignee_node), '') AS assignee,
                 c.owner || coalesce('@' || (SELECT name FROM nodes WHERE id = c.owner_node), '') AS owner,
                 c.request IS NOT NULL AND s.claim IS NOT c.request AS claimed_anew,
                 c.request IS NOT NULL AND coalesce(c.decided_by, f.decided_by) IS NULL AS provisional,
                 c.request IS NOT NULL AND e.task IS NOT NULL AND e.claim IS NOT c.request AS outlived
          FROM tasks t
          JOIN task_states s ON s.task = t.uuid
          JOIN task_fields p ON p.task = t.uuid AND p.field = 'priority'
          JOIN task_fields x ON x.task = t.uuid AND x.field = 'title'
          JOIN task_fields y ON y.task = t.uuid AND y.field = 'body'
          LEFT JOIN task_endings e ON e.task = t.uuid
          LEFT JOIN task_claims c ON c.task = t.uuid
          LEFT JOIN claim_confirmations f ON f.task = c.task AND f.request = c.request
          LEFT JOIN claim_states u ON u.task = c.task AND u.request = c.request
          WHERE t.uuid = new.task
          ORDER BY e.status = 'done' DESC, outlived, e.ended_ms DESC, e.request, provisional, c.claimed_ms DESC, claim
          LIMIT 1);
END;

CREATE TRIGGER tasks_insert AFTER INSERT ON tasks
BEGIN INSERT INTO task_refresh VALUES (new.uuid); END;
CREATE TRIGGER tasks_update AFTER UPDATE ON tasks
BEGIN INSERT INTO task_refresh VALUES (new.uuid); END;
CREATE TRIGGER tasks_delete AFTER DELETE ON tasks
BEGIN INSERT INTO task_refresh VALUES (old.uuid); END;
CREATE TRIGGER task_fields_insert AFTER INSERT ON task_fields
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_fields_update AFTER UPDATE ON task_fields
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_fields_delete AFTER DELETE ON task_fields
BEGIN INSERT INTO task_refresh VALUES (old.task); END;
CREATE TRIGGER task_states_insert AFTER INSERT ON task_states BEGIN
    INSERT INTO task_refresh SELECT new.task UNION SELECT task FROM task_dependencies WHERE after = new.task;
END;
CREATE TRIGGER task_states_update AFTER UPDATE ON task_states
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_states_delete AFTER DELETE ON task_states BEGIN
    INSERT INTO task_refresh SELECT old.task UNION SELECT task FROM task_dependencies WHERE after = old.task;
END;
CREATE TRIGGER task_endings_insert AFTER INSERT ON task_endings BEGIN
    INSERT INTO task_refresh SELECT new.task UNION SELECT task FROM task_dependencies WHERE after = new.task;
END;
CREATE TRIGGER task_endings_delete AFTER DELETE ON task_endings BEGIN
    INSERT INTO task_refresh SELECT old.task UNION SELECT task FROM task_dependencies WHERE after = old.task;
END;
CREATE TRIGGER claim_confirmations_insert AFTER INSERT ON claim_confirmations
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER claim_confirmations_delete AFTER DELETE ON claim_confirmations
BEGIN INSERT INTO task_refresh VALUES (old.task); END;
CREATE TRIGGER claim_states_insert AFTER INSERT ON claim_states
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER claim_states_update AFTER UPDATE ON claim_states
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_claims_insert AFTER INSERT ON task_claims
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_claims_update AFTER UPDATE ON task_claims
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_claims_delete AFTER DELETE ON task_claims
BEGIN INSERT INTO task_refresh VALUES (old.task); END;
CREATE TRIGGER task_dependencies_insert AFTER INSERT ON task_dependencies
BEGIN INSERT INTO task_refresh VALUES (new.task); END;
CREATE TRIGGER task_dependencies_delete AFTER DELETE ON task_dependencies
BEGIN INSERT INTO task_refresh VALUES (old.task); END;
CREATE TRIGGER nodes_update AFTER UPDATE ON nodes WHEN old.name <> new.name BEGIN
    INSERT INTO task_refresh SELECT uuid FROM task_board WHERE instr(concat(owner, assignee), '@' || old.name);
END;
