#include "sink/postgresql/driver.h"

#include "base/strv.h"
#include "db/postgresql/instance.h"

/* A plan is kept while its table grows, so it must not count on the table being small: hence no sequential scans. The
 * memory lets a set be sorted without a file. */
static const char session_sql[] =
        "SET lock_timeout = '10s'; SET enable_seqscan = off; SET work_mem = '32MB';"
        "SELECT pg_is_in_recovery() OR current_setting('transaction_read_only')::boolean,"
        " quote_ident(current_user), quote_ident(current_database()),"
        " current_setting('session_replication_role') = 'replica', current_setting('server_encoding') = 'UTF8',"
        " set_config('synchronous_commit',"
        "  CASE current_setting('synchronous_commit') WHEN 'off' THEN 'local'"
        "  ELSE current_setting('synchronous_commit') END, false),"
        " current_setting('wal_level') = 'logical'";

enum {
        SESSION_READ_ONLY,
        SESSION_USER,
        SESSION_DATABASE,
        SESSION_REPLICA,
        SESSION_UTF8,
        SESSION_SYNCHRONOUS_COMMIT,
        SESSION_LOGICAL,
};

static Sink *pg_sink_free(Sink *sink) {
        PgSink *s = (PgSink *) sink;

        if (!s)
                return NULL;

        pg_free(s->connection);
        free(s->user);
        free(s->database);
        free(s->origin);
        free(s->pending);
        strv_free(s->owed_keys);
        pg_scan_done(&s->scan);
        pg_parameters_done(&s->parameters);
        buffer_done(&s->sql);
        buffer_done(&s->data);
        return mfree(s);
}

static int set_up_session(PgSink *s, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_(error_done) Error refusal = {};
        int r;

        r = pg_query(s->connection, session_sql, "set up the session", &result, error);
        if (r < 0)
                return r;

        if (pg_get_bool(result, 0, SESSION_READ_ONLY)) {
                r = error_set(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE, "Destination %s is read-only.",
                              s->base.spec.destination->name);
                error_hint(error, "Point its url at the primary, or turn default_transaction_read_only off.");
                return r;
        }

        s->user = xstrdup(PQgetvalue(result, 0, SESSION_USER));
        s->database = xstrdup(PQgetvalue(result, 0, SESSION_DATABASE));
        s->base.hash_kind = pg_hash_kind(s->connection);
        s->utf8 = pg_get_bool(result, 0, SESSION_UTF8);
        s->replica = pg_get_bool(result, 0, SESSION_REPLICA);

        r = pg_get_bool(result, 0, SESSION_LOGICAL) ? pg_origin_set_up(s, error) : 0;
        if (r < 0 || s->replica)
                return r;

        /* Without this right, only the tables that need it are refused. */
        r = pg_query(s->connection, "SET session_replication_role = replica", "set up the session", NULL, &refusal);
        if (r < 0 && r != -EACCES) {
                error_move(error, &refusal);
                return r;
        }
        s->replica = r >= 0;
        return 0;
}

static int pg_sink_open(const SinkSpec *spec, Sink **ret, Error *error) {
        PgSink *s = xnew0(PgSink, 1);
        _cleanup_(sink_freep) Sink *sink = &s->base;
        int r;

        s->base = (Sink){.ops = &postgresql_sink, .spec = *spec};

        r = pg_connect_within(&spec->destination->endpoint, PG_DESTINATION, spec->patience_usec, &s->connection, error);
        if (r < 0)
                return r;

        r = set_up_session(s, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(sink);
        return 0;
}

static int pg_sink_flush(Sink *sink, Error *error) {
        return pg_sink_settle((PgSink *) sink, error);
}

static int pg_sink_instance(Sink *sink, ShortText *ret, Error *error) {
        int r = pg_sink_flush(sink, error);

        return r < 0 ? r : pg_instance(((PgSink *) sink)->connection, ret, error);
}

static int write_with_origin(Sink *sink, SinkTable *table, const Change *change, Error *error) {
        int r = pg_origin_send((PgSink *) sink, error);

        return r < 0 ? r : pg_sink_write_amounts(sink, table, change, error);
}

static int write_set_with_origin(Sink *sink, SinkTable *table, const RowSet *rows, Error *error) {
        int r = pg_origin_send((PgSink *) sink, error);

        return r < 0 ? r : pg_sink_write_set_amounts(sink, table, rows, error);
}

static int clear_with_origin(Sink *sink, const SinkTableSpec *spec, Error *error) {
        int r = pg_origin_send((PgSink *) sink, error);

        return r < 0 ? r : pg_sink_clear(sink, spec, error);
}

/* Adding a column is the only alteration that may update rows. */
static int alter_with_origin(Sink *sink, const Alteration *alteration, Error *error) {
        int r = alteration->kind == ALTER_ADD_COLUMN ? pg_origin_send((PgSink *) sink, error) : 0;

        return r < 0 ? r : pg_sink_alter(sink, alteration, error);
}

const SinkOps postgresql_sink = {
        .scheme = "postgresql",
        .check_url = pg_check_url,
        .open = pg_sink_open,
        .free = pg_sink_free,
        .check = pg_sink_check,
        .instance = pg_sink_instance,
        .set_origin = pg_sink_set_origin,
        .progress = pg_sink_progress,
        .claim = pg_sink_claim,
        .inspect = pg_sink_inspect,
        .prepare = pg_sink_prepare,
        .free_table = pg_sink_free_table,
        .write = write_with_origin,
        .flush = pg_sink_flush,
        .commit = pg_sink_commit,
        .rollback = pg_sink_rollback,
        .mark = pg_sink_mark,
        .undo = pg_sink_undo,
        .find_sequence = pg_sink_find_sequence,
        .set_sequence = pg_sink_set_sequence,
        .validate = pg_sink_validate,
        .alter = alter_with_origin,
        .clear = clear_with_origin,
        .write_set = write_set_with_origin,
        .freeze = pg_sink_freeze,
        .scan = pg_sink_scan,
        .scan_next = pg_sink_scan_next,
        .sum_begin = pg_sink_sum_begin,
        .sum_end = pg_sink_sum_end,
};
