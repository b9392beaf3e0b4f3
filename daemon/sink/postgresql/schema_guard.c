/* Detects that a table was altered while the sender runs. That matters because the columns' types decide which values
 * are checked before they are written, and someone may narrow a type. So each transaction first runs a SELECT that
 * returns no rows, in the same round trip as its writes. The result describes the present columns, and the SELECT's
 * lock keeps them unchanged until the commit. */

#include "base/checksum.h"
#include "sink/postgresql/driver.h"

/* "cached plan must not change result type" */
#define FEATURE_NOT_SUPPORTED "0A000"

static const char *guard_sql(PgSink *s, const PgTable *t) {
        buffer_printf(pg_sink_sql(s), "SELECT * FROM ONLY %s WHERE false", t->sql.name);
        return buffer_string(&s->sql);
}

static uint64_t signature_of(const PGresult *result) {
        uint64_t signature = 0;

        for (int i = 0; i < PQnfields(result); i++) {
                const int64_t type[] = {PQftype(result, i), PQfmod(result, i)};

                signature = checksum(type, sizeof type, signature);
                signature = checksum(PQfname(result, i), strlen(PQfname(result, i)), signature);
        }
        return signature;
}

int pg_guard_load(PgSink *s, PgTable *t, Error *error) {
        _cleanup_free_ char *doing = xasprintf("read table %s", t->sql.table->label);
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_query_with_user_path(s->connection, guard_sql(s, t), doing, &result, error);
        if (r >= 0)
                t->signature = signature_of(result);
        return r;
}

int pg_guard_send(PgSink *s, PgTable *t, Error *error) {
        int r;

        if (s->in_transaction && t->guarded_in == s->n_transactions)
                return 0;

        if (!pg_sink_is_prepared(s, t->guard_statement))
                guard_sql(s, t);
        pg_parameters_reset(&s->parameters, 0);
        r = pg_sink_send(s, &t->guard_statement,
                         (PgPending){.expect = EXPECT_SIGNATURE, .table = t, .signature = t->signature}, error);
        t->guarded_in = s->n_transactions;
        return r;
}

int pg_guard_check(const PgSink *s, const PgPending *p, const PGresult *result, Error *error) {
        if (PQresultStatus(result) == PGRES_TUPLES_OK ? signature_of(result) == p->signature
                                                      : !pg_result_is(result, FEATURE_NOT_SUPPORTED))
                return 0;

        if (p->table)
                (void) sql_refuse_table(&p->table->sql, MSG_DESTINATION_UNREACHABLE, error,
                                        "was altered while hde was using it");
        else
                error_fill(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE,
                           "A table at destination %s was altered while hde was using it.",
                           s->base.spec.destination->name);
        error_hint(error, "hde connects again, and goes by the columns that it finds then.");
        return -ENOTCONN;
}
