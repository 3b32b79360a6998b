-- The schema of format 1, as released. `upgrade.sql` runs after it, and holds every later change.

CREATE SCHEMA spine;

-- One row. `blobs` is a bucket or a folder, or null for the table below.
CREATE TABLE spine.settings (format integer NOT NULL, identity uuid NOT NULL, blobs text);
INSERT INTO spine.settings VALUES (1, gen_random_uuid(), NULL);

CREATE TABLE spine.events (
    seq       bigint PRIMARY KEY,
    at        bigint NOT NULL,
    id        bytea NOT NULL UNIQUE CHECK (length(id) = 16),
    kind      text COLLATE "C" NOT NULL,
    trace_id  bytea CHECK (length(trace_id) = 16),
    span_id   bytea CHECK (length(span_id) = 8),
    parent_id bytea CHECK (length(parent_id) = 8),
    data      jsonb NOT NULL
);
-- There are no planner hints, so each index spells `seq` its own way, and a query picks one by its spelling.
CREATE INDEX events_trace ON spine.events (trace_id, kind, (seq - 0));
CREATE INDEX events_kind ON spine.events (kind, (seq + 0));
-- And this one its kind, or a plan made while it was small would scan all of it for one cycle.
CREATE INDEX events_cycles ON spine.events (at, trace_id) WHERE kind || '' = 'cycle.queued';
-- A worker's ids are sealed, so these pick the one winner between a worker and anyone else.
CREATE UNIQUE INDEX events_once ON spine.events (trace_id, kind)
    WHERE kind IN ('cycle.queued', 'cycle.assigned', 'cycle.started', 'cycle.finished', 'control.cancel');
CREATE UNIQUE INDEX events_answer ON spine.events (trace_id, (data ->> 'approval_id'))
    WHERE kind = 'control.approval';

CREATE TABLE spine.blobs (key text COLLATE "C" PRIMARY KEY, written timestamptz NOT NULL, bytes bytea NOT NULL);
ALTER TABLE spine.blobs ALTER bytes SET STORAGE EXTERNAL;

-- A worker may add a blob or renew it, and not change one.
CREATE FUNCTION spine.put_blob(text, bytea) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO spine.blobs VALUES ($1, now(), $2) ON CONFLICT (key) DO UPDATE SET written = now(), bytes =
        CASE WHEN has_table_privilege(session_user, 'spine.blobs', 'UPDATE') THEN $2 ELSE blobs.bytes END
$$;

CREATE FUNCTION spine.refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'events are append-only';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON spine.events EXECUTE FUNCTION spine.refuse();

-- Waits for the writers' turn, which lasts until commit, and gives the last `seq`. So `seq` is commit order.
CREATE FUNCTION spine.take_turn() RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(x'7370696e65'::bigint), pg_notify('spine', '');
    RETURN (SELECT coalesce(max(seq), 0) FROM spine.events);
END $$;

-- The id under which a worker's fact is stored. It cannot be steered to another fact's id. Failures are looked
-- up by id on every host, so they keep theirs, in a range that nothing else uses.
CREATE FUNCTION spine.sealed(id bytea, kind text, trace bytea) RETURNS bytea LANGUAGE sql STABLE
RETURN CASE WHEN kind = 'cycle.failure' THEN id
    ELSE substr(id, 1, 6) || substr(sha256(id || trace || convert_to(kind, 'UTF8')), 1, 10) END;

-- Columns as rows, without those that have no `seq`. The planner inlines it, so nothing is buffered.
CREATE FUNCTION spine.rows_of(bigint[], bigint[], bytea[], text[], bytea[], bytea[], bytea[], jsonb[])
RETURNS TABLE (seq bigint, at bigint, id bytea, kind text, trace_id bytea, span_id bytea, parent_id bytea, data jsonb)
LANGUAGE sql STABLE AS $$
    SELECT * FROM (
        SELECT unnest($1) AS seq, unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8)
    ) AS fact WHERE seq IS NOT NULL
$$;

-- One statement, so that a writer which is cut off is not left holding the turn. Gives the place in the batch
-- and the `seq` of each new event. One that is being copied keeps its `seq`, if that is still ahead.
CREATE FUNCTION spine.append(bytea[], bigint[], text[], bytea[], bytea[], bytea[], jsonb[], bigint[])
RETURNS TABLE (place bigint, given bigint) LANGUAGE plpgsql
-- Planning a small batch would take longer than storing it.
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    worker boolean := row_security_active('spine.events');
    ids bytea[] := $1;
    head bigint;
    seqs bigint[];
BEGIN
    IF worker THEN
        ids := ARRAY(SELECT coalesce(spine.sealed(id, kind, trace), id) FROM unnest($1, $3, $4) AS fact (id, kind, trace));
    END IF;
    head := spine.take_turn();
    -- Null for each that is there already. Only ids go through the sorts, which would copy everything else.
    seqs := ARRAY(
        SELECT CASE WHEN fresh THEN step + greatest(head, max(wanted - step) FILTER (WHERE fresh) OVER so_far) END
        FROM (
            SELECT *, count(*) FILTER (WHERE fresh) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING) AS step
            FROM (
                SELECT n, wanted, (SELECT true FROM spine.events WHERE id = offered) IS NULL AS fresh
                FROM unnest(ids, $8) WITH ORDINALITY AS fact (offered, wanted, n) OFFSET 0
            ) AS looked_up
        ) AS counted
        WINDOW so_far AS (ORDER BY n ROWS UNBOUNDED PRECEDING) ORDER BY n
    );
    -- Only a claim can still conflict, and allowing for that would slow every batch by a third.
    IF NOT worker THEN
        BEGIN
            INSERT INTO spine.events SELECT * FROM spine.rows_of(seqs, $2, $1, $3, $4, $5, $6, $7);
            RETURN QUERY SELECT n, seq FROM unnest(seqs) WITH ORDINALITY AS added (seq, n) WHERE seq IS NOT NULL;
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;
    INSERT INTO spine.events SELECT * FROM spine.rows_of(seqs, $2, $1, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING;
    RETURN QUERY SELECT * FROM (
        SELECT n, (SELECT seq FROM spine.events WHERE id = offered) FROM unnest(ids) WITH ORDINALITY AS fact (offered, n)
    ) AS added WHERE seq > head;
END $$;

CREATE FUNCTION spine.remove(seqs bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    removed bigint;
BEGIN
    DELETE FROM spine.events WHERE seq = ANY (seqs);
    GET DIAGNOSTICS removed = ROW_COUNT;
    IF removed <> cardinality(seqs) THEN
        RAISE no_data_found;
    END IF;
END $$;

-- Everything below binds worker roles only. The table's owner is exempt from row security.

CREATE TABLE spine.workers (role name PRIMARY KEY, host text NOT NULL UNIQUE, labels text[] NOT NULL, trace bytea NOT NULL);

-- However a worker inserts, it chooses neither its `seq` nor its id.
CREATE FUNCTION spine.seal() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.seq := spine.take_turn() + 1;
    NEW.id := spine.sealed(NEW.id, NEW.kind, coalesce(NEW.trace_id, ''));
    RETURN NEW;
END $$;
CREATE TRIGGER seal BEFORE INSERT ON spine.events FOR EACH ROW
    WHEN (row_security_active('spine.events'::regclass)) EXECUTE FUNCTION spine.seal();

-- A worker writes its heartbeat, its claims, and what happens in its own cycles.
CREATE FUNCTION spine.admits(new_id bytea, new_kind text, trace bytea, new_data jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    me spine.workers;
    cycle jsonb;
    names_me boolean;
BEGIN
    SELECT * INTO me FROM spine.workers WHERE role = session_user;
    IF NOT FOUND OR octet_length(new_data::text) > 65536 THEN
        RETURN false;
    END IF;
    names_me := new_data ->> 'host' = me.host;
    IF new_kind IN ('worker.joined', 'worker.heartbeat') THEN
        RETURN names_me AND trace = me.trace;
    ELSIF new_kind = 'cycle.queued' THEN
        -- Only for itself, and under an id with its own mark, which no other host will want.
        RETURN names_me AND NOT new_data ?| '{on,request}' AND substr(trace, 7, 3) = substr(me.trace, 7, 3)
            AND NOT EXISTS (SELECT FROM spine.events WHERE trace_id = admits.trace);
    END IF;
    SELECT data INTO cycle FROM spine.events WHERE trace_id = admits.trace AND kind = 'cycle.queued';
    IF new_kind = 'cycle.assigned' THEN
        RETURN names_me AND cycle ->> 'on' = ANY (me.labels || me.host);
    ELSIF cycle ? 'on' THEN
        SELECT data INTO cycle FROM spine.events WHERE trace_id = admits.trace AND kind = 'cycle.assigned';
    END IF;
    RETURN cycle ->> 'host' = me.host AND CASE new_kind
        WHEN 'cycle.started' THEN names_me
        WHEN 'cycle.failure' THEN substr(new_id, 1, 6) = '\x000000000001'
        -- The answers that the cycle's own policy gives, and never a person's.
        WHEN 'control.approval' THEN NOT new_data ? '$blobs' AND CASE new_data ->> 'by'
            WHEN '--approvals allow' THEN cycle #>> '{settings,approvals}' = 'allow'
            WHEN '--approvals deny' THEN new_data -> 'allow' = 'false'
            WHEN 'the agent, which withdrew it' THEN new_data -> 'allow' = 'false'
        END
        ELSE new_kind IN (
            'agent.configured', 'approval.requested', 'check.completed', 'check.started', 'control.cancel',
            'control.delegate', 'control.steer', 'cycle.child', 'cycle.finished', 'cycle.notice', 'hook.attempted',
            'llm.reported', 'message.received', 'message.sent', 'sandbox.probed', 'tool.completed', 'tool.output',
            'tool.started', 'turn.completed', 'turn.started', 'workspace.changed')
    END;
END $$;

ALTER TABLE spine.events ENABLE ROW LEVEL SECURITY;
CREATE POLICY reading ON spine.events FOR SELECT USING (true);
CREATE POLICY appending ON spine.events FOR INSERT WITH CHECK (spine.admits(id, kind, trace_id, data));
