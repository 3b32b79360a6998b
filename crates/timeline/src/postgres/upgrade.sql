-- What a database gains after the first release. It only adds, so the format stays 1 and older workers go on, and it
-- can be run again.

-- The kinds that a worker may append to its own cycles. Each version adds its own.
CREATE TABLE IF NOT EXISTS spine.worker_kinds (kind text COLLATE "C" PRIMARY KEY);
GRANT SELECT ON spine.worker_kinds TO PUBLIC;

-- A worker writes its heartbeat, its claims, and what happens in its own cycles.
CREATE OR REPLACE FUNCTION spine.admits(new_id bytea, new_kind text, trace bytea, new_data jsonb) RETURNS boolean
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
    ELSIF new_kind IN ('cycle.queued', 'job.queued') THEN
        -- Only for itself, and under an id with its own mark, which no other host will want.
        RETURN names_me AND NOT new_data ? 'on' AND (new_kind = 'job.queued' OR NOT new_data ? 'request')
            AND substr(trace, 7, 3) = substr(me.trace, 7, 3)
            AND NOT EXISTS (SELECT FROM spine.events WHERE trace_id = admits.trace);
    ELSIF new_kind LIKE 'job.%' OR new_kind = 'control.job' THEN
        -- A job is sent to one host by name, and only that host says what becomes of it.
        RETURN (new_kind <> 'job.assigned' OR names_me) AND EXISTS (
            SELECT FROM spine.events WHERE trace_id = admits.trace AND kind = 'job.queued' AND data ->> 'host' = me.host);
    END IF;
    SELECT data INTO cycle FROM spine.events WHERE trace_id = admits.trace AND kind = 'cycle.queued';
    IF cycle IS NULL AND new_kind = 'hook.attempted' THEN
        SELECT data INTO cycle FROM spine.events WHERE trace_id = admits.trace AND kind = 'job.queued';
    END IF;
    IF new_kind = 'cycle.assigned' THEN
        RETURN names_me AND split_part(cycle ->> 'on', '+', 1) = ANY (me.labels || me.host)
            -- After a `+` come the features that it needs, which a worker must have announced.
            AND (strpos(cycle ->> 'on', '+') = 0 OR (
                SELECT data #> '{offer,features}' FROM spine.events
                WHERE trace_id = me.trace AND kind = 'worker.heartbeat' ORDER BY seq - 0 DESC LIMIT 1
            ) ?& (string_to_array(cycle ->> 'on', '+'))[2:]);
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
        ELSE EXISTS (SELECT FROM spine.worker_kinds WHERE kind = new_kind)
    END;
END $$;
