-- One row, which every batch locks. `origin` and `origin_head` name the SQLite store that was moved
-- here, and its last commit.
CREATE TABLE counters (
    id          integer PRIMARY KEY CHECK (id = 1),
    format      integer NOT NULL,
    head        bigint  NOT NULL,
    origin      text,
    origin_head bigint
);
INSERT INTO counters VALUES (1, 0, 0);

-- Text is bytea, which sorts by bytes and holds NUL whatever the database's locale and encoding.
CREATE TABLE records (
    kind           bytea   NOT NULL,
    tenant         bytea   NOT NULL,
    agent          bytea   NOT NULL,
    name           bytea   NOT NULL,
    version        bigint  NOT NULL,
    due_second     bigint,
    due_nanosecond bigint,
    tags           bytea[] NOT NULL,
    secret         bytea,
    body           bytea   NOT NULL,
    PRIMARY KEY (kind, tenant, agent, name)
);
-- A condition that is always true keeps an index from every query that does not repeat it, so stale
-- statistics cannot send a look-up by key through the wrong one.
CREATE INDEX records_by_agent ON records (kind, agent, tenant, name) WHERE length(agent) >= 0;
CREATE INDEX records_by_name ON records (kind, name) WHERE length(name) >= 0;
CREATE INDEX agent_log ON records (kind, tenant, agent, version, name) WHERE length(tenant) >= 0;
CREATE INDEX whole_log ON records (kind, version, tenant, agent, name) WHERE length(kind) >= 0;
CREATE INDEX records_by_due ON records (kind, due_second, due_nanosecond)
    WHERE due_second IS NOT NULL;

-- An index of records.tags.
CREATE TABLE tagged (
    tag    bytea NOT NULL,
    kind   bytea NOT NULL,
    tenant bytea NOT NULL,
    agent  bytea NOT NULL,
    name   bytea NOT NULL,
    PRIMARY KEY (tag, kind, tenant, agent, name)
);

-- Every recent commit has at least one row, so a gap shows that the feed was pruned.
CREATE TABLE changes (
    version bigint NOT NULL,
    kind    bytea  NOT NULL,
    tenant  bytea  NOT NULL,
    agent   bytea  NOT NULL,
    name    bytea  NOT NULL,
    PRIMARY KEY (version, kind, tenant, agent, name)
);

-- What recent batches came to, for a sender that lost the reply. No version means a conflict.
CREATE TABLE receipts (
    id      text   PRIMARY KEY,
    version bigint,
    made_at bigint NOT NULL
);
CREATE INDEX receipts_by_age ON receipts (made_at);

-- Times are in microseconds; expires_at counts from the Unix epoch.
CREATE TABLE leases (
    name       bytea  PRIMARY KEY,
    owner      bytea  NOT NULL,
    fence      bigint NOT NULL,
    ttl        bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX leases_by_expiry ON leases (expires_at);
CREATE SEQUENCE fences;

CREATE FUNCTION microseconds_now() RETURNS bigint LANGUAGE sql VOLATILE AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

-- A newer process may migrate the store while an older one runs.
CREATE FUNCTION require_format(known integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    actual integer := (SELECT format FROM counters WHERE id = 1);
BEGIN
    IF actual > known THEN
        RAISE EXCEPTION '%', actual USING ERRCODE = 'MK001';
    END IF;
END $$;

-- The new lease's fencing number, or NULL if it is held.
CREATE FUNCTION acquire_lease(known_format integer, job bytea, taker bytea, term bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    instant bigint := microseconds_now();
    granted bigint;
BEGIN
    PERFORM require_format(known_format);
    INSERT INTO leases VALUES (job, taker, 0, term, instant + term)
    ON CONFLICT (name) DO UPDATE SET owner = taker, ttl = term WHERE leases.expires_at <= instant;
    IF NOT FOUND THEN
        -- A clock that is set back must not prolong a dead holder's lease.
        instant := microseconds_now();
        UPDATE leases SET expires_at = instant + ttl WHERE name = job AND expires_at - ttl > instant;
        RETURN NULL;
    END IF;
    -- Numbered only once the row is ours, or a slow taker could follow one with a greater number.
    UPDATE leases SET fence = nextval('fences'), expires_at = microseconds_now() + term
    WHERE name = job RETURNING fence INTO granted;
    -- Last, and waiting for nobody, so that it cannot deadlock.
    DELETE FROM leases WHERE name = ANY (ARRAY(
        SELECT name FROM leases WHERE expires_at <= instant LIMIT 100 FOR UPDATE SKIP LOCKED));
    RETURN granted;
END $$;

-- A step of a batch. `expected` is a version, -1 for no record, or NULL for anything. A fence has
-- the lease's owner in `agent` and its number in `expected`.
CREATE TYPE step AS (
    action text, kind bytea, tenant bytea, agent bytea, name bytea, expected bigint,
    due_second bigint, due_nanosecond bigint, secret bytea, body bytea,
    first_tag integer, last_tag integer
);

-- Whether it changed a record. A conflict raises MK002.
CREATE FUNCTION apply_step(s step, step_tags bytea[], new_version bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    old_version bigint;
    old_tags bytea[];
BEGIN
    IF s.action = 'fence' THEN
        -- The lock keeps the next holder waiting until this batch can be seen.
        PERFORM FROM leases WHERE name = s.name AND owner = s.agent AND fence = s.expected
            AND expires_at > microseconds_now() FOR SHARE;
        IF NOT FOUND THEN
            RAISE SQLSTATE 'MK002';
        END IF;
        RETURN false;
    END IF;

    SELECT version, tags INTO old_version, old_tags FROM records
    WHERE kind = s.kind AND tenant = s.tenant AND agent = s.agent AND name = s.name;
    IF s.expected <> coalesce(old_version, -1) THEN
        RAISE SQLSTATE 'MK002';
    END IF;
    IF s.action = 'check' OR (s.action <> 'put' AND old_version IS NULL) THEN
        RETURN false;
    END IF;
    IF s.action = 'delete if untagged' THEN
        IF EXISTS (SELECT FROM tagged WHERE tag = step_tags[1]) THEN
            RETURN false;
        END IF;
    END IF;

    IF old_version IS NOT NULL THEN
        DELETE FROM records
        WHERE kind = s.kind AND tenant = s.tenant AND agent = s.agent AND name = s.name;
        FOR place IN 1 .. cardinality(old_tags) LOOP
            DELETE FROM tagged WHERE tag = old_tags[place]
                AND kind = s.kind AND tenant = s.tenant AND agent = s.agent AND name = s.name;
        END LOOP;
    END IF;
    IF s.action = 'put' THEN
        INSERT INTO records VALUES (s.kind, s.tenant, s.agent, s.name, new_version,
                                    s.due_second, s.due_nanosecond, step_tags, s.secret, s.body);
        INSERT INTO tagged SELECT unnest(step_tags), s.kind, s.tenant, s.agent, s.name
        ON CONFLICT DO NOTHING;
    END IF;
    INSERT INTO changes VALUES (new_version, s.kind, s.tenant, s.agent, s.name)
    ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

-- The version that the batch came to, or NULL for a conflict.
--
-- The lock on `counters` is given up only once the commit can be seen. So versions appear in order
-- with no gap, and a record that was found absent stays so. A batch is one statement, so a sender
-- that is paused or cut off never holds that lock.
CREATE FUNCTION apply_batch(known_format integer, commits_kept bigint, receipt text,
                            is_repeat boolean, steps step[], all_tags bytea[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    latest bigint;
    outcome bigint;
    s step;
    instant bigint;
BEGIN
    SELECT head INTO STRICT latest FROM counters WHERE id = 1 FOR UPDATE;
    PERFORM require_format(known_format);
    SELECT version INTO outcome FROM receipts WHERE id = receipt;
    IF FOUND THEN
        RETURN outcome;
    END IF;

    outcome := latest;
    BEGIN
        FOREACH s IN ARRAY steps LOOP
            IF apply_step(s, all_tags[s.first_tag : s.last_tag], latest + 1) THEN
                outcome := latest + 1;
            END IF;
        END LOOP;
    EXCEPTION WHEN SQLSTATE 'MK002' THEN
        outcome := NULL;
    END;

    instant := microseconds_now();
    -- A repeat always leaves one, since the first copy may still be on its way.
    IF outcome > latest OR is_repeat THEN
        INSERT INTO receipts VALUES (receipt, outcome, instant);
    END IF;
    IF outcome > latest THEN
        UPDATE counters SET head = outcome WHERE id = 1;
        PERFORM pg_notify('mcpkeep', '');
        IF outcome % 100 = 0 THEN
            DELETE FROM changes WHERE version <= outcome - commits_kept;
            DELETE FROM receipts WHERE made_at < instant - 1200 * 1000000::bigint;
        END IF;
    END IF;
    RETURN outcome;
END $$;
