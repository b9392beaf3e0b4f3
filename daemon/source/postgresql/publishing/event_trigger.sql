-- Installs hde's event trigger for one server, or replaces it. This needs a superuser.
--
-- PostgreSQL rejects the updates and deletes of a published table that has no replica identity. The trigger keeps that
-- from happening to the tables in hde's publication, within the transaction of the DDL that would cause it.
--
-- The functions run with a superuser's rights, while the schema hde may belong to another role. So they are always
-- created anew, and use nothing outside pg_catalog. They keep nothing in tables, which would show in other people's
-- publications and dumps. This script names its operators' schema, since a database's owner chooses its search path.
DO $install$
DECLARE
  hde_user constant pg_catalog.name := @USER@;
BEGIN
  IF pg_catalog.to_regnamespace('hde') IS NULL THEN
    CREATE SCHEMA hde;
    -- A user who could have made the schema gets it, and can use it if this database becomes a destination too.
    IF pg_catalog.has_database_privilege(hde_user, pg_catalog.current_database()::pg_catalog.text, 'CREATE') THEN
      EXECUTE 'ALTER SCHEMA hde OWNER TO ' OPERATOR(pg_catalog.||) pg_catalog.quote_ident(hde_user::pg_catalog.text);
    END IF;
  END IF;
  IF EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=) ANY ('{@NAME@, @NAME@-publish}')) THEN
    DROP EVENT TRIGGER IF EXISTS "@NAME@";
    DROP EVENT TRIGGER IF EXISTS "@NAME@-drop";
    DROP FUNCTION IF EXISTS hde."@NAME@"(), hde."@NAME@-publish"(pg_catalog.text, pg_catalog.oid);
  END IF;

  CREATE FUNCTION hde."@NAME@"() RETURNS pg_catalog.event_trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET lock_timeout = '200ms'
    SET plan_cache_mode = force_generic_plan SET jit = off
    SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off AS $function$
  -- Version @VERSION@
  DECLARE
    replication_role constant text := current_setting('session_replication_role');
    has_old_snapshot constant boolean := current_setting('transaction_isolation') NOT LIKE 'read %';
    publication oid;
    notes text;
    touched oid[];
    published oid[] := '{}';
    keyless oid[] := '{}';
    repairs jsonb;
    removed jsonb := '{}';
    t record;
    leaf regclass;
  BEGIN
    SELECT b.oid, description INTO publication, notes FROM pg_publication b
      LEFT JOIN pg_description ON objoid = b.oid AND classoid = 'pg_publication'::regclass
      WHERE pubname = '@NAME@' AND (pubupdate OR pubdelete);
    IF NOT FOUND AND NOT has_old_snapshot THEN
      RETURN;
    ELSIF tg_event = 'ddl_command_end' THEN
      touched := ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass);
    ELSE
      -- A key can go with anything that it depends on, such as a domain. A dropped index no longer names its table.
      touched := ARRAY(
        SELECT CASE object_type WHEN 'table column' THEN objid
            ELSE to_regclass(format('%I.%I', address_names[1], address_names[2]))::oid END
          FROM pg_event_trigger_dropped_objects() WHERE object_type IN ('table column', 'table constraint')
        UNION SELECT id FROM (SELECT oid FROM pg_class WHERE relreplident = 'i' AND NOT has_old_snapshot
          UNION ALL SELECT relation FROM pg_locks WHERE has_old_snapshot AND pid = pg_backend_pid()
            AND mode IN ('AccessExclusiveLock', 'ShareUpdateExclusiveLock') AND NOT EXISTS (
              SELECT FROM pg_class WHERE oid = relation AND relreplident <> 'i' AND xmax = 0)) u (id) WHERE EXISTS (
          SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index' AND (original OR normal)));
    END IF;

    IF touched = '{}' THEN
      RETURN;
    END IF;

    -- Under REPEATABLE READ, queries show the catalogue as it was when the transaction began, while PostgreSQL checks
    -- updates against the present one. The functions that are called here see the present one too.
    IF has_old_snapshot THEN
      touched := touched || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (touched) AND age(xmin) <= 0);
      FOR t IN SELECT id, object_names, array_agg(DISTINCT member) AS members FROM unnest(touched) member,
          LATERAL (SELECT member UNION SELECT pg_partition_ancestors(member)::oid) a (id),
          pg_identify_object_as_address('pg_class'::regclass, id, 0)
          WHERE type = 'table' AND object_names IS NOT NULL GROUP BY 1, 2 LOOP
        BEGIN
          PERFORM pg_get_object_address('publication relation', t.object_names, '{@NAME@}');
          published := published || t.id;
          -- No function tells whether a table is FULL. Its row counts unless another transaction may have replaced it.
          keyless := keyless || ARRAY(SELECT id FROM unnest(t.members) id WHERE CASE
            WHEN pg_relation_filenode(id) IS NULL OR EXISTS (SELECT FROM pg_class WHERE oid = id AND relreplident = 'f'
              AND (xmax = 0 OR age(xmax) > age(pg_snapshot_xmin(pg_current_snapshot())::xid))) THEN false
            ELSE pg_get_replica_identity_index(id) IS NULL END);
        EXCEPTION WHEN undefined_object THEN
        END;
      END LOOP;
      IF published = '{}' THEN
        RETURN;
      END IF;

    -- Most DDL ends here.
    ELSIF NOT EXISTS (SELECT FROM pg_class c WHERE oid = ANY (touched) AND (relispartition OR relhassubclass
        OR EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = publication) AND NOT @HAS_IDENTITY@))
      AND strpos(coalesce(notes, ''), format(' in transaction %s ', pg_current_xact_id_if_assigned())) = 0 THEN
      RETURN;
    END IF;

    -- A new partition does not inherit its parent's replica identity, so it is given that. Where another table lacks
    -- one, the published table leaves the publication, and hde copies it again once it has a key.
    WITH RECURSIVE tree (oid, parent, is_new) AS (
      SELECT id, inhparent, age(i.xmin) <= 0 FROM unnest(touched) id LEFT JOIN pg_inherits i ON inhrelid = id
      UNION SELECT inhrelid, inhparent, is_new OR age(i.xmin) <= 0 FROM tree JOIN pg_inherits i ON inhparent = tree.oid
    ), leaves AS MATERIALIZED (
      SELECT u.oid, parent, u.oid = ANY (keyless) OR NOT @HAS_IDENTITY@ AS lacks,
          (relispartition AND relreplident = 'd' AND is_new) IS TRUE AS is_new
        FROM (SELECT oid, min(parent) AS parent, bool_or(is_new) AS is_new FROM tree GROUP BY oid) u
        LEFT JOIN pg_class c ON c.oid = u.oid WHERE relkind = 'r' OR u.oid = ANY (keyless)
    ), findings AS MATERIALIZED (
      SELECT e.oid AS entry, prrelid AS root, l.oid AS member, lacks, CASE
          WHEN NOT is_new THEN NULL
          WHEN r.relreplident = 'i' THEN (SELECT format('USING INDEX %I', relname) FROM pg_index x
            JOIN pg_class ON oid = x.indexrelid WHERE x.indrelid = l.oid AND EXISTS (
              SELECT FROM pg_partition_ancestors(x.indexrelid) JOIN pg_index ON indexrelid = relid
                WHERE indrelid = r.oid AND indisreplident) LIMIT 1)
          WHEN r.relreplident = 'f' THEN 'FULL'
          WHEN (SELECT relreplident = 'f' FROM pg_inherits JOIN pg_class ON oid = inhrelid
            WHERE inhparent = parent AND oid <> l.oid AND relkind = 'r' LIMIT 1) IS NOT TRUE AND NOT lacks THEN NULL
          WHEN (WITH RECURSIVE family (oid) AS (
              SELECT r.oid UNION ALL SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)
            SELECT bool_and(relreplident = 'f') FROM family JOIN pg_class USING (oid)
              WHERE relkind = 'r' AND oid NOT IN (SELECT oid FROM leaves WHERE is_new)) THEN 'FULL' END AS identity
        FROM (SELECT * FROM leaves WHERE lacks OR is_new OFFSET 0) l,
          LATERAL (SELECT l.oid UNION SELECT pg_partition_ancestors(l.oid)::oid) a (id),
          LATERAL (SELECT oid, prrelid FROM pg_publication_rel
              WHERE prrelid = a.id AND prpubid = publication AND NOT has_old_snapshot
            UNION ALL SELECT NULL, a.id WHERE a.id = ANY (published) OFFSET 0) e
          LEFT JOIN LATERAL (SELECT oid, relreplident FROM pg_class WHERE oid = prrelid OFFSET 0) r ON true
    )
    SELECT jsonb_agg(r) INTO repairs FROM (
      SELECT entry, root, bool_or(lacks) AS lacks, bool_or(lacks AND identity IS NULL) AS is_lost,
          array_agg(member) AS leaves,
          string_agg(format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', member::regclass, identity), ';')
            FILTER (WHERE identity IS NOT NULL) AS statements
        FROM findings WHERE lacks OR identity IS NOT NULL GROUP BY 1, 2) r;
    IF repairs IS NULL AND strpos(coalesce(notes, ''), format(' in transaction %s ', pg_current_xact_id())) = 0 THEN
      RETURN;
    END IF;

    -- Other event triggers would run with a superuser's rights here. The role "replica" keeps most from firing. One that
    -- fires all the same could be made to take a temporary table of this session for one of its own.
    FOR t IN SELECT evtname, proconfig, prosecdef OR rolsuper AS is_trusted
        FROM pg_event_trigger JOIN pg_proc f ON f.oid = evtfoid JOIN pg_roles o ON o.oid = proowner
        WHERE evtenabled IN ('A', 'R') AND evtevent IN ('ddl_command_start', 'ddl_command_end', 'sql_drop')
          AND coalesce(evttags && '{ALTER TABLE, ALTER PUBLICATION, COMMENT}', true) LOOP
      IF NOT t.is_trusted THEN
        RAISE 'the function of event trigger % is not SECURITY DEFINER, and its owner is no superuser', t.evtname;
      ELSIF pg_my_temp_schema() <> 0 AND strpos(coalesce(t.proconfig::text, ''), 'pg_temp') = 0 THEN
        RAISE 'this session has temporary objects, and event trigger % has no search_path that names pg_temp', t.evtname;
      END IF;
    END LOOP;
    PERFORM set_config('session_replication_role', 'replica', true);

    FOR t IN SELECT * FROM jsonb_to_recordset(repairs)
        AS r (entry oid, root oid, lacks boolean, is_lost boolean, leaves oid[], statements text) LOOP
      IF NOT t.is_lost THEN
        BEGIN
          EXECUTE t.statements;
          -- From PostgreSQL 18 on, FULL does not work for a table with a generated column.
          CONTINUE WHEN NOT EXISTS (SELECT FROM pg_class c WHERE oid = ANY (t.leaves) AND NOT @HAS_IDENTITY@);
        EXCEPTION WHEN OTHERS THEN
          CONTINUE WHEN NOT t.lacks;
        END;
      END IF;
      CONTINUE WHEN NOT has_old_snapshot AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE oid = t.entry);
      BEGIN
        EXECUTE format('ALTER PUBLICATION "@NAME@" DROP TABLE ONLY %s', t.root::regclass);
        removed := removed || jsonb_build_object(t.root, t.entry);
      EXCEPTION WHEN undefined_object THEN
        -- hde or another migration has just taken the table out.
      WHEN lock_not_available OR deadlock_detected THEN
        -- Another migration can hold the publication until it commits. This one has its own tables locked already.
        FOR leaf IN SELECT oid FROM pg_class c WHERE oid = ANY (t.leaves) AND NOT @HAS_IDENTITY@
            UNION SELECT id FROM unnest(keyless) id WHERE id = ANY (t.leaves) LOOP
          IF current_setting('server_version_num')::int >= 180000 AND EXISTS (
              SELECT FROM pg_attribute WHERE attrelid = leaf AND attgenerated <> '' AND NOT attisdropped) THEN
            RAISE;
          END IF;
          EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', leaf);
          RAISE WARNING 'hde has given % REPLICA IDENTITY FULL, so that it can be updated without a key', leaf
            USING DETAIL = 'A lock kept it from leaving publication @NAME@.',
              HINT = format('Once it has a key, run: ALTER TABLE %s REPLICA IDENTITY DEFAULT;', leaf);
        END LOOP;
      END;
    END LOOP;

    -- A table that gets its next key in the same transaction is published again at once. If nothing was written to it
    -- meanwhile, the log lacks nothing, and hde is told that it need not copy the table. The publication's comment holds
    -- both kinds of note. A table's owner cannot forge them, and the publication's owner can only for its own tables.
    -- Without a note, hde publishes and copies the table. An old snapshot could miss writes, so it leaves none.
    BEGIN
      -- Another migration may have written its notes while this one waited for the publication.
      notes := obj_description(publication, 'pg_publication');
      FOR t IN
        SELECT root, entry, earlier_writes, w.* FROM (
          SELECT key::oid, coalesce(substring(notes FROM format('Entry %s continues entry ([0-9]+)', value)), value), NULL
            FROM jsonb_each_text(removed)
          UNION ALL SELECT id, split_part(note, ' ', 1), split_part(note, ' ', 6) FROM (
              SELECT unnest(touched) UNION SELECT pg_partition_ancestors(id)::oid FROM unnest(touched) id) a (id),
            split_part(split_part(notes, format('Table %s left entry ', id), 2), chr(10), 1) note
            WHERE split_part(note, ' ', 4) = pg_current_xact_id()::text
        ) n (root, entry, earlier_writes), LATERAL (
          SELECT bool_and(@HAS_IDENTITY@ AND relpersistence = 'p') AS is_whole,
              -- TRUNCATE resets the counters, and keeps a file that this transaction has made. So rows that it has
              -- inserted earlier could be replaced by as many others unnoticed.
              CASE WHEN current_setting('track_counts')::boolean AND NOT bool_or(
                  pg_stat_get_xact_tuples_inserted(c.oid) > 0 AND c.oid IN (
                    SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'))
                THEN encode(sha256(string_agg(concat_ws(' ', relfilenode, pg_relation_size(c.oid),
                  pg_stat_get_xact_tuples_inserted(c.oid), pg_stat_get_xact_tuples_updated(c.oid),
                  pg_stat_get_xact_tuples_deleted(c.oid)), ' ' ORDER BY c.oid)::bytea), 'hex') END AS writes
            FROM pg_class c WHERE relkind = 'r' AND c.oid = ANY (root || ARRAY(SELECT relid::oid FROM pg_partition_tree(root)))
        ) w WHERE NOT has_old_snapshot AND (earlier_writes IS NULL
          OR is_whole AND (SELECT pg_has_role(session_user, relowner, 'MEMBER') FROM pg_class WHERE oid = root))
      LOOP
        notes := array_to_string(ARRAY(SELECT line FROM string_to_table(notes, chr(10)) line WHERE CASE
          WHEN line LIKE 'Table % left entry %' THEN
            split_part(line, ' ', 2) <> t.root::text AND split_part(line, ' ', 8) = pg_current_xact_id()::text
          WHEN line LIKE 'Entry % continues entry %' THEN
            EXISTS (SELECT FROM pg_publication_rel WHERE oid = split_part(line, ' ', 2)::oid)
          ELSE true END), chr(10));
        IF t.earlier_writes IS NULL THEN
          notes := concat_ws(chr(10), nullif(notes, ''), format('Table %s left entry %s in transaction %s after %s',
            t.root, t.entry, pg_current_xact_id(), coalesce(t.writes, 'unknown')));
        ELSE
          EXECUTE format('ALTER PUBLICATION "@NAME@" ADD TABLE ONLY %s', t.root::regclass);
          notes := concat_ws(chr(10), nullif(notes, ''), (SELECT format('Entry %s continues entry %s', oid, t.entry)
            FROM pg_publication_rel WHERE prrelid = t.root AND prpubid = publication AND t.writes = t.earlier_writes));
        END IF;
        EXECUTE format('COMMENT ON PUBLICATION "@NAME@" IS %L', notes);
      END LOOP;
    EXCEPTION WHEN OTHERS THEN
      RAISE DEBUG 'hde keeps no note: %', SQLERRM;
    END;
    PERFORM set_config('session_replication_role', replication_role, true);
  EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'hde could not mend publication @NAME@: %', SQLERRM
      USING HINT = 'Updates of a published table without a key fail until hde has unpublished it.';
  END $function$;
  REVOKE ALL ON FUNCTION hde."@NAME@"() FROM PUBLIC;

  CREATE EVENT TRIGGER "@NAME@" ON ddl_command_end WHEN TAG IN ('ALTER TABLE', 'CREATE TABLE', 'CREATE SCHEMA')
    EXECUTE FUNCTION hde."@NAME@"();
  CREATE EVENT TRIGGER "@NAME@-drop" ON sql_drop EXECUTE FUNCTION hde."@NAME@"();
  ALTER EVENT TRIGGER "@NAME@" ENABLE ALWAYS;
  ALTER EVENT TRIGGER "@NAME@-drop" ENABLE ALWAYS;

  -- hde's user calls this function to keep its own two publications, so that it need not own the tables. It can publish
  -- only tables that it may read, and only so that their updates go on working.
  IF @DELEGATES@ THEN
    CREATE FUNCTION hde."@NAME@-publish"(action pg_catalog.text, id pg_catalog.oid) RETURNS pg_catalog.void
      LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $function$
    DECLARE
      may_set_full constant boolean := @KEYLESS_FULL@;
      is_full constant boolean := action NOT LIKE '% inserts';
      publication constant name := CASE WHEN is_full THEN '@NAME@' ELSE '@NAME@-inserts' END;
      replication_role constant text := current_setting('session_replication_role');
      members oid[] := id || ARRAY(SELECT relid::oid FROM pg_partition_tree(id) WHERE relid <> id);
      member oid;
    BEGIN
      -- A dump that is restored without its privileges lets everyone call this.
      IF NOT pg_has_role(session_user, @USER@, 'USAGE') OR pg_my_temp_schema() <> 0 THEN
        RAISE insufficient_privilege USING MESSAGE = 'only hde may call this function';
      ELSIF action IN ('add', 'add inserts', 'set full') AND has_table_privilege(session_user, id, 'SELECT') IS FALSE THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', id::regclass);
      ELSIF EXISTS (SELECT FROM pg_event_trigger JOIN pg_proc f ON f.oid = evtfoid JOIN pg_roles o ON o.oid = proowner
          WHERE evtenabled IN ('A', 'R') AND NOT (prosecdef OR rolsuper)
            AND evtevent IN ('ddl_command_start', 'ddl_command_end', 'sql_drop')) THEN
        RAISE 'the function of an event trigger is not SECURITY DEFINER, and its owner is no superuser';
      ELSIF id <> 0 AND NOT EXISTS (SELECT FROM pg_class WHERE oid = id) THEN
        RAISE undefined_table;
      END IF;
      PERFORM set_config('session_replication_role', 'replica', true);

      CASE
      WHEN action IN ('create', 'create inserts') THEN
        EXECUTE format('CREATE PUBLICATION %I WITH (publish = %L)', publication,
          CASE WHEN is_full THEN 'insert, update, delete, truncate' ELSE 'insert, truncate' END);
      WHEN action IN ('reset', 'reset inserts') THEN
        EXECUTE format('ALTER PUBLICATION %I SET (publish = %L, publish_via_partition_root = false)', publication,
          CASE WHEN is_full THEN 'insert, update, delete, truncate' ELSE 'insert, truncate' END);
      WHEN action IN ('add', 'add inserts') THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', publication, id::regclass);
        IF NOT EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication b ON b.oid = prpubid
            WHERE prrelid = id AND pubname = publication) THEN
          RAISE undefined_table;
        END IF;
      WHEN action IN ('remove', 'remove inserts') THEN
        EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', publication, id::regclass);
      WHEN action = 'set full' AND may_set_full THEN
        IF (SELECT bool_and(relreplident <> 'n') AND NOT bool_and(@HAS_IDENTITY@) FROM pg_class c WHERE oid = ANY (members)) THEN
          FOR member IN SELECT oid FROM pg_class WHERE oid = ANY (members) AND relreplident <> 'f' LOOP
            EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', member::regclass);
          END LOOP;
        END IF;
      WHEN action = 'drop publications' THEN
        DROP PUBLICATION IF EXISTS "@NAME@", "@NAME@-inserts";
      WHEN action = 'drop trigger' THEN
        @UNINSTALL@
      END CASE;

      IF action IN ('add', 'set full') AND EXISTS (
          SELECT FROM pg_class c WHERE oid = ANY (members) AND relkind = 'r' AND NOT @HAS_IDENTITY@) THEN
        RAISE undefined_object USING MESSAGE = format('table %s has no replica identity', id::regclass);
      END IF;
      PERFORM set_config('session_replication_role', replication_role, true);
    END $function$;
    REVOKE ALL ON FUNCTION hde."@NAME@-publish"(pg_catalog.text, pg_catalog.oid) FROM PUBLIC;
    EXECUTE pg_catalog.replace('GRANT USAGE ON SCHEMA hde TO ?;'
      ' GRANT EXECUTE ON FUNCTION hde."@NAME@-publish"(pg_catalog.text, pg_catalog.oid) TO ?',
      '?', pg_catalog.quote_ident(hde_user::pg_catalog.text));
  END IF;

  -- The owner of the schema could have put another function in place meanwhile.
  IF EXISTS (SELECT FROM pg_catalog.pg_event_trigger JOIN pg_catalog.pg_proc f ON f.oid OPERATOR(pg_catalog.=) evtfoid
      WHERE evtname OPERATOR(pg_catalog.=) ANY ('{@NAME@, @NAME@-drop}')
        AND (proowner OPERATOR(pg_catalog.<>) evtowner OR proname OPERATOR(pg_catalog.<>) '@NAME@')) THEN
    RAISE 'function hde.@NAME@() belongs to another role';
  END IF;
EXCEPTION WHEN insufficient_privilege THEN
  RAISE WARNING 'hde''s event trigger was not installed: %', SQLERRM USING HINT = 'Run this as a superuser.';
END $install$;
