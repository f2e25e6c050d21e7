-- A cluster's tables. The rows are those of each host's SQLite tables, so no rule depends on this schema.

CREATE TABLE hcc.cluster (
    id uuid NOT NULL,
    format bigint NOT NULL -- the format of the hosts' databases, which decides the columns in `rows`
);

CREATE TABLE hcc.nodes (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    state text NOT NULL, -- `expected`, `joined` or `left`
    beat_us bigint NOT NULL,
    machine uuid -- the one that joined last under this id
) WITH (fillfactor = 20);

CREATE TABLE hcc.heads (
    project uuid PRIMARY KEY,
    name text NOT NULL,
    version bigint NOT NULL DEFAULT 0,
    commit_id uuid NOT NULL DEFAULT '00000000-0000-0000-0000-000000000000',
    task bigint NOT NULL DEFAULT 0,
    message bigint NOT NULL DEFAULT 0,
    handoff bigint NOT NULL DEFAULT 0,
    fence bigint NOT NULL DEFAULT 0,
    pruned bigint NOT NULL DEFAULT 0,
    went_back boolean NOT NULL DEFAULT false,
    resynced_us bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

-- Hosts lock a project's row here before its head, so that they get the head in turn.
CREATE TABLE hcc.queues (project uuid PRIMARY KEY);

CREATE TABLE hcc.commits (
    project uuid NOT NULL,
    version bigint NOT NULL,
    id uuid NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project, version)
);

-- Each host that has merged its rows into a project, with its last commit and the last intent that it sent.
CREATE TABLE hcc.members (
    project uuid NOT NULL,
    node uuid NOT NULL,
    version bigint NOT NULL,
    serial bigint NOT NULL,
    token bigint NOT NULL,
    PRIMARY KEY (project, node)
) WITH (fillfactor = 20);

CREATE TABLE hcc.rows (
    project uuid NOT NULL,
    tbl text COLLATE "C" NOT NULL,
    key bytea NOT NULL,
    version bigint NOT NULL,
    value bytea, -- NULL marks a delete
    PRIMARY KEY (project, tbl, key)
);
CREATE INDEX rows_in_order ON hcc.rows (project, version, tbl, key);

CREATE FUNCTION hcc.now_us() RETURNS bigint LANGUAGE sql
AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint';
