CREATE TABLE IF NOT EXISTS replica_state (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    writer INTEGER NOT NULL,
    clock INTEGER NOT NULL DEFAULT 1,
    -- This writer's own entry of the vector. It is kept here so that a trigger changes one row.
    written INTEGER NOT NULL DEFAULT 0,
    position INTEGER NOT NULL DEFAULT 0,
    -- Set while the partner's rows are written, which the triggers must not stamp.
    applying INTEGER NOT NULL DEFAULT 0,
    had_partner INTEGER NOT NULL DEFAULT 0,
    -- Rises with each change to the set of tables.
    generation INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE IF NOT EXISTS replica_tables (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    filter TEXT -- NULL once it is deregistered
) STRICT;

CREATE TABLE IF NOT EXISTS replica_ledger (
    position INTEGER PRIMARY KEY,
    tbl INTEGER NOT NULL,
    key TEXT NOT NULL,
    clock INTEGER NOT NULL,
    writer INTEGER NOT NULL,
    deleted INTEGER NOT NULL,
    -- Of a tombstone: since when both nodes have covered it.
    settled_ms INTEGER,
    -- Of a dead letter: why the table did not take it, and the row unless it is a delete.
    refusal TEXT,
    letter BLOB
) STRICT;
CREATE UNIQUE INDEX IF NOT EXISTS replica_ledger_by_key ON replica_ledger (tbl, key);
CREATE INDEX IF NOT EXISTS replica_tombstones ON replica_ledger (position) WHERE deleted;
CREATE INDEX IF NOT EXISTS replica_undelivered ON replica_ledger (position) WHERE deleted AND settled_ms IS NULL;
CREATE INDEX IF NOT EXISTS replica_dead_letters ON replica_ledger (position) WHERE refusal IS NOT NULL;

-- `owner` is a table's id for what was pruned from it, 0 for this node's `seen`, and -1 for its partner's.
CREATE TABLE IF NOT EXISTS replica_vectors (
    owner INTEGER NOT NULL,
    writer INTEGER NOT NULL,
    clock INTEGER NOT NULL,
    PRIMARY KEY (owner, writer)
) STRICT, WITHOUT ROWID;

-- The entries from before the repair under way that the partner has listed in it.
CREATE TABLE IF NOT EXISTS replica_listed (position INTEGER PRIMARY KEY) STRICT;

CREATE TABLE IF NOT EXISTS replica_conflicts (
    tbl INTEGER NOT NULL,
    key TEXT NOT NULL,
    clock INTEGER NOT NULL,
    writer INTEGER NOT NULL,
    dropped INTEGER NOT NULL,
    logged_ms INTEGER NOT NULL,
    lost BLOB, -- NULL for a delete that lost
    UNIQUE (tbl, key, clock, writer)
) STRICT;
