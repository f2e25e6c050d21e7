-- Lists finished tasks by the time at which they ended.
CREATE INDEX task_board_finished ON task_board (project, status, completed_ms, number) WHERE completed_ms IS NOT NULL;
