/* The setting keyless = "full": gives REPLICA IDENTITY FULL to the tables that have no key. */

#include "base/wait.h"
#include "source/postgresql/driver.h"

/* ALTER TABLE needs the table to itself, and the application's statements queue behind it while it waits. So it gives
 * up at once, and tries again after a pause. */
#define LOCK_TIMEOUT "SET LOCAL lock_timeout = '100ms';"
#define PAUSE_USEC (400 * USEC_PER_MSEC)
#define PATIENCE_USEC (10 * USEC_PER_SEC)

enum {
        K_TABLE,
        K_IS_OWNER,
        K_STATEMENTS
};

/* Gives those of the tables $1 that lack a key, in whole or in part. REPLICA IDENTITY NOTHING was someone's choice. */
/* clang-format off */
static const char keyless_query[] =
        "SELECT t.id, bool_and(pg_has_role(c.relowner, 'USAGE')),"
        " string_agg(format(E'ALTER TABLE ONLY %s REPLICA IDENTITY FULL;\\n', c.oid::regclass), '' ORDER BY c.oid)"
        "  FILTER (WHERE c.relreplident <> 'f')"
        " FROM unnest($1::oid[]) t (id) JOIN pg_class c ON c.oid = ANY (ARRAY" PG_TREE("t.id") ")"
        " GROUP BY 1 HAVING bool_and(c.relreplident <> 'n') AND NOT bool_and(" PG_HAS_IDENTITY ") ORDER BY 1";
/* clang-format on */

static int find_keyless(PgConnection *c, Buffer *ids, PGresult **ret, Error *error) {
        _cleanup_free_ char *array = xasprintf("{%s}", buffer_string(ids));

        return pg_query_prepared(c, keyless_query, (const char *[]){array, NULL}, "look for tables without a key", ret,
                                 error);
}

int pg_read_keyless(PgSource *p, PgConnection *c, Catalogue *catalogue, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer ids = {};
        PgTriggerState trigger = {};
        int r;

        FOREACH_ARRAY(t, catalogue->tables, p->source.server->keyless_full ? catalogue->n_tables : 0)
                if (t->no_identity && !t->parent && !t->cannot_be_full)
                        buffer_printf(&ids, "%s%" PRIu64, ids.size > 0 ? "," : "", t->table->id);
        if (ids.size == 0)
                return 0;

        r = find_keyless(c, &ids, &result, error);
        if (r >= 0)
                r = pg_trigger_read_state(p, &trigger, error);
        if (r < 0)
                return r;

        for (int row = 0; row < PQntuples(result); row++) {
                SourceTable *t = (SourceTable *) catalogue_find(catalogue, pg_get_u64(result, row, K_TABLE));

                t->can_become_full = !PQgetisnull(result, row, K_STATEMENTS);
                t->may_alter = pg_get_bool(result, row, K_IS_OWNER) || (trigger.delegates && trigger.is_current);
        }
        return 0;
}

static int set_full(PgSource *p, const PGresult *keyless, int row, Error *error) {
        uint64_t id = pg_get_u64(keyless, row, K_TABLE), end_usec = now_usec() + PATIENCE_USEC;
        bool delegated = !pg_get_bool(keyless, row, K_IS_OWNER);
        _cleanup_(buffer_done) Buffer sql = {}, check = {};
        int r;

        buffer_puts(&sql, LOCK_TIMEOUT);
        if (delegated)
                pg_trigger_put_call(p, "set full", id, &sql);
        else {
                _cleanup_free_ char *ids = xasprintf("%" PRIu64, id);

                /* The check fails if a name has come to stand for another table. */
                buffer_puts(&sql, PQgetvalue(keyless, row, K_STATEMENTS));
                pg_put_identity_check(ids, &check);
        }

        for (;;) {
                r = pg_run_ddl(p, buffer_string(&sql), buffer_string(&check), delegated, "set REPLICA IDENTITY FULL",
                               error);
                if (r != -ENOTCONN || !pg_failed_with(p->control, "55P03"))
                        return r;
                if (p->source.impatient || now_usec() >= end_usec)
                        break;
                error_done(error);
                r = wait_until(now_usec() + PAUSE_USEC);
                if (r < 0)
                        return r;
        }

        _cleanup_free_ char *statement = xstrdup(PQgetvalue(keyless, row, K_STATEMENTS));
        statement[strcspn(statement, ";")] = 0;
        error_fill(error, -EBUSY, MSG_SOURCE_UNREACHABLE, "An open transaction at source %s holds up %s.",
                   p->source.server->name, statement);
        if (!p->source.impatient)
                error_hint(error, "Run this again once that transaction has ended.");
        return -EBUSY;
}

int pg_set_full(PgSource *p, const PublishedTable *tables, size_t n_tables, Buffer *script, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(buffer_done) Buffer ids = {};
        int r;

        FOREACH_ARRAY(t, tables, n_tables)
                if (t->becomes_full)
                        buffer_printf(&ids, "%s%" PRIu64, ids.size > 0 ? "," : "", t->table->id);
        if (ids.size == 0)
                return 0;

        /* Each table has a transaction of its own, so that none stays locked while hde waits for another. */
        r = find_keyless(p->control, &ids, &result, error);
        for (int row = 0; r >= 0 && row < PQntuples(result); row++)
                if (script)
                        buffer_printf(script, "BEGIN;\n" LOCK_TIMEOUT "\n%sCOMMIT;\n",
                                      PQgetvalue(result, row, K_STATEMENTS));
                else
                        r = set_full(p, result, row, error);
        return r;
}
