/* The position table, hde.position; see sink/sql/position.h.
 *
 * Row locks on the main row make a claim wait for the commits in flight. The claiming connection's commit updates the
 * row. A joined connection's commit locks it FOR KEY SHARE, which does not conflict with that update or with other such
 * locks. A new claim locks it FOR UPDATE, which conflicts with both. */

#include "sink/postgresql/ddl/dependents.h"

#define POSITION_SCHEMA "hde"
#define POSITION_TABLE "hde.\"position\""
#define POSITION_WHAT "hde's position table"

/* Returns whether the table exists, and refuses one that the user cannot work with. */
static int find_table(PgSink *s, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = pg_sink_settle(s, error);
        if (r < 0)
                return r;

        r = pg_query(s->connection,
                     "SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')"
                     " AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE'),"
                     " has_table_privilege(c.oid, 'DELETE')"
                     " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                     " WHERE n.nspname = '" POSITION_SCHEMA "' AND c.relname = 'position'",
                     "look for " POSITION_WHAT, &result, error);
        if (r < 0)
                return r;
        if (PQntuples(result) == 0)
                return 0;
        s->may_delete_checkpoints = pg_get_bool(result, 0, 1);
        if (pg_get_bool(result, 0, 0))
                return 1;

        r = error_set(error, -EACCES, MSG_DESTINATION_PRIVILEGE,
                      "User %s may not keep its position in table hde.position at destination %s.", s->user,
                      s->base.spec.destination->name);
        error_hint(error,
                   "Run there: GRANT USAGE ON SCHEMA hde TO %s; GRANT SELECT, INSERT, UPDATE ON hde.position TO %s;",
                   s->user, s->user);
        return r;
}

int pg_sink_check(Sink *sink, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r;

        r = find_table(s, error);
        if (r == 0)
                r = pg_schema_check(s, POSITION_SCHEMA, POSITION_WHAT, error);
        return MIN(r, 0);
}

static int query_position(PgSink *s, const char *sql, const SqlClaim *claim, PGresult **ret, Error *error) {
        SqlPositionParameters parameters;

        sql_position_parameters(&s->base, claim, NULL, &parameters);
        return pg_query_with(s->connection, sql, parameters.values, claim ? "claim the position" : "read the position",
                             ret, error);
}

static int fetch_progress(PgSink *s, ProgressMode mode, Progress *ret, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        _cleanup_(PQclearp) PGresult *result = NULL;
        int r;

        r = query_position(s,
                           mode == PROGRESS_READ_POSITION ? SQL_POSITION_READ_MAIN(POSITION_TABLE)
                                                          : SQL_POSITION_READ_ALL(POSITION_TABLE),
                           NULL, &result, error);
        for (int i = 0; r >= 0 && i < PQntuples(result); i++) {
                const char *row[SQL_POSITION_FIELDS];

                for (int k = 0; k < SQL_POSITION_FIELDS; k++)
                        row[k] = pg_get_text(result, i, k);
                r = sql_position_parse_row(&s->base, row, &progress, error);
        }
        if (r < 0)
                return r;

        stored_checkpoints_sort(&progress.tables);
        *ret = TAKE_STRUCT(progress);
        return 0;
}

static int read_position(PgSink *s, ProgressMode mode, Progress *ret, Error *error) {
        int r = find_table(s, error);

        if (r != 0)
                return r < 0 ? r : fetch_progress(s, mode, ret, error);
        *ret = (Progress){};
        return 0;
}

static int end_transaction(PgSink *s, Error *error) {
        int r;

        r = pg_sink_send_commit(s, error);
        if (r >= 0)
                r = pg_sink_settle(s, error);
        if (r >= 0)
                s->in_transaction = false;
        return r;
}

static int create_table(PgSink *s, Error *error) {
        int r;

        r = pg_schema_create(s, POSITION_SCHEMA, POSITION_WHAT, error);
        if (r >= 0)
                r = pg_create(s, SQL_POSITION_CREATE(POSITION_TABLE), POSITION_WHAT, error);
        if (r >= 0)
                r = end_transaction(s, error);
        if (r < 0) {
                pg_sink_rollback(&s->base);
                return r;
        }

        /* Another user may have created the table first, so check the privileges again. */
        return find_table(s, error);
}

static int claim_position(PgSink *s, Progress *ret, Error *error) {
        static const char claim_sql[] =
                "WITH locked AS (SELECT FROM " POSITION_TABLE SQL_POSITION_ROW
                " FOR UPDATE) " SQL_POSITION_CLAIM(POSITION_TABLE, "FROM (SELECT count(*) FROM locked) AS waited");
        int r;

        /* The new fence is committed in a transaction of its own. */
        pg_sink_rollback(&s->base);

        r = find_table(s, error);
        if (r == 0)
                r = create_table(s, error);
        if (r < 0)
                return r;

        r = sql_claim_new(&s->base, &s->claim, error);
        if (r >= 0)
                r = query_position(s, claim_sql, &s->claim, NULL, error);
        /* Only a statement that begins after the claim sees the commits that the claim has waited for. */
        if (r >= 0)
                r = fetch_progress(s, PROGRESS_READ, ret, error);
        if (r >= 0)
                s->claim.position = ret->position;
        return r;
}

int pg_sink_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r = mode == PROGRESS_SNAPSHOT ? pg_scan_take_snapshot(s, error) : 0;

        if (r < 0)
                return r;
        return progress_mode_claims(mode) ? claim_position(s, ret, error) : read_position(s, mode, ret, error);
}

int pg_sink_join(Sink *sink, sd_id128_t claim_id, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        PgSink *s = (PgSink *) sink;
        int r;

        s->claim = sql_claim_joined(claim_id);
        r = find_table(s, error);
        if (r > 0)
                r = query_position(s, SQL_POSITION_FIND_CLAIM(POSITION_TABLE), &s->claim, &result, error);
        if (r < 0)
                return r;
        return result && PQntuples(result) > 0 ? 0 : sql_refuse_fenced(sink, error);
}

static int send_statement(PgSink *s, const char *sql, const SqlPositionParameters *parameters, uint64_t *number,
                          PgExpect expect, Error *error) {
        pg_parameters_reset(&s->parameters, parameters->n_values);
        for (size_t i = 0; i < parameters->n_values; i++)
                pg_parameters_add(&s->parameters, PG_TYPE_INFERRED, parameters->values[i], 0);
        buffer_puts(pg_sink_sql(s), sql);
        return pg_sink_send(s, number, (PgPending){.expect = expect}, error);
}

/* If QUERY gives no row, the division fails, and the server skips the rest of the pipeline with its COMMIT. */
#define UNLESS_FENCED(query) "WITH found AS (" query ") SELECT 1 / count(*) AS hde_not_fenced FROM found"

static int send_position(PgSink *s, const Progress *progress, Error *error) {
        SqlPositionParameters parameters;

        sql_position_parameters(&s->base, &s->claim, progress, &parameters);
        return send_statement(s, UNLESS_FENCED(SQL_POSITION_ADVANCE(POSITION_TABLE) " RETURNING 1"), &parameters,
                              &s->advance_statement, EXPECT_POSITION, error);
}

/* FOR KEY SHARE may return a version of the row whose other columns have been updated since. So the fence is checked by
 * a second statement, which begins once the lock keeps new claims out. */
static int send_fence_check(PgSink *s, Error *error) {
        SqlPositionParameters parameters;
        int r;

        sql_position_parameters(&s->base, NULL, NULL, &parameters);
        r = send_statement(s, "SELECT FROM " POSITION_TABLE SQL_POSITION_ROW " FOR KEY SHARE", &parameters, NULL,
                           EXPECT_SUCCESS, error);
        if (r < 0)
                return r;

        sql_position_parameters(&s->base, &s->claim, NULL, &parameters);
        return send_statement(s, UNLESS_FENCED(SQL_POSITION_FIND_CLAIM(POSITION_TABLE)), &parameters, NULL,
                              EXPECT_POSITION, error);
}

static int send_checkpoint(PgSink *s, const StoredCheckpoint *checkpoint, Error *error) {
        bool deletes = !checkpoint->text && s->may_delete_checkpoints;
        SqlPositionParameters parameters;

        sql_checkpoint_parameters(&s->base, checkpoint, deletes, &parameters);
        return send_statement(s, deletes ? SQL_CHECKPOINT_DELETE(POSITION_TABLE) : SQL_CHECKPOINT_STORE(POSITION_TABLE),
                              &parameters, deletes ? NULL : &s->checkpoint_statement, EXPECT_SUCCESS, error);
}

int pg_sink_commit(Sink *sink, const Progress *progress, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r;

        /* Only this side knows how many rows each statement had to change, so check the results before COMMIT. */
        r = pg_sink_add_keys(s, error);
        if (r >= 0)
                r = pg_sink_settle(s, error);
        if (r >= 0)
                r = pg_dependents_finish(s, error);
        if (r >= 0)
                r = s->claim.joined ? send_fence_check(s, error) : send_position(s, progress, error);
        FOREACH_ARRAY(checkpoint, progress->tables.entries, progress->tables.n_entries)
                if (r >= 0)
                        r = send_checkpoint(s, checkpoint, error);
        if (r >= 0)
                r = end_transaction(s, error);
        if (r < 0)
                return r;

        s->claim.position = progress->position;
        return 0;
}
