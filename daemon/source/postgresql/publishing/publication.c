/* Manages hde's two publications. They are created before the slot, and from then on only gain and lose tables.
 * Decoding sees the catalogue as it was, and would fail for ever on a change from a time when one of them did not
 * exist. */

#include "base/map.h"
#include "base/wait.h"
#include "db/postgresql/search_path.h"
#include "source/postgresql/driver.h"

#define PAUSE_USEC (200 * USEC_PER_MSEC)
#define PATIENCE_USEC (10 * USEC_PER_SEC)

/* Whether publication b, which is the one for all operations if FULL, is as hde made it. */
#define INTACT(full) "(pubinsert AND pubtruncate AND pubupdate = " full " AND pubdelete = " full " AND NOT pubviaroot)"
/* Whether entry r has a column list or a row filter. Those came with version 15; to_jsonb() reads them where they
 * exist. */
#define NARROWED "(coalesce(to_jsonb(r) ->> 'prattrs', to_jsonb(r) ->> 'prqual') IS NOT NULL)"

/* The statements that bring the publications up to date. */
typedef struct Plan {
        bool delegated; /* they call the function of event_trigger.sql */
        Buffer sql;
        Buffer locked, added, added_in_full; /* the tables' ids, between commas */
} Plan;

static void plan_done(Plan *plan) {
        buffer_done(&plan->sql);
        buffer_done(&plan->locked);
        buffer_done(&plan->added);
        buffer_done(&plan->added_in_full);
}

static void add_id(Buffer *ids, uint64_t id) {
        buffer_printf(ids, "%s%" PRIu64, ids->size > 0 ? "," : "", id);
}

/* Adds one step, either as the function's ACTION on TABLE, or as VERB PUBLICATION and the REST of a statement. */
static void plan_add(const PgSource *p, Plan *plan, Publication publication, const char *action, uint64_t table,
                     const char *verb, const char *rest) {
        bool full = publication == PUBLISH_ALL;

        add_id(&plan->locked, table);
        if (plan->delegated) {
                _cleanup_free_ char *qualified = xasprintf("%s%s", action, full ? "" : " inserts");

                pg_trigger_put_call(p, qualified, table, &plan->sql);
                return;
        }
        buffer_printf(&plan->sql, "%s PUBLICATION ", verb);
        pg_put_name(&plan->sql, full ? p->source.server->own_name : p->insert_publication);
        buffer_printf(&plan->sql, "%s;\n", rest);
}

/* clang-format off */
static const char entries_query[] =
        "SELECT prrelid, prrelid::regclass, " NARROWED ", " INTACT("$2") " FROM pg_publication b"
        " LEFT JOIN pg_publication_rel r ON prpubid = b.oid WHERE pubname = $1";
/* clang-format on */

static int plan_publication(PgSource *p, Publication publication, const PublishedTable *tables, size_t n_tables,
                            Plan *plan, Error *error) {
        bool full = publication == PUBLISH_ALL;
        const char *name = full ? p->source.server->own_name : p->insert_publication;
        _cleanup_(map_done) Map wanted = {}, present = {};
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(p->control, entries_query, (const char *[]){name, full ? "t" : "f", NULL},
                          "read the publications", &result, error);
        if (r < 0)
                return r;

        if (PQntuples(result) == 0)
                plan_add(p, plan, publication, "create", 0, "CREATE",
                         full ? "" : " WITH (publish = 'insert, truncate')");
        else if (!pg_get_bool(result, 0, 3)) {
                _cleanup_free_ char *rest =
                        xasprintf(" SET (publish = 'insert, %struncate', publish_via_partition_root = false)",
                                  full ? "update, delete, " : "");

                plan_add(p, plan, publication, "reset", 0, "ALTER", rest);
        }

        FOREACH_ARRAY(t, tables, n_tables)
                if (t->publication == publication)
                        map_put(&wanted, t->table->id, p);

        for (int row = 0; row < PQntuples(result); row++) {
                uint64_t id = pg_get_u64(result, row, 0);

                if (PQgetisnull(result, row, 0))
                        continue;
                if (map_get(&wanted, id) && !pg_get_bool(result, row, 2)) {
                        map_put(&present, id, p);
                        continue;
                }

                _cleanup_free_ char *rest = xasprintf(" DROP TABLE ONLY %s", PQgetvalue(result, row, 1));
                plan_add(p, plan, publication, "remove", id, "ALTER", rest);
        }

        FOREACH_ARRAY(t, tables, n_tables) {
                _cleanup_(buffer_done) Buffer rest = {};

                if (t->publication != publication || map_get(&present, t->table->id))
                        continue;
                buffer_puts(&rest, " ADD TABLE ONLY ");
                pg_put_table(&rest, t->table->schema, t->table->name);
                plan_add(p, plan, publication, "add", t->table->id, "ALTER", buffer_string(&rest));
                add_id(&plan->added, t->table->id);
                if (full)
                        add_id(&plan->added_in_full, t->table->id);
        }
        return 0;
}

/* Returns whether concurrent DDL caused the failure: no such table or schema, a table that is not in the publication or
 * already in it, or a failed check. */
static bool has_lost_race(const PgConnection *c) {
        return pg_failed_with(c, "42P01") || pg_failed_with(c, "3F000") || pg_failed_with(c, "42704") ||
               pg_failed_with(c, "42710") || pg_failed_with(c, "22012");
}

/* An error's context has a line for each function and statement that it came from. hde's own code accounts for two of
 * them if it is NESTED, and otherwise for none. */
static bool is_from_trigger(const PGresult *failure, bool nested) {
        const char *context = PQresultErrorField(failure, PG_DIAG_CONTEXT);

        return context && (!nested || strchr(context, '\n') != strrchr(context, '\n'));
}

static int report_trigger(const PgSource *p, const PGresult *result, const char *doing, Error *error) {
        const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT), *last_line = strrchr(context, '\n');
        _cleanup_free_ char *advice = pg_user_path_advice(p->control, result);

        error_fill(error, -EPERM, MSG_SOURCE_FAILED,
                   "Cannot %s at source %s: an event trigger there has failed: %s (%s).", doing, p->source.server->name,
                   PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), last_line ? last_line + 1 : context);
        if (advice)
                error_hint(error, "%s", advice);
        else
                error_hint(error, "Make that trigger work for user %s, or have it skip statements on publications.",
                           PQuser(p->control->conn));
        return -EPERM;
}

/* Statements that are sent together are one transaction. Deferred triggers run at its commit, so the user path is set
 * once more for them. */
int pg_run_ddl(PgSource *p, const char *statements, const char *checks, bool nested, const char *doing, Error *error) {
        _cleanup_(PQclearp) PGresult *failure = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        int r;

        r = pg_user_path_load(p->control, error);
        if (r < 0)
                return r;

        _cleanup_free_ char *wrapped = pg_user_path_wrap(p->control, statements);
        buffer_printf(&sql, "%s; %s", wrapped, checks);
        pg_user_path_put_set(p->control, &sql);
        if (!PQsendQuery(p->control->conn, buffer_string(&sql)))
                return pg_error(p->control, NULL, doing, error);

        for (;;) {
                _cleanup_(PQclearp) PGresult *result = NULL;

                r = pg_next_result(p->control, &result, error);
                if (r < 0 || !result)
                        break;
                if (!failure && PQresultStatus(result) == PGRES_FATAL_ERROR)
                        failure = TAKE_PTR(result);
        }
        if (!failure || r == -ECANCELED)
                return r;

        r = pg_error(p->control, failure, doing, error);
        return r != -ENOTCONN && is_from_trigger(failure, nested) ? report_trigger(p, failure, doing, error) : r;
}

#define CHECK_NONE(query) "SELECT 1 / (count(*) = 0)::int FROM " query ";"

void pg_put_identity_check(const char *ids, Buffer *sql) {
        /* clang-format off */
        buffer_printf(sql, CHECK_NONE("pg_class c WHERE c.oid = ANY (ARRAY" PG_TREE("unnest('{%s}'::oid[])") ")"
                                      " AND c.relkind = 'r' AND NOT " PG_HAS_IDENTITY), ids);
        /* clang-format on */
}

/* Autovacuum gives way only to a request that has waited for deadlock_timeout. Its processes have no user. */
static const char lock_timeout_query[] =
        "SELECT 100 + CASE WHEN EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)"
        " WHERE relation = ANY (('{' || $1 || '}')::oid[]) AND database = datid AND datname = current_database()"
        " AND usesysid IS NULL) THEN setting::bigint ELSE 0 END FROM pg_settings WHERE name = 'deadlock_timeout'";

/* The plan keeps the locks that it has while it waits for the next. So it gives them all up long before the source's
 * deadlock_timeout, and a user's migration does not become the victim of a deadlock with hde. */
static int run_plan(PgSource *p, Plan *plan, Error *error) {
        uint64_t end_usec = now_usec() + PATIENCE_USEC, timeout_msec = 100;
        _cleanup_(buffer_done) Buffer checks = {};
        int r;

        /* The transaction fails if a name has come to stand for another table, or a table has lost its key while hde
         * was waiting for its lock. */
        buffer_printf(&checks,
                      CHECK_NONE("unnest('{%s}'::oid[]) u (id) WHERE NOT EXISTS (SELECT FROM pg_publication_rel"
                                 " WHERE prrelid = id AND xmin = pg_current_xact_id()::xid)"),
                      buffer_string(&plan->added));
        pg_put_identity_check(buffer_string(&plan->added_in_full), &checks);

        for (;;) {
                _cleanup_free_ char *sql =
                        xasprintf("SET LOCAL lock_timeout = %" PRIu64 ";%s", timeout_msec, buffer_string(&plan->sql));
                _cleanup_(PQclearp) PGresult *result = NULL;

                r = pg_run_ddl(p, sql, buffer_string(&checks), plan->delegated, "publish the tables", error);
                if (r >= 0 && plan->added.size > 0)
                        pg_forget_writers(p);
                if (r != -ENOTCONN || !pg_failed_with(p->control, "55P03"))
                        return r;
                if (p->source.impatient && plan->added.size > 0)
                        return error_set(error, -EBUSY, MSG_SOURCE_UNREACHABLE,
                                         "A lock at source %s keeps the new tables from being published.",
                                         p->source.server->name);
                if (now_usec() >= end_usec) {
                        error_hint(error, "Another transaction is altering one of the tables. Let it end.");
                        return r;
                }

                error_done(error);
                r = wait_until(now_usec() + PAUSE_USEC);
                if (r >= 0)
                        r = pg_query_with(p->control, lock_timeout_query,
                                          (const char *[]){buffer_string(&plan->locked), NULL}, "look for autovacuum",
                                          &result, error);
                if (r < 0)
                        return r;
                timeout_msec = pg_get_u64(result, 0, 0);
        }
}

static int update_publications(PgSource *p, const PublishedTable *tables, size_t n_tables, Buffer *script,
                               Error *error) {
        _cleanup_(plan_done) Plan plan = {};
        PgTriggerState trigger = {};
        int r;

        r = script ? 0 : pg_trigger_read_state(p, &trigger, error);
        plan.delegated = trigger.delegates;
        if (r >= 0)
                r = plan_publication(p, PUBLISH_ALL, tables, n_tables, &plan, error);
        if (r >= 0)
                r = plan_publication(p, PUBLISH_INSERTS, tables, n_tables, &plan, error);
        if (r < 0 || plan.sql.size == 0)
                return r;
        if (!script)
                return run_plan(p, &plan, error);

        buffer_printf(script, "BEGIN;\n%sCOMMIT;\n", buffer_string(&plan.sql));
        return 0;
}

int pg_publish(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error) {
        PgSource *p = pg_source(s);
        int r;

        r = pg_set_full(p, tables, n_tables, script, error);
        if (r >= 0 && !s->server->publication)
                r = update_publications(p, tables, n_tables, script, error);

        if (r == -EIO && has_lost_race(p->control)) {
                error_fill(error, -EAGAIN, MSG_SOURCE_FAILED,
                           "A table of %s was altered or dropped while it was being published.", s->server->name);
                error_hint(error, "Run this again.");
                return -EAGAIN;
        }
        if (r == -EACCES)
                error_hint(error, "Have a superuser run what hdeprep --sql prints, then run this again.");
        return r;
}

int pg_drop_publications(Source *s, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer call = {};
        PgSource *p = pg_source(s);
        PgTriggerState trigger;
        int r;

        r = pg_trigger_read_state(p, &trigger, error);
        if (r < 0)
                return r;
        if (trigger.delegates) {
                pg_trigger_put_call(p, "drop publications", 0, &call);
                return pg_run_ddl(p, buffer_string(&call), "", /* nested= */ true, "drop the publications", error);
        }

        /* A publication that a DBA created for hde is not dropped. */
        r = pg_query_with(p->control,
                          "SELECT 'DROP PUBLICATION ' || string_agg(quote_ident(pubname), ', ') FROM pg_publication"
                          " WHERE pubname IN ($1, $2) AND pg_has_role(pubowner, 'USAGE')",
                          (const char *[]){p->source.server->own_name, p->insert_publication, NULL},
                          "read the publications", &result, error);
        if (r >= 0 && !PQgetisnull(result, 0, 0))
                r = pg_run_ddl(p, PQgetvalue(result, 0, 0), "", /* nested= */ false, "drop the publications", error);

        /* A superuser's next hdectl init installs the trigger again. Any other user needs it to get that far. */
        return r >= 0 && trigger.is_superuser && trigger.exists ? pg_trigger_drop(s, error) : r;
}

void pg_put_publication_names(const PgSource *p, Buffer *b) {
        if (p->source.server->publication) {
                pg_put_name(b, p->source.server->publication);
                return;
        }

        pg_put_name(b, p->source.server->own_name);
        buffer_putc(b, ',');
        pg_put_name(b, p->insert_publication);
}

/* clang-format off */
static const char own_query[] =
        "SELECT prrelid, max(CASE pubname WHEN $2 THEN 2 ELSE 1 END), NULL FROM pg_publication_rel r"
        " JOIN pg_publication b ON b.oid = prpubid WHERE pubname IN ($2, $3) AND prrelid = ANY ($1::oid[])"
        " AND " INTACT("(pubname = $2)") " AND NOT " NARROWED " GROUP BY 1";

/* Names are not cast to regclass, which would need rights on every schema and fail on a table dropped just now. */
static const char borrowed_query[] =
        "WITH published AS MATERIALIZED (SELECT c.oid FROM pg_publication_tables"
        " JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename"
        " WHERE pubname = $2)"
        " SELECT c.oid, CASE WHEN pubupdate AND pubdelete THEN 2 ELSE 1 END, CASE"
        "  WHEN b.oid IS NULL THEN format('there is no publication %I', $2::text)"
        "  WHEN NOT (pubinsert AND pubtruncate) THEN format('publication %I leaves out inserts or TRUNCATE', pubname)"
        "  WHEN c.relkind = 'p' AND pubviaroot THEN format('publication %I has publish_via_partition_root', pubname)"
        "  WHEN to_jsonb(b) ->> 'pubgencols' = 's' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid"
        "   AND attgenerated = 's') THEN format('publication %I has publish_generated_columns', pubname)"
        "  WHEN EXISTS (SELECT FROM pg_class m WHERE m.oid IN " PG_TREE("c.oid") " AND m.relkind <> 'p'"
        "   AND m.oid NOT IN (SELECT oid FROM published)) THEN format('it is not in publication %I', pubname)"
        "  WHEN EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = b.oid AND prrelid IN " PG_TREE("c.oid")
        "   AND " NARROWED ") THEN format('publication %I has a column list or a row filter for it', pubname) END"
        " FROM pg_class c LEFT JOIN pg_publication b ON pubname = $2 WHERE c.oid = ANY ($1::oid[])";

/* A table or partition that is not listed by itself is published for as long as its schema's entry lasts and it stays
 * in that schema. Moving it rewrites its dependency on the schema. These are facts on entries; see ddl_fingerprint.c. */
static const char schema_entries_query[] =
        "SELECT t.id, string_agg(concat_ws(' ', 2, 2 * m.oid::bigint + pubupdate::int, coalesce(e.oid, 0),"
        "  coalesce((SELECT xmin::text FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = m.oid"
        "   AND refclassid = 'pg_namespace'::regclass AND e.oid IS NOT NULL LIMIT 1), '0'), 0, 0), ' ' ORDER BY m.oid)"
        " FROM pg_publication b, unnest($1::oid[]) t (id) JOIN pg_class r ON r.oid = t.id"
        " JOIN pg_class m ON m.oid = ANY (ARRAY" PG_TREE("t.id") "),"
        " LATERAL (SELECT min(oid) AS oid FROM pg_publication_namespace WHERE pnpubid = b.oid AND pnnspid = m.relnamespace) e"
        " WHERE pubname = $2 AND EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = b.oid)"
        " AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = b.oid AND prrelid IN (m.oid, r.oid))"
        " AND (m.oid = r.oid OR NOT EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = b.oid"
        "  AND pnnspid = r.relnamespace)) GROUP BY 1";
/* clang-format on */

static int read_schema_entries(PgSource *p, PgConnection *c, const char *ids, Catalogue *catalogue, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_prepared(c, schema_entries_query, (const char *[]){ids, p->source.server->publication, NULL},
                              "read the publications", &result, error);
        for (int row = 0; r >= 0 && row < PQntuples(result); row++) {
                SourceTable *t = (SourceTable *) catalogue_find(catalogue, pg_get_u64(result, row, 0));

                string_replace(&t->fingerprint, xasprintf("%s %s", t->fingerprint, PQgetvalue(result, row, 1)));
        }
        return r;
}

int pg_read_published(PgSource *p, PgConnection *c, const char *ids, Catalogue *catalogue, Error *error) {
        const ServerConfig *server = p->source.server;
        const char *const own[] = {ids, server->own_name, p->insert_publication, NULL};
        const char *const borrowed[] = {ids, server->publication, NULL};
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_prepared(c, server->publication ? borrowed_query : own_query, server->publication ? borrowed : own,
                              "read the publications", &result, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++) {
                SourceTable *t = (SourceTable *) catalogue_find(catalogue, pg_get_u64(result, row, 0));

                if (PQgetisnull(result, row, 2))
                        t->published = (Publication) pg_get_u64(result, row, 1);
                else if (!t->no_log)
                        t->no_log = xstrdup(PQgetvalue(result, row, 2));
        }

        r = server->publication && PQserverVersion(c->conn) >= 150000 ? read_schema_entries(p, c, ids, catalogue, error)
                                                                      : 0;
        return r < 0 ? r : pg_read_keyless(p, c, catalogue, error);
}
