-- What a host of a cluster keeps.

-- These two are a project's data. A cluster shares them, and a pair does not.

-- A request that waits for locks, in the order of `place`.
CREATE TABLE lock_waiters (
    request BLOB PRIMARY KEY,
    project BLOB NOT NULL,
    node BLOB NOT NULL,
    place INTEGER NOT NULL,
    since_ms INTEGER NOT NULL,
    wanted TEXT NOT NULL -- JSON
) STRICT;

-- What only one host's memory knows, and the others ask for: its needs, and how waking a peer went.
CREATE TABLE host_reports (
    project BLOB NOT NULL,
    node BLOB NOT NULL,
    subject TEXT NOT NULL,
    report BLOB NOT NULL,
    PRIMARY KEY (project, node, subject)
) STRICT;

-- The rest belongs to this host alone.

-- At most one row.
CREATE TABLE membership (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    membership TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE cluster_projects (
    project BLOB PRIMARY KEY,
    progress TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- The local changes that the cluster does not have yet, in their order. `columns` has a bit for each column that was
-- changed, and is -1 for a row that was added or deleted. It is 0 for a row from before the project was shared, and
-- NULL for a row that a copy deletes unless it finds it.
CREATE TABLE cluster_intents (
    serial INTEGER PRIMARY KEY,
    token INTEGER NOT NULL DEFAULT (random()), -- tells this row from another that had its serial
    project BLOB NOT NULL,
    tbl TEXT NOT NULL,
    key BLOB NOT NULL,
    columns INTEGER
) STRICT;
CREATE INDEX cluster_intents_in_order ON cluster_intents (project);
CREATE INDEX cluster_intents_by_row ON cluster_intents (project, tbl, key);

-- The rows that this host had, and that a database which had gone back did not.
CREATE TABLE cluster_losses (
    serial INTEGER PRIMARY KEY,
    project BLOB NOT NULL,
    tbl TEXT NOT NULL,
    task INTEGER, -- the number of the task that the row belongs to
    is_listed INTEGER NOT NULL DEFAULT 0,
    columns TEXT NOT NULL -- JSON
) STRICT;
