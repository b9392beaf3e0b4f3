/* Sends statements without waiting for their results. Each is queued with the result that it must have, and all results
 * are read and checked later, in one round trip. libpq allows no COPY in a pipeline, so the connection is in one of
 * three states: idle, pipelining or copying. */

#include <stdio.h>

#include "base/strv.h"
#include "sink/postgresql/driver.h"

#define PENDING_MAX 8192
#define UNFLUSHED_MAX (64 * KIB)
/* When this many statements are prepared, all of them are deallocated. */
#define PREPARED_MAX 4096

void pg_parameters_reset(PgParameters *p, size_t capacity) {
        p->n = 0;
        if (capacity <= p->capacity)
                return;
        p->values = xreallocarray(p->values, capacity, sizeof p->values[0]);
        p->sizes = xreallocarray(p->sizes, capacity, sizeof p->sizes[0]);
        p->formats = xreallocarray(p->formats, capacity, sizeof p->formats[0]);
        p->types = xreallocarray(p->types, capacity, sizeof p->types[0]);
        p->capacity = capacity;
}

void pg_parameters_add(PgParameters *p, Oid type, const char *data, size_t size) {
        assert(p->n < p->capacity);

        p->values[p->n] = data;
        p->sizes[p->n] = (int) MIN(size, INT32_MAX);
        p->formats[p->n] = type != PG_TYPE_INFERRED;
        p->types[p->n++] = type;
}

void pg_parameters_done(PgParameters *p) {
        free(p->values);
        free(p->sizes);
        free(p->formats);
        free(p->types);
}

Buffer *pg_sink_sql(PgSink *s) {
        buffer_reset(&s->sql);
        return &s->sql;
}

/* Marks the connection unusable, after an error that leaves the state of the protocol unknown. */
static int mark_lost(PgSink *s, int r) {
        s->lost = true;
        return r;
}

static int fail_sending(PgSink *s, Error *error) {
        return mark_lost(s, pg_error(s->connection, NULL, "send changes", error));
}

static int check_usable(const PgSink *s, Error *error) {
        if (s->lost)
                return error_set(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE,
                                 "The connection to destination %s was lost.", s->base.spec.destination->name);
        return s->failed ? sql_refuse_failed(&s->base, error) : 0;
}

static int refuse_row(const SqlTable *t, const PGresult *result, Error *error) {
        _cleanup_free_ char *reason = pg_refusal_reason(result);
        int r = sql_refuse_table(t, MSG_DESTINATION_REJECTED, error, "refused a row: %s", reason);

        error_hint(error, "Change the table there so that it takes the row, and start the sender again.");
        return r;
}

static int describe_failure(PgSink *s, const PgPending *p, const PGresult *result, Error *error) {
        const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
        const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
        _cleanup_free_ char *doing = NULL;
        const SqlTable *t;
        int r;

        if (p->expect == EXPECT_POSITION && pg_result_is(result, "22012"))
                return sql_refuse_fenced(&s->base, error);
        if (!p->table)
                return pg_error(s->connection, result, "apply changes", error);

        t = &p->table->sql;
        doing = xasprintf("write to table %s", t->table->label);
        r = pg_error(s->connection, result, doing, error);
        error_table(error, t->table->label);
        if (r != -EIO || !message)
                return r;

        _cleanup_free_ char *advice = pg_user_path_advice(s->connection, result);

        /* In a statement with values, the missing relation may be one that a regclass value names, and not the
         * table. */
        if (pg_result_is(result, "42P01") && (p->expect == EXPECT_SUCCESS || p->expect == EXPECT_SIGNATURE))
                r = sql_refuse_missing(t, error);
        else if (p->expect == EXPECT_FAITHFUL)
                r = sql_refuse_row(t, t->table->columns[p->column].name, error);
        else
                r = refuse_row(t, result, error);
        error_detail(error, "%s.%s%s", message, detail ? " " : "", detail ? detail : "");
        if (advice)
                error_hint(error, "%s", advice);
        return r;
}

static int check_result(PgSink *s, const PgPending *p, PGresult *result, Error *error) {
        ExecStatusType status = PQresultStatus(result);
        uint64_t n_rows;

        if (p->expect == EXPECT_SIGNATURE && pg_guard_check(s, p, result, error) < 0)
                return -ENOTCONN;
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
                return describe_failure(s, p, result, error);
        if (p->expect == EXPECT_SUCCESS || p->expect == EXPECT_SIGNATURE || p->expect == EXPECT_POSITION)
                return 0;

        n_rows = strtoull(PQcmdTuples(result), NULL, 10);
        if (n_rows == p->n_rows)
                return 0;

        if (!p->table)
                return sql_refuse_failed(&s->base, error);
        if (p->expect == EXPECT_ROW)
                return sql_check_outcome(&p->table->sql, p->verb, n_rows, error);
        if (p->expect == EXPECT_FAITHFUL) {
                _cleanup_free_ char *why = xasprintf("would be altered by type %s", p->table->columns[p->column].type);
                Value value = value_of(PQgetvalue(result, 0, 0), (size_t) PQgetlength(result, 0, 0));

                return sql_refuse_value(&p->table->sql, p->column, &value, why, error);
        }
        return sql_refuse_table(&p->table->sql, MSG_CONFLICT, error,
                                "has %" PRIu64 " row%s for a set of changes that expects %" PRIu64, n_rows,
                                plural(n_rows), p->n_rows);
}

/* Reads the result of the next statement, which has exactly one. */
static int take_result(PgSink *s, PGresult **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL, *end = NULL;
        int r;

        r = pg_next_result(s->connection, &result, error);
        if (r < 0)
                return mark_lost(s, r);
        if (!result)
                return fail_sending(s, error);

        if (PQresultStatus(result) != PGRES_PIPELINE_SYNC) {
                r = pg_next_result(s->connection, &end, error);
                if (r < 0)
                        return mark_lost(s, r);
                if (end)
                        return mark_lost(s, pg_error(s->connection, end, "apply changes", error));
        }

        *ret = TAKE_PTR(result);
        return 0;
}

static void expect(PgSink *s, PgPending pending) {
        /* One call of pg_sink_send() adds at most five, and the end of the pipeline one more. */
        if (!s->pending)
                s->pending = xnew0(PgPending, PENDING_MAX + 6);
        s->pending[s->n_pending++] = pending;
}

static int queue_command(PgSink *s, const char *sql, const PgTable *table, Error *error) {
        if (!PQsendQueryParams(s->connection->conn, sql, 0, NULL, NULL, NULL, NULL, 0))
                return fail_sending(s, error);
        expect(s, (PgPending){.table = table});
        return 0;
}

/* Reads all pending results. Returns the first error that has aborted the transaction, or else the first conflict. */
static int pipeline_end(PgSink *s, Error *error) {
        _cleanup_(PQclearp) PGresult *sync = NULL;
        PGconn *conn = s->connection->conn;
        int outcome = 0, r;

        r = s->has_user_path ? queue_command(s, PG_SET_EMPTY_PATH, NULL, error) : 0;
        s->has_user_path = false;
        if (r < 0)
                return r;
        if (!PQpipelineSync(conn))
                return fail_sending(s, error);

        FOREACH_ARRAY(p, s->pending, s->n_pending) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                _cleanup_(error_done) Error found = {};

                r = take_result(s, &result, error);
                if (r < 0)
                        return r;
                if (s->failed)
                        continue;

                r = check_result(s, p, result, &found);
                if (r >= 0 || (sql_is_conflict(r) && outcome < 0))
                        continue;
                error_move(error, &found);
                if (r == -ENOTCONN)
                        return mark_lost(s, r);
                s->failed = !sql_is_conflict(r);
                outcome = r;
        }
        s->n_pending = 0;
        s->unflushed_bytes = 0;

        r = take_result(s, &sync, error);
        if (r < 0)
                return r;
        if (PQresultStatus(sync) != PGRES_PIPELINE_SYNC || !PQexitPipelineMode(conn))
                return fail_sending(s, error);
        return outcome;
}

/* Reads the results of the statements that pg_sink_copy_begin() has sent, up to the start of the COPY or else to the
 * end. Gives the first that has failed, or else the COPY's. */
static int take_copy_result(PgSink *s, PGresult **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *kept = NULL;

        while (PQresultStatus(kept) != PGRES_COPY_IN) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                int r = pg_next_result(s->connection, &result, error);

                if (r < 0)
                        return mark_lost(s, r);
                if (!result)
                        break;
                if (streq(PQcmdStatus(result), "SET") || (kept && PQresultStatus(kept) == PGRES_FATAL_ERROR))
                        continue;
                PQclear(kept);
                kept = TAKE_PTR(result);
        }
        if (!kept)
                return fail_sending(s, error);

        *ret = TAKE_PTR(kept);
        return 0;
}

/* Ends the COPY. With a REASON, the COPY is aborted. */
static int copy_end(PgSink *s, const char *reason, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        s->copying = false;
        if (PQputCopyEnd(s->connection->conn, reason) <= 0)
                return fail_sending(s, error);

        r = take_copy_result(s, &result, error);
        if (r < 0 || reason)
                return r;

        r = check_result(s, &s->copy, result, error);
        s->failed = r < 0;
        return r;
}

int pg_sink_settle(PgSink *s, Error *error) {
        int r;

        r = check_usable(s, error);
        if (r < 0)
                return r;

        if (s->copying)
                return copy_end(s, NULL, error);
        return s->n_pending > 0 ? pipeline_end(s, error) : 0;
}

static int pipeline_enter(PgSink *s, Error *error) {
        int r;

        r = s->copying ? pg_sink_settle(s, error) : check_usable(s, error);
        if (r < 0)
                return r;

        if (s->n_pending == 0 && !PQenterPipelineMode(s->connection->conn))
                return fail_sending(s, error);
        if (s->in_transaction)
                return 0;

        s->in_transaction = true;
        s->n_transactions++;
        s->n_savepoints = 0;
        return queue_command(s, "BEGIN", NULL, error);
}

static int queue_user_path(PgSink *s, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};

        if (s->has_user_path || isempty(s->connection->user_path))
                return 0;
        s->has_user_path = true;
        pg_user_path_put_set(s->connection, &sql);
        return queue_command(s, buffer_string(&sql), NULL, error);
}

/* Limits both libpq's output buffer and the number of unread results. */
static int pipeline_limit(PgSink *s, Error *error) {
        int r;

        if (s->n_pending >= PENDING_MAX)
                return pg_sink_settle(s, error);
        if (s->unflushed_bytes < UNFLUSHED_MAX)
                return 0;

        s->unflushed_bytes = 0;
        r = pg_flush(s->connection, error);
        return r < 0 ? mark_lost(s, r) : 0;
}

bool pg_sink_is_prepared(const PgSink *s, uint64_t number) {
        return number > s->n_forgotten;
}

static ShortText statement_name(uint64_t number) {
        ShortText name;

        (void) snprintf(name.s, sizeof name.s, "hde%" PRIu64, number);
        return name;
}

/* Must be called together with a DEALLOCATE ALL. */
static void forget_statements(PgSink *s) {
        s->n_forgotten = s->n_prepared;
        s->connection->n_prepared = 0;
}

static int queue_prepare(PgSink *s, uint64_t *number, PgPending pending, Error *error) {
        int r;

        if (s->n_prepared - s->n_forgotten >= PREPARED_MAX) {
                forget_statements(s);
                r = queue_command(s, "DEALLOCATE ALL", NULL, error);
                if (r < 0)
                        return r;
        }

        *number = ++s->n_prepared;
        if (!PQsendPrepare(s->connection->conn, statement_name(*number).s, buffer_string(&s->sql),
                           (int) s->parameters.n, s->parameters.types))
                return fail_sending(s, error);
        expect(s, (PgPending){.table = pending.table});
        return 0;
}

int pg_sink_send(PgSink *s, uint64_t *number, PgPending pending, Error *error) {
        const PgParameters *p = &s->parameters;
        PGconn *conn = s->connection->conn;
        int r, sent;

        r = pipeline_enter(s, error);
        if (r >= 0 && pending.table)
                r = queue_user_path(s, error);
        if (r < 0)
                return r;

        if (number && !pg_sink_is_prepared(s, *number)) {
                r = queue_prepare(s, number, pending, error);
                if (r < 0)
                        return r;
        }

        if (number)
                sent = PQsendQueryPrepared(conn, statement_name(*number).s, (int) p->n, p->values, p->sizes, p->formats,
                                           0);
        else
                sent = PQsendQueryParams(conn, buffer_string(&s->sql), (int) p->n, p->types, p->values, p->sizes,
                                         p->formats, 0);
        if (!sent)
                return fail_sending(s, error);
        expect(s, pending);

        for (size_t i = 0; i < p->n; i++)
                s->unflushed_bytes += (size_t) p->sizes[i] + sizeof(int32_t);
        return pipeline_limit(s, error);
}

int pg_sink_send_command(PgSink *s, const char *sql, const PgTable *table, Error *error) {
        int r;

        r = pipeline_enter(s, error);
        if (r >= 0)
                r = queue_user_path(s, error);
        if (r >= 0)
                r = queue_command(s, sql, table, error);
        return r < 0 ? r : pipeline_limit(s, error);
}

int pg_sink_send_commit(PgSink *s, Error *error) {
        int r;

        r = pipeline_enter(s, error);
        if (r >= 0)
                r = queue_user_path(s, error);
        s->has_user_path = false;
        return r < 0 ? r : queue_command(s, "COMMIT", NULL, error);
}

int pg_sink_begin(PgSink *s, Error *error) {
        if (!s->in_transaction) {
                int r = pipeline_enter(s, error);

                if (r < 0)
                        return r;
        }
        return pg_sink_settle(s, error);
}

int pg_sink_copy_begin(PgSink *s, const PgTable *t, Error *error) {
        _cleanup_free_ char *sql = pg_user_path_wrap(s->connection, buffer_string(&s->sql));
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_sink_begin(s, error);
        if (r < 0)
                return r;

        if (!PQsendQuery(s->connection->conn, sql))
                return fail_sending(s, error);
        r = take_copy_result(s, &result, error);
        if (r < 0)
                return r;

        s->copy = (PgPending){.expect = EXPECT_COUNT, .table = t};
        s->copied_bytes = 0;
        s->copying = PQresultStatus(result) == PGRES_COPY_IN;
        if (s->copying)
                return 0;

        s->failed = true;
        return describe_failure(s, &s->copy, result, error);
}

int pg_sink_copy_put(PgSink *s, Error *error) {
        int r;

        if (PQputCopyData(s->connection->conn, s->data.data, (int) s->data.size) <= 0)
                return fail_sending(s, error);
        s->copied_bytes += s->data.size;
        s->data.size = 0;

        r = pg_flush(s->connection, error);
        return r < 0 ? mark_lost(s, r) : 0;
}

void pg_sink_forget_table(PgSink *s, const PgTable *t) {
        FOREACH_ARRAY(p, s->pending, s->n_pending)
                if (p->table == t)
                        p->table = NULL;
        if (s->copy.table == t)
                s->copy.table = NULL;
}

/* Ends the open COPY or pipeline, and ignores its results. */
static void abandon(PgSink *s) {
        s->failed = true;
        if (s->copying)
                (void) copy_end(s, "rolled back", NULL);
        else if (s->n_pending > 0)
                (void) pipeline_end(s, NULL);

        /* The server has skipped any PREPARE that followed an error, so it is not known which statements exist. */
        forget_statements(s);
}

void pg_sink_rollback(Sink *sink) {
        PgSink *s = (PgSink *) sink;

        s->deferred_keys = strv_free(s->deferred_keys);
        s->before_commit = strv_free(s->before_commit);
        if (s->lost || !s->in_transaction)
                return;

        abandon(s);
        s->lost = s->lost || pg_query(s->connection, "ROLLBACK; DEALLOCATE ALL", "roll back", NULL, NULL) < 0;
        s->in_transaction = s->failed = false;
}

/* Savepoints are numbered. If one could not be set, a rollback to it then fails, and does not go back to an earlier
 * one. */
static const char *savepoint_sql(PgSink *s, const char *command) {
        buffer_printf(pg_sink_sql(s), "%s mark%" PRIu64, command, s->n_savepoints);
        return buffer_string(&s->sql);
}

int pg_savepoint_set(Sink *sink, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r;

        /* Add deferred keys first, or a rollback to the savepoint would remove them again. */
        r = pg_sink_add_keys(s, error);
        if (r >= 0)
                r = pg_sink_begin(s, error);
        if (r >= 0 && s->n_savepoints > 0)
                r = pg_sink_send_command(s, savepoint_sql(s, "RELEASE"), NULL, error);
        if (r < 0)
                return r;

        s->n_savepoints++;
        return pg_sink_send_command(s, savepoint_sql(s, "SAVEPOINT"), NULL, error);
}

int pg_savepoint_rollback_to(Sink *sink, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r;

        if (!s->lost)
                abandon(s);
        if (s->lost)
                return check_usable(s, error);

        /* The rollback releases the locks that schema_guard.c has taken since the savepoint, so count it as a new
         * transaction. */
        s->n_transactions++;
        savepoint_sql(s, "ROLLBACK TO");
        buffer_puts(&s->sql, "; DEALLOCATE ALL; " PG_SET_EMPTY_PATH);
        r = pg_query(s->connection, buffer_string(&s->sql), "go back to a savepoint", NULL, error);
        s->failed = r < 0;
        return r;
}
