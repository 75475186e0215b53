-- The last commit and the last fencing number. They outlive the rows that carry them.
-- `moved_to` is set once the store has been moved to PostgreSQL.
CREATE TABLE counters (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    head     INTEGER NOT NULL,
    fence    INTEGER NOT NULL,
    moved_to TEXT
);
INSERT INTO counters VALUES (1, 0, 0, NULL);

-- The body comes last, so that reading another column never walks a large one.
CREATE TABLE records (
    kind           TEXT    NOT NULL,
    tenant         TEXT    NOT NULL,
    agent          TEXT    NOT NULL,
    name           TEXT    NOT NULL,
    version        INTEGER NOT NULL,
    due_second     INTEGER,
    due_nanosecond INTEGER,
    tags           TEXT    NOT NULL DEFAULT '[]',
    secret         BLOB,
    body           TEXT    NOT NULL
);
CREATE UNIQUE INDEX records_by_key ON records (kind, tenant, agent, name);
CREATE INDEX records_by_agent ON records (kind, agent, tenant, name);
CREATE INDEX records_by_name ON records (kind, name);
CREATE INDEX agent_log ON records (kind, tenant, agent, version, name);
CREATE INDEX whole_log ON records (kind, version, tenant, agent, name);
CREATE INDEX records_by_due ON records (kind, due_second, due_nanosecond)
    WHERE due_second IS NOT NULL;

-- An index of records.tags.
CREATE TABLE tagged (
    tag    TEXT NOT NULL,
    kind   TEXT NOT NULL,
    tenant TEXT NOT NULL,
    agent  TEXT NOT NULL,
    name   TEXT NOT NULL,
    PRIMARY KEY (kind, tenant, agent, name, tag)
) WITHOUT ROWID;
CREATE INDEX tagged_by_tag ON tagged (tag, kind, tenant, agent, name);
CREATE TRIGGER untag AFTER DELETE ON records BEGIN
    DELETE FROM tagged
    WHERE kind = old.kind AND tenant = old.tenant AND agent = old.agent AND name = old.name;
END;

-- Every recent commit has at least one row, so a gap shows that the feed was pruned.
CREATE TABLE changes (
    version INTEGER NOT NULL,
    kind    TEXT    NOT NULL,
    tenant  TEXT    NOT NULL,
    agent   TEXT    NOT NULL,
    name    TEXT    NOT NULL,
    PRIMARY KEY (version, kind, tenant, agent, name)
) WITHOUT ROWID;

-- Times are in microseconds; expires_at counts from the Unix epoch.
CREATE TABLE leases (
    name       TEXT    NOT NULL PRIMARY KEY,
    owner      TEXT    NOT NULL,
    fence      INTEGER NOT NULL,
    ttl        INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX leases_by_expiry ON leases (expires_at);
