-- Indexes for the filters of lists, so that a filter that few rows pass does not read all the others.

CREATE INDEX task_board_finished ON task_board (project, status, completed_ms, number) WHERE completed_ms IS NOT NULL;
CREATE INDEX task_board_by_owner ON task_board (project, owner, owner_node, rank, priority, number)
WHERE owner IS NOT NULL;
CREATE INDEX task_board_by_assignee ON task_board (project, assignee, assignee_node, rank, priority, number)
WHERE assignee IS NOT NULL;
CREATE INDEX messages_by_task ON messages (task, number) WHERE task IS NOT NULL;

-- The feed repeats the columns by which events are selected, so that a filter looks up only the events that pass. The
-- type and the actor have no index: every write has an event, and those two would cost a third of the throughput.
ALTER TABLE event_feed ADD COLUMN type TEXT;
ALTER TABLE event_feed ADD COLUMN actor TEXT;
ALTER TABLE event_feed ADD COLUMN task BLOB;
UPDATE event_feed AS f
SET (type, actor, task) = (SELECT type, actor, task FROM events WHERE (created_ms, uuid) = (f.created_ms, f.uuid));
CREATE INDEX event_feed_by_task ON event_feed (project, task, position) WHERE task IS NOT NULL;

DROP TRIGGER events_insert;
CREATE TRIGGER events_insert AFTER INSERT ON events BEGIN
    INSERT INTO event_feed
    VALUES (new.project, coalesce((SELECT max(position) FROM event_feed WHERE project = new.project), 0) + 1,
            new.created_ms, new.uuid, new.type, new.actor, new.task);
END;
-- Two nodes can import one event with different actors or tasks, and the sync then keeps one version.
CREATE TRIGGER events_update AFTER UPDATE ON events
WHEN (old.type, old.actor, old.task) IS NOT (new.type, new.actor, new.task) BEGIN
    UPDATE event_feed SET (type, actor, task) = (new.type, new.actor, new.task)
    WHERE project = new.project AND created_ms = new.created_ms AND uuid = new.uuid;
END;
