-- A batch that stays out of the change feed. It gives the latest version, or NULL for a conflict.
WITH steps AS (
    SELECT * FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13) s(
        action, kind, tenant, agent, name, expected, due_second, due_nanosecond, secret, body,
        first_tag, last_tag)
), accepted AS (
    SELECT head FROM counters, require_format($1) WHERE id = 1 AND NOT EXISTS (
        SELECT FROM steps s WHERE s.expected IS NOT NULL AND s.expected <> coalesce((
            SELECT version FROM records
            WHERE kind = s.kind AND tenant = s.tenant AND agent = s.agent AND name = s.name), -1))
), added AS (
    INSERT INTO records
    SELECT kind, tenant, agent, name, head, due_second, due_nanosecond,
           ($14)[first_tag : last_tag], secret, body
    FROM steps, accepted WHERE action = 'put'
    ON CONFLICT DO NOTHING RETURNING tags, kind, tenant, agent, name
), added_tags AS (
    INSERT INTO tagged SELECT unnest(tags), kind, tenant, agent, name FROM added
    ON CONFLICT DO NOTHING
), deleted AS (
    -- By address, so that stale statistics cannot turn a few look-ups into a scan.
    DELETE FROM records WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM records
                WHERE kind = s.kind AND tenant = s.tenant AND agent = s.agent AND name = s.name)
        FROM steps s, accepted WHERE action = 'delete'))
    RETURNING tags, kind, tenant, agent, name
), deleted_tags AS (
    DELETE FROM tagged WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM tagged WHERE tag = old_tag
                AND kind = d.kind AND tenant = d.tenant AND agent = d.agent AND name = d.name)
        FROM deleted d, unnest(d.tags) old_tag))
)
SELECT (SELECT head FROM accepted)
