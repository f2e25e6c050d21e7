-- Indexes for the filters of lists, so that a filter that few rows pass does not read all the others.

CREATE INDEX task_board_finished ON task_board (project, status, completed_ms, number) WHERE completed_ms IS NOT NULL;
CREATE INDEX task_board_by_owner ON task_board (project, owner, owner_node, rank, priority, number)
WHERE owner IS NOT NULL;
CREATE INDEX task_board_by_assignee ON task_board (project, assignee, assignee_node, rank, priority, number)
WHERE assignee IS NOT NULL;
CREATE INDEX messages_by_task ON messages (task, number) WHERE task IS NOT NULL;

-- The feed repeats the columns by which events are selected, so that a filter looks up only the events that pass.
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

-- Every write has an event, so indexes on the actor and the type would cost a third of the throughput. Instead this
-- table says which of them occur in each block of 1,024 positions, and a filter reads only those blocks. A block gets
-- its actors and types when the next one begins, so a filter always reads the newest block too.
CREATE TABLE event_blocks (
    project BLOB NOT NULL,
    field TEXT NOT NULL, -- `actor` or `type`; each block also has one row with '' here and as its value
    value TEXT NOT NULL,
    block INTEGER NOT NULL, -- position >> 10
    PRIMARY KEY (project, field, value, block)
) STRICT, WITHOUT ROWID;
CREATE INDEX event_blocks_by_block ON event_blocks (project, block);

-- The rows that each position needs in event_blocks.
CREATE VIEW event_block_entries (project, field, value, block, position) AS
SELECT project, '', '', position >> 10, position FROM event_feed
UNION ALL SELECT project, 'actor', actor, position >> 10, position FROM event_feed WHERE actor IS NOT NULL
UNION ALL SELECT project, 'type', type, position >> 10, position FROM event_feed WHERE type IS NOT NULL;

INSERT INTO event_blocks SELECT DISTINCT project, field, value, block FROM event_block_entries;
CREATE TRIGGER event_feed_insert AFTER INSERT ON event_feed WHEN new.position = 1 OR new.position & 1023 = 0 BEGIN
    INSERT INTO event_blocks SELECT DISTINCT project, field, value, block FROM event_block_entries
    WHERE project = new.project AND position BETWEEN new.position - 1024 AND new.position ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER event_feed_update AFTER UPDATE ON event_feed BEGIN
    INSERT INTO event_blocks SELECT project, field, value, block FROM event_block_entries
    WHERE project = new.project AND position = new.position ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER event_feed_delete AFTER DELETE ON event_feed
WHEN NOT EXISTS (SELECT 1 FROM event_feed
                 WHERE project = old.project AND position BETWEEN old.position & ~1023 AND old.position | 1023) BEGIN
    DELETE FROM event_blocks WHERE project = old.project AND block = old.position >> 10;
END;

-- Likewise, the names that send or receive mail in each block of 1,024 numbers. Messages can arrive in any order, so
-- each one is entered at once. Most find their rows there already, and write nothing.
CREATE TABLE message_blocks (
    project BLOB NOT NULL,
    peer TEXT NOT NULL,
    block INTEGER NOT NULL, -- number >> 10
    PRIMARY KEY (project, peer, block)
) STRICT, WITHOUT ROWID;
CREATE INDEX message_blocks_by_block ON message_blocks (project, block);

INSERT INTO message_blocks
SELECT project, sender, number >> 10 FROM messages UNION SELECT project, recipient, number >> 10 FROM messages;
CREATE TRIGGER messages_insert AFTER INSERT ON messages BEGIN
    INSERT INTO message_blocks VALUES (new.project, new.sender, new.number >> 10) ON CONFLICT DO NOTHING;
    INSERT INTO message_blocks VALUES (new.project, new.recipient, new.number >> 10) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER messages_update AFTER UPDATE OF project, number, sender, recipient ON messages BEGIN
    INSERT INTO message_blocks VALUES (new.project, new.sender, new.number >> 10) ON CONFLICT DO NOTHING;
    INSERT INTO message_blocks VALUES (new.project, new.recipient, new.number >> 10) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER messages_delete AFTER DELETE ON messages
WHEN NOT EXISTS (SELECT 1 FROM messages
                 WHERE project = old.project AND number BETWEEN old.number & ~1023 AND old.number | 1023) BEGIN
    DELETE FROM message_blocks WHERE project = old.project AND block = old.number >> 10;
END;
