-- A peer's row says whether it waits for a person and whether it has asked for work. The tasks that wait for an
-- abandoned one can be found without a scan. A task may also have rows `summary` and `reopened` in task_fields.

ALTER TABLE peers ADD COLUMN attention TEXT; -- `permission` or `error`
ALTER TABLE peers ADD COLUMN attention_ms INTEGER;
ALTER TABLE peers ADD COLUMN wants_work INTEGER NOT NULL DEFAULT 0;

-- Each open task that comes after an abandoned one. Triggers keep it in step with the board.
CREATE TABLE abandoned_prerequisites (
    task BLOB NOT NULL,
    after BLOB NOT NULL,
    project BLOB NOT NULL,
    PRIMARY KEY (task, after)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER abandoned_prerequisites_add AFTER INSERT ON task_board
WHEN NOT new.ready AND new.completed_ms IS NULL BEGIN
    INSERT INTO abandoned_prerequisites
    SELECT d.task, d.after, new.project FROM task_dependencies d
    WHERE d.task = new.uuid AND (SELECT min(status = 'abandoned') FROM task_endings WHERE task = d.after);
END;
CREATE TRIGGER abandoned_prerequisites_remove AFTER DELETE ON task_board WHEN NOT old.ready BEGIN
    DELETE FROM abandoned_prerequisites WHERE task = old.uuid;
END;

INSERT INTO task_refresh SELECT uuid FROM task_board WHERE NOT ready AND completed_ms IS NULL;
