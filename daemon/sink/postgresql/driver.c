#include "sink/postgresql/driver.h"

#include "base/strv.h"
#include "db/postgresql/instance.h"

/* A prepared statement keeps its plan while its table grows, so a sequential scan that suited the small table would
 * become slow. They are therefore turned off. work_mem is large enough to sort a set of rows in memory. */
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

static void pg_sink_check_config(const DestinationConfig *destination, ErrorList *problems) {
        _cleanup_(error_done) Error error = {};

        if (pg_check_url(&destination->endpoint, &error) < 0)
                error_move(error_list_add(problems), &error);
}

static Sink *pg_sink_free(Sink *sink) {
        PgSink *s = (PgSink *) sink;

        if (!s)
                return NULL;

        pg_free(s->connection);
        free(s->user);
        free(s->database);
        free(s->origin);
        free(s->pending);
        strv_free(s->deferred_keys);
        strv_free(s->before_commit);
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
        if (r >= 0)
                r = pg_user_path_load(s->connection, error);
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

        /* The user may lack the right to set this. Then only the tables that need it are refused. */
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

static int write_with_origin(Sink *sink, SinkTable *table, SinkRows rows, Error *error) {
        int r = pg_origin_send((PgSink *) sink, error);

        if (r < 0)
                return r;
        if (rows.raw)
                return pg_copy_send_raw((PgSink *) sink, (PgTable *) table, rows.raw, error);
        return rows.set ? pg_sink_write_set_amounts(sink, table, rows.set, error)
                        : pg_sink_write_amounts(sink, table, rows.change, error);
}

static int clear_with_origin(Sink *sink, const SinkTableSpec *spec, bool keep_readers, Error *error) {
        int r = pg_origin_send((PgSink *) sink, error);

        return r < 0 ? r : pg_sink_clear(sink, spec, keep_readers, error);
}

/* Only these alterations may write rows. */
static int alter_with_origin(Sink *sink, const Alteration *alteration, Error *error) {
        int r = alteration->kind == ALTER_ADD_COLUMN || alteration->kind == ALTER_PARTITIONS
                        ? pg_origin_send((PgSink *) sink, error)
                        : 0;

        return r < 0 ? r : pg_sink_alter(sink, alteration, error);
}

static const DdlOps pg_ddl_ops = {
        .alter = alter_with_origin,
        .clear = clear_with_origin,
        .validate = pg_sink_validate,
};

static const ScanOps pg_scan_ops = {
        .has_rows = pg_sink_has_rows,
        .begin = pg_sink_scan,
        .next = pg_sink_scan_next,
        .sum_begin = pg_sink_sum_begin,
        .sum_end = pg_sink_sum_end,
};

static const SavepointOps pg_savepoint_ops = {
        .set = pg_savepoint_set,
        .rollback_to = pg_savepoint_rollback_to,
};

static const SequenceOps pg_sequence_ops = {
        .find = pg_sink_find_sequence,
        .set = pg_sink_set_sequence,
};

static const OriginOps pg_origin_ops = {
        .instance = pg_sink_instance,
        .set = pg_sink_set_origin,
};

static const MirrorOps pg_mirror_ops = {
        .list = pg_mirror_list,
        .apply = pg_mirror_apply,
        .own = pg_mirror_own,
        .remedy = pg_mirror_remedy,
};

const SinkOps postgresql_sink = {
        .scheme = "postgresql",
        .features = SINK_TABLES | SINK_CASTS | SINK_SAVEPOINTS | SINK_SEQUENCES | SINK_ORIGIN | SINK_SETS |
                    SINK_PARALLEL | SINK_INHERITANCE | SINK_USER_TYPES | SINK_ALL_OBJECTS,
        .check_config = pg_sink_check_config,
        .open = pg_sink_open,
        .free = pg_sink_free,
        .check = pg_sink_check,
        .progress = pg_sink_progress,
        .join = pg_sink_join,
        .inspect = pg_sink_inspect,
        .open_table = pg_sink_open_table,
        .close_table = pg_sink_close_table,
        .write = write_with_origin,
        .flush = pg_sink_flush,
        .commit = pg_sink_commit,
        .rollback = pg_sink_rollback,
        .ddl = &pg_ddl_ops,
        .scan = &pg_scan_ops,
        .mirror = &pg_mirror_ops,
        .savepoints = &pg_savepoint_ops,
        .sequences = &pg_sequence_ops,
        .origin = &pg_origin_ops,
};
