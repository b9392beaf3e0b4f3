/* Makes and drops a mirror's objects. The table hde.objects lists those that hde has made or taken over, since only
 * those are dropped when the source no longer has them.
 *
 * The sender goes on writing rows on another connection meanwhile. So no statement here waits long for a lock, which
 * would have the sender and the readers queue up behind it, and a large table gets its indexes and constraints in steps
 * that let them go on. */

#include "base/checksum.h"
#include "base/map.h"
#include "base/strv.h"
#include "db/postgresql/objects.h"
#include "db/postgresql/search_path.h"
#include "sink/postgresql/ddl/dependents.h"

/* Less than the server's deadlock_timeout, so that this side of a deadlock gives way. */
#define LOCK_TIMEOUT "'800ms'"
#define LARGE_TABLE_BYTES "1048576"

#define OWN_ROWS " WHERE hdeid = $1 AND server = $2 AND destination = $3"

#define OWNER(s) (s)->base.spec.config->hdeid, (s)->base.spec.server->name, (s)->base.spec.destination->name

int pg_mirror_has_list(PgSink *s, Error *error) {
        _cleanup_(PQclearp) PGresult *found = NULL;
        int r;

        if (s->has_object_list)
                return 1;
        r = pg_query(s->connection,
                     "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
                     " WHERE nspname = 'hde' AND relname = 'objects'",
                     "look for a table", &found, error);
        s->has_object_list = r >= 0 && PQntuples(found) > 0;
        return r < 0 ? r : s->has_object_list;
}

static int commit(PgSink *s, Error *error) {
        int r = pg_dependents_finish(s, error);

        if (r >= 0)
                r = pg_query(s->connection, "COMMIT", "commit", NULL, error);
        s->in_transaction = s->in_transaction && r < 0;
        return r;
}

/* Ends the transaction, whose work has given R. */
static int finish(PgSink *s, int r, Error *error) {
        if (r >= 0)
                r = commit(s, error);
        if (r == -ENOTCONN && (pg_failed_with(s->connection, "55P03") || pg_failed_with(s->connection, "40P01")))
                r = -EBUSY;
        if (r < 0 && r != -ECANCELED)
                pg_sink_rollback(&s->base);
        return r;
}

static int begin(PgSink *s, Error *error) {
        int r = pg_mirror_has_list(s, error);

        if (r == 0)
                r = pg_create(s,
                              "CREATE TABLE hde.objects (hdeid text, server text, destination text, key text,"
                              " address text, made_from bigint NOT NULL, made_as bigint NOT NULL,"
                              " PRIMARY KEY (hdeid, server, destination, key))",
                              "table hde.objects", error);
        if (r >= 0 && s->in_transaction)
                r = commit(s, error);
        if (r < 0)
                return r;

        s->has_object_list = true;
        s->connection->sqlstate[0] = 0;
        r = pg_sink_begin(s, error);
        if (r < 0)
                return r;
        return pg_query(s->connection,
                        "SET LOCAL lock_timeout = " LOCK_TIMEOUT "; SET LOCAL check_function_bodies = off",
                        "set up the session", NULL, error);
}

static uint64_t text_hash(const char *text) {
        return checksum(text, strlen(text), 0);
}

static void mark_owned(const PGresult *owned, SchemaObjects *objects) {
        _cleanup_(map_done) Map by_key = {}, by_address = {};

        FOREACH_ARRAY(object, objects->all, objects->n) {
                map_put(&by_key, text_hash(object->key), object);
                map_put(&by_address, text_hash(object->address), object);
        }
        for (int row = 0; row < PQntuples(owned); row++) {
                SchemaObject *object = map_get(&by_address, text_hash(PQgetvalue(owned, row, 1)));

                object = object ?: map_get(&by_key, text_hash(PQgetvalue(owned, row, 0)));
                if (object) {
                        object->made_from = (uint64_t) strtoll(PQgetvalue(owned, row, 2), NULL, 10);
                        object->made_as = (uint64_t) strtoll(PQgetvalue(owned, row, 3), NULL, 10);
                }
        }
}

/* What belongs to a table is never shared, since a table that servers share has no mirrored objects. */
static void mark_shared(const PGresult *others, SchemaObjects *objects) {
        _cleanup_(map_done) Map owners = {};

        for (int row = 0; row < PQntuples(others); row++)
                map_put(&owners, text_hash(PQgetvalue(others, row, 0)), PQgetvalue(others, row, 1));
        FOREACH_ARRAY(object, objects->all, objects->n)
                if (!object->table)
                        object->other_owner = xstrdup(map_get(&owners, text_hash(object->key)));
}

/* See pg_refusal_reason(). */
static bool is_named_in(const SchemaObject *object, const char *refusal) {
        _cleanup_free_ char *words = object->kind == OBJECT_NOT_NULL ? xasprintf("%s does not allow NULL", object->name)
                                                                     : xasprintf("constraint \"%s\"", object->name);
        const char *found = strstr(refusal, words);

        return found && found > refusal && (found[-1] == ' ' || found[-1] == '.');
}

/* The server's words are in the error's detail, since they may quote a value. Those about an object's definition do
 * not, and status should show them. */
static int explain_failure(const PgSink *s, int r, Error *error) {
        const char *sqlstate = s->connection->sqlstate;
        const char *words = error && error->detail ? startswith(error->detail, "It says: ") : NULL;

        if (r != -EIO || !error)
                return r;
        if (startswith(sqlstate, "23")) {
                string_replace(&error->message, xstrdup("the rows there do not allow it"));
                return -ENOTUNIQ;
        }
        if (words && (startswith(sqlstate, "42") || startswith(sqlstate, "2B") || startswith(sqlstate, "0A") ||
                      startswith(sqlstate, "3F") || startswith(sqlstate, "55") || startswith(sqlstate, "58")))
                string_replace(&error->message, xstrdup(words));
        return r;
}

int pg_mirror_list(Sink *sink, char *const *schemas, const char *refusal, SchemaObjects *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *owned = NULL, *others = NULL;
        const char *doing = "read the list of hde's objects";
        PgSink *s = (PgSink *) sink;
        int r;

        r = pg_mirror_has_list(s, error);
        if (r > 0)
                r = pg_query_with(s->connection,
                                  "SELECT key, CASE WHEN starts_with(address, " PG_OBJECT_ADDRESS_PREFIX ")"
                                  " THEN substr(address, strpos(address, ' ') + 1) END, made_from, made_as"
                                  " FROM hde.objects" OWN_ROWS " ORDER BY made_as = 0",
                                  (const char *[]){OWNER(s), NULL}, doing, &owned, error);
        if (r >= 0 && owned)
                r = pg_query_with(s->connection,
                                  "SELECT key, server FROM hde.objects WHERE hdeid <> $1 OR server <> $2",
                                  (const char *[]){sink->spec.config->hdeid, sink->spec.server->name, NULL}, doing,
                                  &others, error);
        if (r >= 0)
                r = pg_objects_read(s->connection, schemas, ret, error);
        if (r < 0)
                return r;

        mark_owned(owned, ret);
        mark_shared(others, ret);
        FOREACH_ARRAY(object, ret->all, ret->n)
                object->has_refused = refusal && object->name && is_named_in(object, refusal);
        return 0;
}

/* The address of what belongs to a table has that table's OID, and the number of any column. The source's are replaced
 * by those here, since the table may be renamed before the whole list is next written. */
static int note_made(PgSink *s, const SchemaObject *object, uint64_t made_from, Error *error) {
        _cleanup_free_ char *hash = xasprintf("%" PRId64, (int64_t) made_from);

        return pg_query_with(
                s->connection,
                "INSERT INTO hde.objects VALUES ($1, $2, $3, $4, (SELECT " PG_OBJECT_ADDRESS_PREFIX " || part[1] || ' '"
                "  || relation::oid || ' ' || CASE part[2] WHEN '0' THEN 0 ELSE (SELECT attnum FROM pg_attribute"
                "   WHERE attrelid = relation AND attname = $8::text::name) END || part[3]"
                "  FROM regexp_match($6, '^(\\S+) \\d+ (\\d+)(.*)$') part, to_regclass(nullif($7, '')) relation), $5, 0)"
                " ON CONFLICT (hdeid, server, destination, key)"
                " DO UPDATE SET address = excluded.address, made_from = excluded.made_from, made_as = 0",
                (const char *[]){OWNER(s), object->key, hash, object->address ?: "", object->relation ?: "",
                                 object->name ?: "", NULL},
                "record an object", NULL, error);
}

static int run(PgSink *s, const char *sql, const SchemaObject *object, Error *error) {
        _cleanup_free_ char *doing = xasprintf("mirror %s", object->key);

        return explain_failure(s, pg_query_with_user_path(s->connection, sql, doing, NULL, error), error);
}

/* A concurrent build cannot be in a transaction. It blocks nobody, so it may wait for as long as it needs to. */
static int run_step(PgSink *s, const char *sql, const SchemaObject *object, Error *error) {
        _cleanup_free_ char *doing = xasprintf("mirror %s", object->key), *set = NULL;
        int r;

        if (!startswith(sql, "CREATE ")) {
                r = begin(s, error);
                return finish(s, r < 0 ? r : run(s, sql, object, error), error);
        }

        set = xasprintf("SET search_path = %s", isempty(s->connection->user_path) ? "''" : s->connection->user_path);
        r = pg_query(s->connection, set, doing, NULL, error);
        if (r >= 0)
                r = explain_failure(s, pg_query(s->connection, sql, doing, NULL, error), error);
        if (r == -ENOTCONN && pg_failed_with(s->connection, "40P01"))
                r = -EBUSY;
        if (r != -ECANCELED)
                s->lost = pg_query(s->connection, "SET search_path = ''", doing, NULL, NULL) < 0;
        return r;
}

static int create_in_steps(PgSink *s, const SchemaObject *object, Error *error) {
        int r = begin(s, error);

        r = finish(s, r < 0 ? r : note_made(s, object, OBJECT_HALF_MADE, error), error);
        STRV_FOREACH(step, object->steps)
                if (r >= 0)
                        r = run_step(s, *step, object, error);

        /* A unique index that has failed would still refuse rows. */
        if (r == -EIO || r == -EACCES || r == -EBUSY || r == -ENOTUNIQ)
                (void) run_step(s, object->steps[0], object, NULL);
        if (r < 0)
                return r;

        r = begin(s, error);
        return finish(s, r < 0 ? r : note_made(s, object, schema_object_hash(object), error), error);
}

static int needs_steps(PgSink *s, const SchemaObject *object, Error *error) {
        _cleanup_(PQclearp) PGresult *large = NULL;
        int r;

        if (!object->steps || !object->relation)
                return 0;
        r = pg_query_with(s->connection,
                          "SELECT FROM pg_class WHERE oid = to_regclass($1)"
                          " AND (relkind = 'p' OR pg_relation_size(oid) > " LARGE_TABLE_BYTES ")",
                          (const char *[]){object->relation, NULL}, "measure a table", &large, error);
        return r < 0 ? r : PQntuples(large);
}

/* Returns 1, or 0 with the transaction still usable if the destination refuses. */
static int try_replace(PgSink *s, const SchemaObject *object, Error *error) {
        int r = pg_query(s->connection, "SAVEPOINT replacing", "set a savepoint", NULL, error);

        if (r >= 0)
                r = run(s, object->replace, object, error);
        if (r != -EIO)
                return r < 0 ? r : 1;

        error_done(error);
        r = pg_query(s->connection, "ROLLBACK TO replacing", "roll back", NULL, error);
        return MIN(r, 0);
}

/* The address of such an object begins with its catalogue and its OID. */
static int read_dependents(PgSink *s, const SchemaObject *old, PgDependents *d, Error *error) {
        const char *space = old->address ? strchr(old->address, ' ') : NULL;

        if (!space || !(old->kind == OBJECT_VIEW || old->kind == OBJECT_FUNCTION || old->kind == OBJECT_TYPE))
                return 0;

        _cleanup_free_ char *catalogue = xstrndup(old->address, (size_t) (space - old->address)),
                            *oid = xstrndup(space + 1, strcspn(space + 1, " "));
        return pg_dependents_read(s, &(PgSubject){catalogue, oid}, DEPENDENTS_ALL, NULL, d, error);
}

static int replace_object(PgSink *s, const SchemaObject *object, const SchemaObject *old, Error *error) {
        _cleanup_(pg_dependents_done) PgDependents d = {};
        int r;

        /* Dropping these would lose a sequence's value, or an extension's tables. */
        if (object->replace && (object->kind == OBJECT_SEQUENCE || object->kind == OBJECT_EXTENSION || !old->drop))
                return run(s, object->replace, object, error);

        r = object->replace ? try_replace(s, object, error) : 0;
        if (r != 0)
                return r;

        r = read_dependents(s, old, &d, error);
        if (r >= 0)
                r = pg_dependents_drop(s, &d, error);
        if (r >= 0 && old->drop)
                r = run(s, old->drop, old, error);
        if (r >= 0)
                r = run(s, object->definition, object, error);
        return r < 0 ? r : pg_dependents_create(s, &d, error);
}

static int rename_object(PgSink *s, const SchemaObject *object, const SchemaObject *old, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};

        buffer_puts(&sql, old->rename ?: "");
        pg_put_name(&sql, object->name ?: "");
        return run(s, buffer_string(&sql), object, error);
}

static int take_action(PgSink *s, ObjectAction action, const SchemaObject *object, const SchemaObject *old,
                       Error *error) {
        int r;

        if (action == OBJECT_DROP)
                return run(s, old->drop ?: "", old, error);
        if (action == OBJECT_ADVANCE)
                return run(s, object->advance ?: "", object, error);

        r = action == OBJECT_CREATE    ? run(s, object->definition, object, error)
            : action == OBJECT_REPLACE ? replace_object(s, object, old, error)
                                       : rename_object(s, object, old, error);
        /* Moving an administrator's extension does not make it hde's. */
        if (r < 0 || (object->kind == OBJECT_EXTENSION && action != OBJECT_CREATE))
                return r;
        return note_made(s, object, schema_object_hash(object), error);
}

int pg_mirror_apply(Sink *sink, ObjectAction action, const SchemaObject *object, const SchemaObject *old,
                    Error *error) {
        PgSink *s = (PgSink *) sink;
        int r;

        r = action == OBJECT_CREATE || action == OBJECT_REPLACE ? needs_steps(s, object, error) : 0;
        if (r != 0) {
                if (r > 0 && action == OBJECT_REPLACE)
                        r = pg_mirror_apply(sink, OBJECT_DROP, NULL, old, error);
                return r < 0 ? r : create_in_steps(s, object, error);
        }

        r = begin(s, error);
        return finish(s, r < 0 ? r : take_action(s, action, object, old, error), error);
}

int pg_mirror_own(Sink *sink, const SchemaObjects *objects, Error *error) {
        _cleanup_free_ char **keys = xnew0(char *, objects->n + 1), **addresses = xnew0(char *, objects->n + 1);
        _cleanup_(buffer_done) Buffer made_from = {}, made_as = {};
        const char *doing = "record hde's objects";
        PgSink *s = (PgSink *) sink;
        int r;

        for (size_t i = 0; i < objects->n; i++) {
                keys[i] = objects->all[i].key;
                addresses[i] = objects->all[i].address ?: (char *) "";
                buffer_printf(&made_from, "%s%" PRId64, i > 0 ? " " : "", (int64_t) objects->all[i].made_from);
                buffer_printf(&made_as, "%s%" PRId64, i > 0 ? " " : "", (int64_t) objects->all[i].made_as);
        }

        _cleanup_free_ char *key_array = pg_array_of(keys), *address_array = pg_array_of(addresses);
        r = begin(s, error);
        if (r >= 0)
                r = pg_query_with(
                        s->connection,
                        "WITH wanted AS (SELECT key, " PG_OBJECT_ADDRESS_PREFIX
                        " || address AS address, made_from, made_as"
                        "  FROM unnest($4::text[], $5::text[], string_to_array($6, ' ')::int8[],"
                        "   string_to_array($7, ' ')::int8[]) u (key, address, made_from, made_as)),"
                        " gone AS (DELETE FROM hde.objects o" OWN_ROWS " AND key = ANY (ARRAY("
                        "  SELECT key FROM hde.objects" OWN_ROWS " EXCEPT SELECT key FROM wanted)))"
                        " INSERT INTO hde.objects SELECT $1, $2, $3, * FROM (TABLE wanted EXCEPT"
                        "  SELECT key, address, made_from, made_as FROM hde.objects" OWN_ROWS ") changed"
                        " ON CONFLICT (hdeid, server, destination, key) DO UPDATE SET"
                        " address = excluded.address, made_from = excluded.made_from, made_as = excluded.made_as",
                        (const char *[]){OWNER(s), key_array, address_array, buffer_string(&made_from),
                                         buffer_string(&made_as), NULL},
                        doing, NULL, error);
        return finish(s, r, error);
}

/* A requirement is a word and, for most, a space and a name. That of an extension has its schema after chr(2). */
/* clang-format off */
static const char remedy_sql[] =
        "SELECT coalesce(CASE word"
        " WHEN 'replica' THEN CASE WHEN current_setting('session_replication_role') <> 'replica' THEN format("
        "  CASE WHEN current_setting('server_version_num')::int < 150000 THEN 'ALTER ROLE %I SET session_replication_role = replica;'"
        "  ELSE 'GRANT SET ON PARAMETER session_replication_role TO %I;' END, current_user) END"
        " WHEN 'bypassrls' THEN (SELECT format('ALTER ROLE %I BYPASSRLS;', current_user) FROM pg_roles"
        "  WHERE rolname = current_user AND NOT rolsuper AND NOT rolbypassrls)"
        " WHEN 'owner' THEN (SELECT format('ALTER TABLE %s OWNER TO %I;', oid::regclass, current_user) FROM pg_class"
        "  WHERE oid::regclass::text = name AND relkind IN ('r', 'p') AND NOT pg_has_role(relowner, 'USAGE'))"
        " WHEN 'role' THEN (SELECT format('CREATE ROLE %I;', name) WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = name))"
        " WHEN 'schema' THEN CASE WHEN NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = name)"
        "  THEN (SELECT format('CREATE SCHEMA %I AUTHORIZATION %I;', name, current_user) WHERE NOT may_create)"
        "  ELSE (SELECT format('GRANT USAGE, CREATE ON SCHEMA %I TO %I;', name, current_user)"
        "   WHERE NOT (has_schema_privilege(name, 'USAGE') AND has_schema_privilege(name, 'CREATE'))) END"
        " WHEN 'extension' THEN (SELECT CASE WHEN NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = schema)"
        "   THEN format('CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %I; ', schema, current_user) ELSE '' END"
        "   || format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE;', name, schema)"
        "  WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = name) AND NOT EXISTS ("
        "   SELECT FROM pg_available_extension_versions v WHERE v.name = x.name AND (current_setting('is_superuser')::bool"
        "    OR (trusted OR NOT superuser) AND may_create)))"
        " END, '') FROM unnest($1::text[]) WITH ORDINALITY r (requirement, n),"
        " LATERAL (SELECT split_part(requirement, ' ', 1), split_part(rest, chr(2), 1), split_part(rest, chr(2), 2),"
        "  has_database_privilege(current_database(), 'CREATE')"
        "  FROM substr(requirement, strpos(requirement, ' ') + 1) rest) x (word, name, schema, may_create) ORDER BY n";
/* clang-format on */

int pg_mirror_remedy(Sink *sink, char *const *requirements, char ***ret, Error *error) {
        _cleanup_free_ char *array = pg_array_of(requirements);
        _cleanup_(PQclearp) PGresult *remedies = NULL;
        int r = pg_query_with(((PgSink *) sink)->connection, remedy_sql, (const char *[]){array, NULL},
                              "check the user's rights", &remedies, error);

        if (r < 0)
                return r;

        *ret = NULL;
        for (int row = 0; row < PQntuples(remedies); row++)
                strv_add(ret, PQgetvalue(remedies, row, 0));
        return 0;
}

int pg_drop_leftover(PgSink *s, const PgTable *t, const Alteration *a, Error *error) {
        _cleanup_free_ char *column = a->kind == ALTER_DROP_COLUMN ? sql_quote_name(a->name) : NULL;
        int r = column ? pg_alter_run(s, t, error, "ALTER TABLE %s DROP COLUMN IF EXISTS %s", t->sql.name, column)
                       : pg_alter_run(s, t, error, "DROP TABLE %s", t->sql.name);

        if ((r != -EIO && r != -EACCES) || s->lost)
                return r < 0 ? r : 1;

        (void) explain_failure(s, r, error);
        strv_add(a->ret_objects, error->message);
        error_done(error);
        return 0;
}
