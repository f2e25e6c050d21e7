-- The board names a peer as every other table does, by its name and its node. The order of the statuses is a table,
-- and imported rows can be found by their project.

CREATE TABLE task_statuses (
    status TEXT PRIMARY KEY,
    rank INTEGER NOT NULL, -- the status's place in a list
    urgency INTEGER -- of a peer's tasks, the one with the lowest is its current one; NULL for a finished status
) STRICT, WITHOUT ROWID;
INSERT INTO task_statuses VALUES
    ('claimed', 0, 1), ('running', 1, 0), ('pending', 2, 4), ('blocked', 3, 3), ('review', 4, 2),
    ('done', 5, NULL), ('abandoned', 6, NULL);

DROP TRIGGER nodes_update;
DROP TRIGGER task_refresh_insert;
DROP TABLE task_board;
DELETE FROM task_counts;

-- What choosing and listing tasks needs, in one indexed row per task. A task is open while `completed_ms` is NULL.
CREATE TABLE task_board (
    uuid BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    number INTEGER NOT NULL,
    status TEXT NOT NULL,
    rank INTEGER NOT NULL,
    urgency INTEGER,
    priority INTEGER NOT NULL,
    assignee TEXT,
    assignee_node BLOB,
    owner TEXT,
    owner_node BLOB,
    claim BLOB,
    provisional INTEGER NOT NULL,
    unsettled INTEGER NOT NULL, -- the home has a claim to confirm or to end
    claimed_ms INTEGER,
    completed_ms INTEGER,
    updated_ms INTEGER NOT NULL,
    ready INTEGER NOT NULL -- every task that it comes after is done
) STRICT, WITHOUT ROWID;
CREATE INDEX task_board_unsettled ON task_board (project) WHERE unsettled;
CREATE INDEX task_board_listed ON task_board (project, rank, priority, number);
CREATE INDEX task_board_ready ON task_board (project, assignee, assignee_node, priority, number)
WHERE status = 'pending' AND owner IS NULL AND ready;
CREATE INDEX task_board_held ON task_board (project, owner, owner_node, urgency, priority, number)
WHERE owner IS NOT NULL AND completed_ms IS NULL;
CREATE INDEX task_board_assigned ON task_board (project, assignee, assignee_node)
WHERE assignee IS NOT NULL AND completed_ms IS NULL;

CREATE TRIGGER task_board_insert AFTER INSERT ON task_board BEGIN
    INSERT INTO task_counts VALUES (new.project, new.status, 1) ON CONFLICT DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER task_board_delete AFTER DELETE ON task_board BEGIN
    UPDATE task_counts SET n = n - 1 WHERE project = old.project AND status = old.status;
END;

-- Inserting a task's id into this view rebuilds its row of the board. This is the one place that derives a task's
-- status, owner and readiness from its rows. The triggers in 001_initial.sql decide when it runs.
CREATE TRIGGER task_refresh_insert INSTEAD OF INSERT ON task_refresh BEGIN
    DELETE FROM task_board WHERE uuid = new.task;
    INSERT INTO task_board
    SELECT uuid, project, number, status, rank, urgency, priority,
           iif(assignee_is_owner, owner, assignee), iif(assignee_is_owner, owner_node, assignee_node),
           owner, owner_node, claim, provisional,
           provisional OR outlived OR (SELECT count(*) > 1 FROM task_claims WHERE task = uuid),
           claimed_ms, ended_ms, updated_ms,
           NOT EXISTS (SELECT 1 FROM task_dependencies d JOIN task_states a ON a.task = d.after WHERE d.task = uuid
                       AND NOT EXISTS (SELECT 1 FROM task_endings WHERE task = d.after AND status = 'done'))
    FROM (SELECT t.uuid, t.project, t.number, p.value AS priority, c.request AS claim, c.claimed_ms, e.ended_ms,
                 coalesce(e.status, u.status,
                          iif(c.request IS NOT NULL, 'claimed', iif(s.claim IS NULL, s.status, 'pending'))) AS status,
                 max(p.updated_ms, x.updated_ms, y.updated_ms, s.updated_ms, coalesce(u.updated_ms, c.claimed_ms, 0),
                     coalesce(e.ended_ms, 0)) AS updated_ms,
                 s.assignee, s.assignee_node, c.owner, c.owner_node,
                 -- Whoever claims an assigned task becomes its assignee.
                 s.assignee IS NOT NULL AND c.request IS NOT NULL AND s.claim IS NOT c.request AS assignee_is_owner,
                 c.request IS NOT NULL AND coalesce(c.decided_by, f.decided_by) IS NULL AS provisional,
                 -- The task was finished under another claim.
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
          LIMIT 1)
    CROSS JOIN task_statuses USING (status);
END;

INSERT INTO task_refresh SELECT uuid FROM tasks;

CREATE INDEX imported_by_project ON imported (project);
CREATE INDEX imported_standings_by_project ON imported_standings (project);

-- The record of changes, in a database of its own, knows whose work each file holds.
DROP TABLE last_edits;
