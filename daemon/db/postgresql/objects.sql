-- Lists the objects of the schemas in $1, where '' stands for all of the users' schemas. $2 is true at a source. The
-- columns are those of SchemaObject in change/schema_object.h, and so are the numbers of the kinds. The search path is
-- empty, so every name is printed with its schema. Lists are joined by chr(1), and an object that has that character in
-- its own text does without them.
--
-- Each part of `listed` gives these:
--
--   kind, key, definition   as in SchemaObject
--   class, oid, sub         the object, or the one that it is a property of, as pg_depend names it
--   is_own                  it is that object itself
--   relation                the table, view or index that it belongs to, or 0
--   more                    the other members of SchemaObject, and the `dependent` whose needs are its own
--
-- Some texts can be had only with locks that last until the end of the transaction, and thousands of those could leave
-- none for the application. $3 stands for such a text, and `late` tells objects.c how to get it.
WITH schemas AS (
    SELECT oid, nspname FROM pg_namespace n
    WHERE nspname = ANY ($1::name[])
        OR '' = ANY ($1::name[]) AND NOT starts_with(nspname, 'pg_') AND nspname NOT IN ('information_schema', 'hde')
), members AS (
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
), relations AS (
    SELECT c.*, c.oid::regclass::text AS label,
        CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END AS word
    FROM pg_class c
    WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f') AND relpersistence <> 't'
        AND (relnamespace IN (SELECT oid FROM schemas) OR relispartition
            AND (SELECT relnamespace FROM pg_class WHERE oid = pg_partition_root(c.oid)) IN (SELECT oid FROM schemas))
        AND ('pg_class'::regclass::oid, c.oid) NOT IN (TABLE members)
), columns AS (
    SELECT r.oid, r.relkind, r.label, attnum, attname, attnotnull, attgenerated, attidentity, attstattarget, attstorage,
        attcompression, attoptions, atttypid, atthasdef, format('%s.%I', r.label, attname) AS whole_name,
        format('ALTER %s %s ALTER COLUMN %I ', CASE r.word WHEN 'TABLE' THEN 'TABLE ONLY' ELSE r.word END, r.label,
            attname) AS alter_it
    FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
    WHERE r.relkind IN ('r', 'p', 'v', 'm')
), sequences AS (
    SELECT r.oid, r.label, r.relname, r.relpersistence, seqtypid, d.deptype, d.refobjid, d.refobjsubid,
        format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqincrement, seqmin, seqmax, seqstart,
            seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) AS options,
        format('SELECT pg_catalog.setval(%1$L, n) FROM (VALUES (%3$s)) v (n)'
            ' WHERE coalesce(pg_catalog.pg_sequence_last_value(%1$L) %2$s n, true)', r.label,
            CASE WHEN seqcycle THEN '<>' WHEN seqincrement > 0 THEN '<' ELSE '>' END, $3::text) AS advance
    FROM relations r JOIN pg_sequence ON seqrelid = r.oid
        LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = r.oid
            AND d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
), types AS (
    SELECT t.*, format_type(t.oid, NULL) AS label FROM pg_type t
    WHERE typnamespace IN (SELECT oid FROM schemas) AND ('pg_type'::regclass::oid, t.oid) NOT IN (TABLE members)
        AND (typtype IN ('e', 'd', 'r') OR typtype = 'c' AND (SELECT relkind FROM pg_class WHERE oid = typrelid) = 'c')
), indexes AS (
    SELECT i.*, c.relname, c.relkind, c.reloptions, c.oid::regclass::text AS label, r.label AS on_label,
        k.oid AS constraint_oid, pg_get_indexdef(c.oid) AS definition, h.inhparent,
        -- An index of a partition can be dropped only with the one that it is attached to.
        coalesce((SELECT format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', conrelid::regclass, conname)
                FROM pg_index root JOIN pg_constraint ON conrelid = root.indrelid AND conindid = root.indexrelid
                WHERE root.indexrelid = coalesce(pg_partition_root(c.oid), c.oid) AND contype IN ('p', 'u', 'x')),
            'DROP INDEX IF EXISTS ' || coalesce(pg_partition_root(c.oid), c.oid::regclass)::text) AS drop_it,
        CASE WHEN indexprs IS NULL AND indpred IS NULL AND indimmediate AND NOT r.relispartition AND r.relkind <> 'm'
            AND c.relam = 403 AND NOT coalesce((to_jsonb(i) ->> 'indnullsnotdistinct')::bool, false)
        THEN (SELECT CASE WHEN bool_and(attgenerated = '' AND (indcollation[n - 1] = 0
                    OR (SELECT collisdeterministic FROM pg_collation WHERE oid = indcollation[n - 1]))
                    AND (SELECT opcnamespace = 'pg_catalog'::regnamespace FROM pg_opclass WHERE oid = indclass[n - 1]))
                THEN string_agg(attname, chr(1) ORDER BY n) END
            FROM generate_series(1, indnkeyatts) n JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[n - 1])
        END AS plain_columns
    FROM relations r JOIN pg_index i ON indrelid = r.oid JOIN pg_class c ON c.oid = indexrelid
        LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u', 'x')
        LEFT JOIN pg_inherits h ON inhrelid = indexrelid
    -- The source may still be building it, or have failed to.
    WHERE indisvalid OR c.relkind = 'I' OR NOT $2::bool
), listed (kind, key, definition, class, oid, sub, is_own, relation, more) AS (
    SELECT 0, 'table ' || label, '', 'pg_class'::regclass, oid, 0, true, oid, jsonb_build_object('name', relname)
    FROM relations WHERE relkind IN ('r', 'p')
UNION ALL
    -- The tables of other schemas are only named, since the text of a function may be about them.
    SELECT 0, 'table ' || oid::regclass, '', 'pg_class', oid, 0, false, 0, '{}' FROM pg_class
    WHERE $2 AND oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't' AND oid NOT IN (SELECT oid FROM relations)
        AND ('pg_class'::regclass::oid, oid) NOT IN (TABLE members)
UNION ALL
    -- A partition is made among the changes, but its name may not have been free then.
    SELECT 3, 'partition ' || label, '-- ' || pg_get_expr(relpartbound, r.oid), 'pg_class', r.oid, 0, false, r.oid,
        jsonb_build_object('name', relname, 'rename', format('ALTER TABLE %s RENAME TO ', label),
            'obstacle', 'its table is not partitioned alike there, or its name is taken',
            'shape', (SELECT string_agg(coalesce(pg_get_expr(c.relpartbound, c.oid), c.oid::regclass::text), ' ' ORDER BY n)
                FROM pg_partition_ancestors(r.oid) WITH ORDINALITY a (oid, n) JOIN pg_class c ON c.oid = a.oid))
    FROM relations r WHERE relispartition AND relkind IN ('r', 'p')
UNION ALL
    SELECT 1, format('schema %I', nspname), format('CREATE SCHEMA %I', nspname), 'pg_namespace', oid, 0, true, 0,
        jsonb_build_object('name', nspname, 'drop', format('DROP SCHEMA %I', nspname),
            'requirements', 'schema ' || nspname)
    FROM schemas WHERE ('pg_namespace'::regclass::oid, oid) NOT IN (TABLE members)
UNION ALL
    SELECT 2, format('extension %I', extname),
        CASE WHEN n.oid NOT IN (SELECT oid FROM schemas) AND n.nspname !~ '^(pg_|public$)'
            THEN format('CREATE SCHEMA IF NOT EXISTS %I; ', nspname) ELSE '' END
        || format('CREATE EXTENSION %I SCHEMA %I', extname, nspname), 'pg_extension', e.oid, 0, true, 0,
        jsonb_build_object('name', extname, 'drop', format('DROP EXTENSION %I', extname),
            'replace', format('ALTER EXTENSION %I SET SCHEMA %I', extname, nspname),
            'requirements', 'extension ' || extname || chr(2) || nspname)
    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace WHERE extname <> 'plpgsql'
UNION ALL
    SELECT 3, 'collation ' || label,
        format('CREATE COLLATION %s (provider = %s, %s%s%s)', label,
            CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
            CASE collprovider WHEN 'c' THEN format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)
                ELSE format('locale = %L', coalesce(j ->> 'colllocale', j ->> 'colliculocale', collcollate)) END,
            CASE WHEN NOT collisdeterministic THEN ', deterministic = false' END,
            ', rules = ' || quote_literal(j ->> 'collicurules')),
        'pg_collation', c.oid, 0, true, 0, jsonb_build_object('name', collname, 'drop', 'DROP COLLATION ' || label)
    FROM pg_collation c, LATERAL (SELECT c.oid::regcollation::text, to_jsonb(c)) x (label, j)
    WHERE collnamespace IN (SELECT oid FROM schemas) AND ('pg_collation'::regclass::oid, c.oid) NOT IN (TABLE members)
UNION ALL
    SELECT 3, 'type ' || label,
        CASE typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', label,
            (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
        WHEN 'd' THEN format('CREATE DOMAIN %s AS %s%s', label, format_type(typbasetype, typtypmod),
            ' COLLATE ' || nullif(nullif(typcollation, 0), (SELECT b.typcollation FROM pg_type b WHERE b.oid = t.typbasetype))::regcollation)
        WHEN 'r' THEN (SELECT format('CREATE TYPE %s AS RANGE (subtype = %s, multirange_type_name = %s%s%s)', label,
                rngsubtype::regtype, rngmultitypid::regtype,
                ', collation = ' || nullif(nullif(rngcollation, 0), 100)::regcollation,
                ', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc) FROM pg_range WHERE rngtypid = t.oid)
        ELSE format('CREATE TYPE %s AS (%s)', label,
            (SELECT string_agg(format('%I %s%s', attname, format_type(atttypid, atttypmod), ' COLLATE ' ||
                    nullif(nullif(attcollation, 0), (SELECT b.typcollation FROM pg_type b WHERE b.oid = atttypid))::regcollation),
                ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))
        END, 'pg_type', oid, 0, true, 0,
        jsonb_build_object('name', typname, 'drop', 'DROP TYPE ' || label, 'dependent_class', 'pg_class',
            'dependent', typrelid::int8)
    FROM types t
UNION ALL
    SELECT 6, 'NOT NULL of domain ' || label, format('ALTER DOMAIN %s SET NOT NULL', label), 'pg_type', oid, 0, false, 0,
        jsonb_build_object('drop', format('ALTER DOMAIN %s DROP NOT NULL', label), 'name', typname)
    FROM types WHERE typnotnull
UNION ALL
    SELECT 7, 'default of domain ' || label, statement, 'pg_type', oid, 0, false, 0,
        jsonb_build_object('drop', format('ALTER DOMAIN %s DROP DEFAULT', label), 'replace', statement)
    FROM types, format('ALTER DOMAIN %s SET DEFAULT %s', label, pg_get_expr(typdefaultbin, 0)) statement
    WHERE typdefaultbin IS NOT NULL
UNION ALL
    SELECT 9, format('constraint %I on domain %s', conname, label),
        format('ALTER DOMAIN %s ADD CONSTRAINT %I %s', label, conname, pg_get_constraintdef(k.oid)), 'pg_constraint',
        k.oid, 0, true, 0,
        jsonb_build_object('name', conname, 'drop', format('ALTER DOMAIN %s DROP CONSTRAINT %I', label, conname))
    FROM types t JOIN pg_constraint k ON contypid = t.oid AND contype = 'c'
UNION ALL
    SELECT 4, 'sequence ' || label,
        format('CREATE %sSEQUENCE %s AS %s %s', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, label,
            seqtypid::regtype, options), 'pg_class', oid, 0, true, 0,
        jsonb_build_object('name', relname, 'drop', 'DROP SEQUENCE IF EXISTS ' || label, 'advance', advance, 'late', 'sequence',
            'replace', format('ALTER SEQUENCE %s AS %s %s', label, seqtypid::regtype, options))
    FROM sequences WHERE deptype IS DISTINCT FROM 'i'
UNION ALL
    SELECT 12, 'owner of sequence ' || s.label, statement, 'pg_class', s.oid, 0, false, 0,
        jsonb_build_object('drop', format('ALTER SEQUENCE IF EXISTS %s OWNED BY NONE', s.label), 'replace', statement)
    FROM sequences s JOIN columns c ON c.oid = refobjid AND attnum = refobjsubid,
        format('ALTER SEQUENCE %s OWNED BY %s', s.label, whole_name) statement
    WHERE deptype = 'a'
UNION ALL
    SELECT 7, 'identity of column ' || whole_name,
        format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)', c.label, attname,
            CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.label, options), 'pg_class', s.oid, 0, true,
        c.oid,
        jsonb_build_object('drop', format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY IF EXISTS', c.label, attname),
            'advance', advance, 'late', 'sequence')
    FROM sequences s JOIN columns c ON c.oid = refobjid AND attnum = refobjsubid WHERE deptype = 'i'
UNION ALL
    SELECT 5, 'function ' || label, statement, 'pg_proc', p.oid, 0, true, 0,
        jsonb_build_object('name', proname, 'drop', 'DROP ROUTINE ' || label, 'replace', statement,
            'late', CASE WHEN prokind <> 'a' THEN 'function' END,
            'obstacle', CASE
                WHEN prokind <> 'a' AND NOT lanpltrusted THEN format('its language, %s, is not trusted', lanname)
                WHEN EXISTS (SELECT FROM unnest(proconfig) setting WHERE setting ~* '^(role|session_authorization)=')
                    THEN 'it switches to another role'
                WHEN aggkind <> 'n' OR aggmtransfn <> 0 THEN 'hde makes no ordered-set or moving aggregates' END)
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang LEFT JOIN pg_aggregate ON aggfnoid = p.oid,
        LATERAL (SELECT p.oid::regprocedure::text, CASE WHEN prokind <> 'a' THEN $3::text
            ELSE format('CREATE OR REPLACE AGGREGATE %s.%I (%s) (%s)', pronamespace::regnamespace, proname,
                coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'),
                concat_ws(', ', 'sfunc = ' || aggtransfn, 'stype = ' || aggtranstype::regtype,
                    'sspace = ' || nullif(aggtransspace, 0), 'finalfunc = ' || nullif(aggfinalfn::oid, 0)::regproc,
                    CASE WHEN aggfinalextra THEN 'finalfunc_extra' END,
                    'finalfunc_modify = ' || CASE aggfinalmodify WHEN 's' THEN 'shareable' WHEN 'w' THEN 'read_write' END,
                    'combinefunc = ' || nullif(aggcombinefn::oid, 0)::regproc, 'initcond = ' || quote_literal(agginitval),
                    (SELECT format('sortop = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
                        FROM pg_operator WHERE oid = aggsortop),
                    'parallel = ' || CASE proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END))
            END OFFSET 0) x (label, statement)
    WHERE pronamespace IN (SELECT oid FROM schemas) AND ('pg_proc'::regclass::oid, p.oid) NOT IN (TABLE members)
        -- A range type comes with its constructors.
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'i')
UNION ALL
    SELECT 6, 'NOT NULL of column ' || whole_name, statement || 'SET NOT NULL', 'pg_class', oid, attnum, false, oid,
        jsonb_build_object('name', attname, 'drop', statement || 'DROP NOT NULL')
    FROM columns, format('ALTER TABLE %s ALTER COLUMN %I ', label, attname) statement WHERE attnotnull
UNION ALL
    -- From PostgreSQL 18 on, NOT NULL is a constraint with a name.
    SELECT 12, format('constraint %I on %s', conname, label), '-- NOT NULL ' || attname, 'pg_constraint', k.oid, 0, true,
        c.oid,
        jsonb_build_object('name', conname, 'shape', 'NOT NULL ' || whole_name, 'obstacle', 'its column may be NULL there',
            'rename', format('ALTER TABLE %s RENAME CONSTRAINT %I TO ', label, conname))
    FROM columns c JOIN pg_constraint k ON conrelid = c.oid AND contype = 'n' AND conkey[1] = attnum
    WHERE attnotnull AND coninhcount = 0 AND current_setting('server_version_num')::int >= 180000
UNION ALL
    SELECT 7, 'default of column ' || whole_name, statement, 'pg_class', c.oid, attnum, false, c.oid,
        jsonb_build_object('drop', alter_it || 'DROP DEFAULT', 'replace', statement, 'dependent_class', 'pg_attrdef',
            'dependent', d.oid::int8)
    FROM columns c JOIN pg_attrdef d ON adrelid = c.oid AND adnum = attnum,
        LATERAL (SELECT alter_it || 'SET DEFAULT ' || pg_get_expr(adbin, adrelid) OFFSET 0) x (statement)
    WHERE atthasdef AND attgenerated = ''
UNION ALL
    SELECT 12, what || ' of column ' || whole_name, alter_it || set_it, 'pg_class', c.oid, attnum, false, c.oid,
        jsonb_build_object('drop', alter_it || reset_it, 'replace', alter_it || set_it)
    FROM columns c JOIN pg_type t ON t.oid = atttypid, LATERAL (
        SELECT 'statistics target', 'SET STATISTICS ' || attstattarget, 'SET STATISTICS -1' WHERE attstattarget >= 0
        UNION ALL SELECT 'storage', 'SET STORAGE ' || (words ->> attstorage::text), 'SET STORAGE ' || (words ->> typstorage::text)
            FROM jsonb_build_object('p', 'PLAIN', 'e', 'EXTERNAL', 'm', 'MAIN', 'x', 'EXTENDED') words
            WHERE attstorage <> typstorage
        UNION ALL SELECT 'compression', 'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' ELSE 'lz4' END,
            'SET COMPRESSION default' WHERE attcompression <> ''
        UNION ALL SELECT 'option ' || option_name, format('SET (%I = %L)', option_name, option_value),
            format('RESET (%I)', option_name) FROM pg_options_to_table(attoptions)
            -- Some releases keep options of their own there.
            WHERE starts_with(option_name, 'n_distinct')
    ) x (what, set_it, reset_it)
    WHERE c.relkind <> 'v' AND (attstattarget >= 0 OR attstorage <> typstorage OR attcompression <> ''
        OR attoptions::text ~ 'n_distinct')
UNION ALL
    SELECT 12, what || ' of ' || label, alter_it || set_it, 'pg_class', r.oid, 0, false, r.oid,
        jsonb_build_object('drop', alter_it || reset_it, 'replace', CASE WHEN what !~ 'options' THEN alter_it || set_it END,
            'requirements', requirement)
    FROM relations r, format('ALTER %s %s ', word, label) alter_it, LATERAL (
        SELECT 'options', format('SET (%s)', string_agg(format('%I = %L', option_name, option_value), ', ')),
            format('RESET (%s)', string_agg(quote_ident(option_name), ', ')), NULL
            FROM pg_options_to_table(reloptions) HAVING count(*) > 0
        UNION ALL SELECT 'TOAST options', format('SET (%s)', string_agg(format('toast.%I = %L', option_name, option_value), ', ')),
            format('RESET (%s)', string_agg('toast.' || quote_ident(option_name), ', ')), NULL
            FROM pg_options_to_table((SELECT t.reloptions FROM pg_class t WHERE t.oid = r.reltoastrelid)) HAVING count(*) > 0
        UNION ALL SELECT 'replica identity', 'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END,
            'REPLICA IDENTITY DEFAULT', NULL WHERE relreplident IN ('f', 'n') AND relkind <> 'm'
        UNION ALL SELECT 'row security', 'ENABLE ROW LEVEL SECURITY', 'DISABLE ROW LEVEL SECURITY', 'owner ' || label
            WHERE relrowsecurity
        UNION ALL SELECT 'forced row security', 'FORCE ROW LEVEL SECURITY', 'NO FORCE ROW LEVEL SECURITY', 'bypassrls'
            WHERE relforcerowsecurity
    ) x (what, set_it, reset_it, requirement)
    WHERE relkind IN ('r', 'p', 'm')
UNION ALL
    SELECT 12, what || ' of ' || on_label, statement, 'pg_class', indexrelid, 0, false, indrelid,
        jsonb_build_object('drop', format('ALTER TABLE %s %s', on_label, reset_it), 'replace', statement)
    FROM indexes, LATERAL (
        SELECT 'replica identity', 'REPLICA IDENTITY USING INDEX', 'REPLICA IDENTITY DEFAULT' WHERE indisreplident
        UNION ALL SELECT 'clustering', 'CLUSTER ON', 'SET WITHOUT CLUSTER' WHERE indisclustered
    ) x (what, set_it, reset_it), format('ALTER TABLE %s %s %I', on_label, set_it, relname) statement
UNION ALL
    SELECT CASE contype WHEN 'p' THEN 8 ELSE 9 END, format('constraint %I on %s', conname, on_label),
        format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s', on_label, conname, body), 'pg_constraint', k.oid, 0, true,
        indrelid,
        jsonb_build_object('name', conname, 'drop', drop_it, 'shape', on_label || ' ' || body,
            'rename', format('ALTER TABLE %s RENAME CONSTRAINT %I TO ', on_label, conname),
            'dependent_class', 'pg_class', 'dependent', indexrelid::int8, 'columns', plain_columns, 'unique', indisunique,
            'steps', CASE WHEN contype <> 'x' AND relkind = 'i' THEN concat_ws(chr(1), 'DROP INDEX IF EXISTS ' || label,
                regexp_replace(i.definition, 'INDEX', 'INDEX CONCURRENTLY'),
                format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s USING INDEX %I%s%s', on_label, conname,
                    CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, relname,
                    CASE WHEN condeferrable THEN ' DEFERRABLE' END, CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END)) END)
    FROM indexes i JOIN pg_constraint k ON k.oid = constraint_oid, pg_get_constraintdef(k.oid) body
UNION ALL
    SELECT 12, 'options of index ' || label, format('ALTER INDEX %s SET (%s)', label, set_them), 'pg_constraint',
        constraint_oid, 0, false, indrelid, jsonb_build_object('drop', format('ALTER INDEX %s RESET (%s)', label, names))
    FROM indexes, LATERAL (SELECT string_agg(format('%I = %L', option_name, option_value), ', '),
        string_agg(quote_ident(option_name), ', ') FROM pg_options_to_table(reloptions)) x (set_them, names)
    WHERE constraint_oid IS NOT NULL AND reloptions IS NOT NULL AND relkind = 'i'
UNION ALL
    SELECT 11, 'index ' || label, definition || CASE WHEN NOT indisvalid AND relkind = 'i' THEN ' -- invalid' ELSE '' END,
        'pg_class', indexrelid, 0, true, indrelid,
        jsonb_build_object('name', relname, 'drop', drop_it, 'rename', format('ALTER INDEX %s RENAME TO ', label),
            'shape', CASE WHEN indisvalid OR relkind = 'I' THEN
                indisunique || substr(definition, strpos(definition, 'INDEX ') + 6 + length(quote_ident(relname))) END,
            'columns', plain_columns, 'unique', indisunique,
            'steps', CASE relkind WHEN 'i' THEN
                'DROP INDEX IF EXISTS ' || label || chr(1) || regexp_replace(definition, 'INDEX', 'INDEX CONCURRENTLY') END)
    FROM indexes WHERE constraint_oid IS NULL
UNION ALL
    SELECT 12, 'parent of index ' || label, format('ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, label),
        'pg_class', indexrelid, 0, false, indrelid,
        jsonb_build_object('dependent_class', 'pg_class', 'dependent', indexrelid::int8)
    FROM indexes WHERE inhparent IS NOT NULL
UNION ALL
    SELECT CASE contype WHEN 'f' THEN 13 ELSE 9 END, format('constraint %I on %s', conname, label), add_it || body,
        'pg_constraint', k.oid, 0, true, r.oid,
        jsonb_build_object('name', conname, 'drop', drop_it, 'shape', label || ' ' || body,
            'rename', format('ALTER TABLE %s RENAME CONSTRAINT %I TO ', label, conname),
            'requirements', CASE contype WHEN 'f' THEN 'replica' END,
            'steps', CASE WHEN convalidated AND (contype = 'c' OR relkind = 'r') THEN concat_ws(chr(1), drop_it,
                add_it || body || ' NOT VALID', format('ALTER TABLE %s VALIDATE CONSTRAINT %I', label, conname)) END)
    FROM relations r JOIN pg_constraint k ON conrelid = r.oid, pg_get_constraintdef(k.oid) body,
        format('ALTER TABLE %s ADD CONSTRAINT %I ', label, conname) add_it,
        format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', label, conname) drop_it
    WHERE contype IN ('c', 'f') AND conislocal AND conparentid = 0 AND relkind <> 'f'
UNION ALL
    SELECT 10, lower(word) || ' ' || label, 'CREATE ' || statement, 'pg_class', r.oid, 0, true, 0,
        jsonb_build_object('name', relname, 'drop', format('DROP %s %s', word, label),
            'replace', CASE relkind WHEN 'v' THEN 'CREATE OR REPLACE ' || statement END,
            'dependent_class', 'pg_rewrite', 'dependent', w.oid::int8, 'late', 'view')
    FROM relations r JOIN pg_rewrite w ON ev_class = r.oid AND rulename = '_RETURN',
        LATERAL (SELECT format('%s %s%s AS %s%s', word, label,
            (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
                FROM pg_options_to_table(reloptions) WHERE relkind = 'v'),
            $3::text, CASE relkind WHEN 'm' THEN ' WITH NO DATA' END) OFFSET 0) x (statement)
UNION ALL
    SELECT 16, 'rows of ' || label, 'REFRESH MATERIALIZED VIEW ' || label, 'pg_class', oid, 0, false, 0, '{}'
    FROM relations WHERE relkind = 'm' AND relispopulated
UNION ALL
    SELECT 14, format('trigger %I on %s', tgname, label),
        pg_get_triggerdef(t.oid) || CASE tgenabled WHEN 'D' THEN format('; ALTER TABLE %s DISABLE TRIGGER %I', label, tgname) ELSE '' END,
        'pg_trigger', t.oid, 0, true, r.oid,
        jsonb_build_object('name', tgname, 'drop', format('DROP TRIGGER %I ON %s', tgname, label),
            'requirements', CASE WHEN relkind <> 'v' THEN 'replica' END,
            'obstacle', CASE WHEN tgenabled IN ('A', 'R') THEN 'it is enabled for replicas, so it would fire for hde' END)
    FROM relations r JOIN pg_trigger t ON tgrelid = r.oid WHERE NOT tgisinternal AND tgparentid = 0
UNION ALL
    SELECT 14, format('rule %I on %s', rulename, label),
        $3::text || CASE ev_enabled WHEN 'D' THEN format(' ALTER TABLE %s DISABLE RULE %I', label, rulename) ELSE '' END,
        'pg_rewrite', w.oid, 0, true, r.oid,
        jsonb_build_object('name', rulename, 'drop', format('DROP RULE %I ON %s', rulename, label), 'late', 'rule',
            'requirements', CASE WHEN relkind <> 'v' THEN 'replica' END,
            'obstacle', CASE WHEN ev_enabled IN ('A', 'R') THEN 'it is enabled for replicas, so it would fire for hde' END)
    FROM relations r JOIN pg_rewrite w ON ev_class = r.oid AND rulename <> '_RETURN'
UNION ALL
    -- A permissive policy would show too many rows without the restrictive ones, so it fails if one of those is missing.
    SELECT 14, format('policy %I on %s', polname, label),
        coalesce((SELECT string_agg(format('ALTER POLICY %I ON %s; ', o.polname, label), '' ORDER BY o.polname)
            FROM pg_policy o WHERE o.polrelid = r.oid AND p.polpermissive AND NOT o.polpermissive), '') ||
        format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, label,
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            coalesce(roles, 'PUBLIC'), ' USING (' || pg_get_expr(polqual, r.oid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, r.oid) || ')'),
        'pg_policy', p.oid, 0, true, r.oid,
        jsonb_build_object('name', polname, 'drop', format('DROP POLICY %I ON %s', polname, label), 'requirements', needed)
    FROM relations r JOIN pg_policy p ON polrelid = r.oid,
        LATERAL (SELECT string_agg(quote_ident(rolname), ', ' ORDER BY rolname), string_agg('role ' || rolname, chr(1))
            FROM pg_roles WHERE oid = ANY (polroles)) x (roles, needed)
UNION ALL
    SELECT 12, 'statistics ' || label,
        pg_get_statisticsobjdef(s.oid) || CASE WHEN stxstattarget >= 0
            THEN format('; ALTER STATISTICS %s SET STATISTICS %s', label, stxstattarget) ELSE '' END,
        'pg_statistic_ext', s.oid, 0, true, stxrelid, jsonb_build_object('name', stxname, 'drop', 'DROP STATISTICS ' || label)
    FROM pg_statistic_ext s, format('%s.%I', stxnamespace::regnamespace, stxname) label
    WHERE stxnamespace IN (SELECT oid FROM schemas)
UNION ALL
    -- Whatever else is in the schemas is only named, so that it does not go missing in silence.
    SELECT 16, x.type || ' ' || x.identity, '', classid, objid, 0, true, 0,
        jsonb_build_object('obstacle', 'hde makes no objects of this kind')
    FROM pg_depend, pg_identify_object(classid, objid, 0) x
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid IN (SELECT oid FROM schemas) AND deptype = 'n'
        AND (classid, objid) NOT IN (TABLE members)
        AND (classid = ANY ('{pg_operator, pg_opclass, pg_conversion, pg_ts_config, pg_ts_dict, pg_ts_parser, pg_ts_template}'::regclass[])
            OR classid = 'pg_class'::regclass AND objid IN (SELECT oid FROM relations WHERE relkind = 'f' AND NOT relispartition)
            OR classid = 'pg_type'::regclass AND objid IN (SELECT oid FROM pg_type WHERE typtype = 'b' AND typelem = 0))
), commented (class, oid, relation, subject_class, subject) AS (
    SELECT class, oid, relation, class, oid FROM listed WHERE is_own AND kind <> 2
    UNION ALL SELECT 'pg_class', typrelid, 0, 'pg_type', oid FROM types WHERE typrelid <> 0
    UNION ALL SELECT 'pg_class', indexrelid, indrelid, 'pg_constraint', constraint_oid FROM indexes
        WHERE constraint_oid IS NOT NULL
), objects AS (
    TABLE listed
UNION ALL
    SELECT 15, 'comment on ' || subject_name, statement || quote_literal(description), subject_class, subject, objsubid,
        false, relation, jsonb_build_object('drop', statement || 'NULL', 'replace', statement || quote_literal(description))
    FROM commented c JOIN pg_description ON classoid = c.class AND objoid = c.oid,
        pg_identify_object(classoid, objoid, objsubid) x,
        LATERAL (SELECT CASE
            WHEN x.type ~ 'column$' THEN 'column ' || x.identity
            WHEN x.type = 'table constraint' THEN 'constraint ' || x.identity
            WHEN x.type = 'domain constraint' THEN (SELECT format('constraint %I on domain %s', conname, contypid::regtype)
                FROM pg_constraint WHERE oid = objoid)
            WHEN x.type = 'statistics object' THEN 'statistics ' || x.identity
            WHEN x.type = 'aggregate' THEN 'routine ' || x.identity
            ELSE x.type || ' ' || x.identity END) y (subject_name),
        concat('COMMENT ON ', subject_name, ' IS ') statement
)
SELECT kind, key, definition,
    coalesce(more ->> 'name', CASE WHEN sub > 0 THEN (SELECT attname FROM pg_attribute WHERE attrelid = o.oid AND attnum = sub) END),
    -- What belongs to a table is known by that table and its own name, since a change of type makes it anew.
    concat_ws(' ', class, coalesce(nullif(relation, 0), o.oid), sub, CASE
        WHEN is_own THEN CASE WHEN relation <> 0 THEN coalesce(more ->> 'name', key) END
        WHEN relation IN (0, o.oid) THEN substring(key FROM '^(.*?) o[fn] ') ELSE key END),
    CASE WHEN t.relkind IN ('r', 'p') THEN coalesce(pg_partition_root(relation), relation::regclass)::text END,
    more ->> 'replace', more ->> 'drop', more ->> 'rename', more ->> 'shape', more ->> 'advance',
    CASE WHEN is_plain THEN more ->> 'steps' END, nullif(relation, 0)::regclass,
    coalesce(more ->> 'obstacle', CASE WHEN has_garbled_requirements THEN 'it has a control character' END),
    CASE WHEN NOT has_garbled_requirements THEN more ->> 'requirements' END, CASE WHEN is_plain THEN more ->> 'columns' END,
    coalesce((more -> 'unique')::bool, false), (more ->> 'late') || ' ' || o.oid,
    CASE WHEN is_own THEN (class::int8 << 32) + o.oid::int8 ELSE 0 END,
    CASE WHEN t.relkind IN ('r', 'p') THEN coalesce(pg_partition_root(relation)::oid, relation) ELSE 0 END,
    -- Each need is three numbers: an object, a table and its column. A partition stands for its root, an array for its
    -- element, and a row type for its table.
    CASE WHEN $2 THEN (
        SELECT string_agg(DISTINCT CASE WHEN c.relkind IN ('r', 'p') AND c.oid >= 16384
                AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
            THEN concat_ws(' ', 0, root, coalesce((SELECT b.attnum FROM pg_attribute a JOIN pg_attribute b USING (attname)
                WHERE a.attrelid = c.oid AND a.attnum = n.sub AND n.sub > 0 AND b.attrelid = root), 0))
            WHEN c.relkind IN ('v', 'm') THEN concat_ws(' ', ('pg_class'::regclass::int8 << 32) + c.oid::int8, 0, 0)
            ELSE concat_ws(' ', (n.class::int8 << 32) + coalesce(y.oid, n.oid)::int8, 0, 0) END, ' ')
        FROM (
            SELECT refclassid, refobjid, refobjsubid FROM pg_depend WHERE is_own AND classid = o.class AND objid = o.oid
            UNION SELECT refclassid, refobjid, refobjsubid FROM pg_depend
                WHERE classid = (more ->> 'dependent_class')::regclass AND objid = nullif((more ->> 'dependent')::oid, 0)
            UNION SELECT o.class, o.oid, o.sub WHERE NOT is_own
            UNION SELECT o.class, b.oid, 0 FROM pg_policy a JOIN pg_policy b USING (polrelid)
                WHERE o.class = 'pg_policy'::regclass AND a.oid = o.oid AND a.polpermissive AND NOT b.polpermissive
            UNION SELECT 'pg_class'::regclass, relation, 0 WHERE relation <> 0
        ) n (class, oid, sub)
            LEFT JOIN LATERAL (SELECT e.oid, e.typrelid FROM pg_type a JOIN pg_type e
                ON e.oid = CASE WHEN a.typcategory = 'A' AND a.typelem <> 0 THEN a.typelem ELSE a.oid END
                WHERE n.class = 'pg_type'::regclass AND a.oid = n.oid) y ON true
            LEFT JOIN LATERAL (SELECT oid, relkind, coalesce(pg_partition_root(oid)::oid, oid) AS root FROM pg_class
                WHERE oid = CASE WHEN n.class = 'pg_class'::regclass THEN n.oid ELSE y.typrelid END OFFSET 0) c ON true
        WHERE n.oid >= 16384) END
FROM objects o LEFT JOIN pg_class t ON t.oid = relation,
    LATERAL (SELECT strpos(key || definition, chr(1)) + strpos(key || definition, chr(2)) = 0) p (is_plain),
    LATERAL (SELECT NOT is_plain AND strpos(more ->> 'requirements', ' ') > 0) g (has_garbled_requirements)
WHERE key IS NOT NULL AND definition IS NOT NULL
ORDER BY kind, o.oid, sub, key
