-- The record of changes. Paths are bytes, and those of files are relative to their tree.

CREATE TABLE trees (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    dir BLOB NOT NULL UNIQUE,
    root BLOB NOT NULL, -- the registered root that the tree belongs to
    project BLOB NOT NULL,
    baseline TEXT -- JSON: the commit that `files` is relative to; NULL until the first scan is complete
) STRICT;

-- The files whose content git does not hold.
CREATE TABLE files (
    tree INTEGER NOT NULL,
    path BLOB NOT NULL,
    state TEXT NOT NULL, -- JSON
    committed BLOB, -- this and `current` keep their contents from being pruned
    current BLOB,
    PRIMARY KEY (tree, path)
) STRICT;

CREATE TABLE contents (
    digest BLOB PRIMARY KEY, -- SHA-256
    bytes BLOB NOT NULL -- an LZ4 block, after its uncompressed size
) STRICT;

CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tree INTEGER NOT NULL,
    path BLOB NOT NULL,
    before BLOB, -- NULL if the file was added
    before_mode INTEGER,
    after BLOB, -- NULL if it was deleted
    after_mode INTEGER,
    certainty TEXT NOT NULL,
    author TEXT,
    subagent TEXT,
    candidates TEXT NOT NULL, -- JSON
    tool TEXT,
    command TEXT,
    task BLOB, -- its UUID, since a merge or a sync can change its number
    added INTEGER NOT NULL,
    removed INTEGER NOT NULL,
    lost TEXT, -- JSON: the owners of the uncommitted lines that it destroyed; NULL if none, or once it is undone
    is_uncommitted INTEGER NOT NULL,
    stored_bytes INTEGER NOT NULL, -- about how much deleting it frees
    created_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX changes_by_path ON changes (tree, path, id);
CREATE INDEX changes_by_tree ON changes (tree);
CREATE INDEX changes_by_author ON changes (tree, author) WHERE author IS NOT NULL;
CREATE INDEX changes_by_task ON changes (tree, task) WHERE task IS NOT NULL;
CREATE INDEX changes_uncommitted ON changes (tree) WHERE is_uncommitted;
CREATE INDEX changes_with_candidates ON changes (tree) WHERE candidates <> '[]';
CREATE INDEX changes_with_losses ON changes (created_ms) WHERE lost IS NOT NULL;

-- Who owned a hunk that has since been changed or removed.
CREATE TABLE former_hunks (
    tree INTEGER NOT NULL,
    path BLOB NOT NULL,
    fingerprint BLOB NOT NULL,
    owners TEXT NOT NULL, -- JSON
    created_ms INTEGER NOT NULL,
    PRIMARY KEY (tree, path, fingerprint)
) STRICT, WITHOUT ROWID;

-- Which peer made a commit or a stash entry.
CREATE TABLE commits (
    id TEXT PRIMARY KEY,
    tree INTEGER NOT NULL,
    peer TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- JSON values that outlast a restart, such as the open tool calls.
CREATE TABLE memos (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

PRAGMA user_version = 1;
