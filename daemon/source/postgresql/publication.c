/* Manages hde's two publications. They are created before the slot, and from then on only gain and lose tables.
 * Decoding sees the catalogue as it was, and would fail for ever on a change from a time when one of them did not
 * exist. */

#include "base/map.h"
#include "source/postgresql/driver.h"

/* Whether publication b, which is the one for all operations if FULL, is as hde made it. */
#define INTACT(full) "(pubinsert AND pubtruncate AND pubupdate = " full " AND pubdelete = " full " AND NOT pubviaroot)"
/* Whether entry r has a column list or a row filter. Those came with version 15; to_jsonb() reads them where they
 * exist. */
#define NARROWED "(coalesce(to_jsonb(r) ->> 'prattrs', to_jsonb(r) ->> 'prqual') IS NOT NULL)"

static void put_statement(Buffer *sql, const char *verb, const char *publication) {
        buffer_printf(sql, "%s ", verb);
        pg_put_name(sql, publication);
}

/* clang-format off */
static const char entries_query[] =
        "SELECT prrelid, prrelid::regclass, " NARROWED ", " INTACT("$2") " FROM pg_publication b"
        " LEFT JOIN pg_publication_rel r ON prpubid = b.oid WHERE pubname = $1";
/* clang-format on */

static int plan(PgSource *p, Publication publication, const PublishedTable *tables, size_t n_tables, Buffer *sql,
                Buffer *added, Error *error) {
        bool full = publication == PUBLISH_ALL;
        const char *name = full ? p->source.server->own_name : p->insert_publication;
        _cleanup_(map_done) Map wanted = {}, present = {};
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with(p->control, entries_query, (const char *[]){name, full ? "t" : "f", NULL},
                          "read the publications", &result, error);
        if (r < 0)
                return r;

        if (PQntuples(result) == 0) {
                put_statement(sql, "CREATE PUBLICATION", name);
                buffer_puts(sql, full ? ";\n" : " WITH (publish = 'insert, truncate');\n");
        } else if (!pg_get_bool(result, 0, 3)) {
                put_statement(sql, "ALTER PUBLICATION", name);
                buffer_printf(sql, " SET (publish = 'insert, %struncate', publish_via_partition_root = false);\n",
                              full ? "update, delete, " : "");
        }

        FOREACH_ARRAY(t, tables, n_tables)
                if (t->publication == publication)
                        map_put(&wanted, t->table->id, p);

        for (int row = 0; row < PQntuples(result); row++) {
                if (PQgetisnull(result, row, 0))
                        continue;
                if (map_get(&wanted, pg_get_u64(result, row, 0)) && !pg_get_bool(result, row, 2)) {
                        map_put(&present, pg_get_u64(result, row, 0), p);
                        continue;
                }
                put_statement(sql, "ALTER PUBLICATION", name);
                buffer_printf(sql, " DROP TABLE ONLY %s;\n", PQgetvalue(result, row, 1));
        }

        FOREACH_ARRAY(t, tables, n_tables) {
                if (t->publication != publication || map_get(&present, t->table->id))
                        continue;
                put_statement(sql, "ALTER PUBLICATION", name);
                buffer_puts(sql, " ADD TABLE ONLY ");
                pg_put_table(sql, t->table->schema, t->table->name);
                buffer_puts(sql, ";\n");
                buffer_printf(added, "%s%" PRIu64, added->size > 0 ? "," : "", t->table->id);
        }
        return 0;
}

/* Returns whether concurrent DDL caused the failure: no such table or schema, a table that is not in the publication or
 * already in it, or the check in pg_publish(). */
static bool has_lost_race(const PgConnection *c) {
        return pg_failed_with(c, "42P01") || pg_failed_with(c, "3F000") || pg_failed_with(c, "42704") ||
               pg_failed_with(c, "42710") || pg_failed_with(c, "22012");
}

/* hde's statements call no function in a procedural language, so an error with a context is from an event trigger. */
static int report_trigger(const PgSource *p, const PGresult *result, const char *doing, Error *error) {
        const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT), *last_line = strrchr(context, '\n');

        error_fill(error, -EPERM, MSG_SOURCE_FAILED,
                   "Cannot %s at source %s: an event trigger there has failed: %s (%s).", doing, p->source.server->name,
                   PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), last_line ? last_line + 1 : context);
        error_hint(error, "Make that trigger work for user %s, or have it skip statements on publications.",
                   PQuser(p->control->conn));
        return -EPERM;
}

/* Event triggers fire for these statements too, and may name their tables without a schema. So the statements run with
 * the search_path that any other session of this user has, and must themselves name every schema. Statements that are
 * sent together are one transaction. */
static int run_ddl(PgSource *p, const char *statements, const char *doing, Error *error) {
        _cleanup_free_ char *sql = xasprintf("SET LOCAL search_path TO DEFAULT; %s", statements);
        _cleanup_(PQclearp) PGresult *failure = NULL;
        int r;

        if (!PQsendQuery(p->control->conn, sql))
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
        return r != -ENOTCONN && PQresultErrorField(failure, PG_DIAG_CONTEXT) ? report_trigger(p, failure, doing, error)
                                                                              : r;
}

int pg_publish(Source *s, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {}, added = {};
        PgSource *p = pg_source(s);
        int r;

        if (s->server->publication)
                return 0;

        r = plan(p, PUBLISH_ALL, tables, n_tables, &sql, &added, error);
        if (r >= 0)
                r = plan(p, PUBLISH_INSERTS, tables, n_tables, &sql, &added, error);
        if (r < 0 || sql.size == 0)
                return r;

        if (script) {
                buffer_printf(script, "BEGIN;\n%sCOMMIT;\n", buffer_string(&sql));
                return 0;
        }

        /* The transaction fails if a name has come to stand for another table, which may have no key. Deferred triggers
         * run after this, at the commit. */
        buffer_printf(&sql,
                      "SET LOCAL search_path = '';"
                      "SELECT 1 / (count(*) = 0)::int FROM unnest('{%s}'::oid[]) u (id) WHERE NOT EXISTS"
                      " (SELECT FROM pg_publication_rel WHERE prrelid = id AND xmin = pg_current_xact_id()::xid);"
                      "SET LOCAL search_path TO DEFAULT",
                      buffer_string(&added));

        /* The impatient lock timeout is far shorter than the source's deadlock_timeout, so a user's migration does not
         * become the victim of a deadlock with hde. */
        bool impatient = s->impatient && added.size > 0;
        _cleanup_free_ char *all =
                xasprintf("%s%s", impatient ? "SET LOCAL lock_timeout = '100ms';" : "", buffer_string(&sql));

        r = run_ddl(p, all, "publish the tables", error);
        if (r >= 0 && added.size > 0)
                pg_forget_writers(p);
        if (r == -ENOTCONN && impatient && pg_failed_with(p->control, "55P03"))
                return error_set(error, -EBUSY, MSG_SOURCE_UNREACHABLE,
                                 "A lock at source %s keeps the new tables from being published.", s->server->name);
        if (r == -EIO && has_lost_race(p->control)) {
                error_fill(error, -EAGAIN, MSG_SOURCE_FAILED,
                           "A table of %s was renamed or dropped while it was being published.", s->server->name);
                error_hint(error, "Run this again.");
                return -EAGAIN;
        }
        if (r == -EACCES)
                error_hint(error, "Have the owner run what hdeprep --sql prints, then run this again.");
        return r;
}

int pg_drop_publications(Source *s, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        PgSource *p = pg_source(s);
        int r;

        /* A publication that a DBA created for hde is not dropped. */
        r = pg_query_with(p->control,
                          "SELECT 'DROP PUBLICATION ' || string_agg(quote_ident(pubname), ', ') FROM pg_publication"
                          " WHERE pubname IN ($1, $2) AND pg_has_role(pubowner, 'USAGE')",
                          (const char *[]){p->source.server->own_name, p->insert_publication, NULL},
                          "read the publications", &result, error);
        if (r < 0 || PQgetisnull(result, 0, 0))
                return r;
        return run_ddl(p, PQgetvalue(result, 0, 0), "drop the publications", error);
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
/* clang-format on */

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
        return 0;
}
