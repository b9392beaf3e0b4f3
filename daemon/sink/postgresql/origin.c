/* Writes the origin of hde's changes to the destination's WAL, so that an extractor which reads this database can tell
 * where they came from. A transactional logical message gives the origin of all changes that follow it in the same
 * transaction. It needs no table and no special right, and reaches a reader whichever publication that uses.
 *
 * Without wal_level = logical, nothing can read the changes, and nothing is written. */

#include "change/origin.h"
#include "base/strv.h"
#include "db/postgresql/instance.h"
#include "sink/postgresql/driver.h"

/* By default every user may call both functions. They are needed even while the database has no slot, since
 * one may be created at any time, also on a standby. */
static int check_rights(PgSink *s, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query(s->connection,
                     "SELECT string_agg(oid::regprocedure::text, ', ')"
                     " FROM pg_proc WHERE proname IN ('pg_control_system', 'pg_logical_emit_message')"
                     " AND pronamespace = 'pg_catalog'::regnamespace AND NOT has_function_privilege(oid, 'EXECUTE')",
                     "check the user's rights", &result, error);
        if (r < 0 || PQgetisnull(result, 0, 0))
                return r;

        r = error_set(error, -EACCES, MSG_DESTINATION_PRIVILEGE,
                      "User %s may not mark its transactions at destination %s, which hde needs to detect a "
                      "replication loop, because that database has wal_level = logical.",
                      s->user, s->base.spec.destination->name);
        error_hint(error, "Run there: GRANT EXECUTE ON FUNCTION %s TO %s;", PQgetvalue(result, 0, 0), s->user);
        return r;
}

int pg_origin_set_up(PgSink *s, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = check_rights(s, error);
        if (r < 0)
                return r;

        r = pg_query(s->connection,
                     "SELECT system_identifier, oid, " PG_CLONE_NAME " FROM pg_control_system(), pg_database"
                     " WHERE datname = current_database()",
                     "identify the database", &result, error);
        if (r < 0)
                return r;

        /* SQL shows the identifier as a signed number, and IDENTIFY_SYSTEM as an unsigned one with the same bits. */
        s->base.database_id = origin_database_id((uint64_t) strtoll(PQgetvalue(result, 0, 0), NULL, 10),
                                                 pg_get_u64(result, 0, 1), origin_clone_id(pg_get_text(result, 0, 2)));
        return 0;
}

int pg_sink_set_origin(Sink *sink, const char *origin, Error *error) {
        PgSink *s = (PgSink *) sink;

        string_replace(&s->origin, xstrdup(origin));
        s->origin_sent_in = 0;
        return 0;
}

/* The message gives the transaction an id, which makes a new snapshot in the same cluster wait for it. So the message
 * is sent with the first write, and not with BEGIN. */
int pg_origin_send(PgSink *s, Error *error) {
        int r;

        if (!s->origin || s->base.database_id == 0 || (s->in_transaction && s->origin_sent_in == s->n_transactions))
                return 0;

        buffer_puts(pg_sink_sql(s), "SELECT pg_catalog.pg_logical_emit_message(true, '" PG_ORIGIN_PREFIX "', $1)");
        pg_parameters_reset(&s->parameters, 1);
        pg_parameters_add(&s->parameters, PG_TYPE_BYTEA, s->origin, strlen(s->origin));
        r = pg_sink_send(s, &s->origin_statement, (PgPending){.expect = EXPECT_SUCCESS}, error);
        if (r >= 0)
                s->origin_sent_in = s->n_transactions;
        return r;
}
