#include "sink/postgresql/driver.h"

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
                     " AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE')"
                     " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
                     " WHERE n.nspname = '" POSITION_SCHEMA "' AND c.relname = 'position'",
                     "look for " POSITION_WHAT, &result, error);
        if (r < 0)
                return r;
        if (PQntuples(result) == 0)
                return 0;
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

/* Runs a statement that gives SQL_POSITION_FIELDS. */
static int fetch(PgSink *s, const char *sql, SqlClaim *claim, Progress *ret, Error *error) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        SqlPositionParameters parameters;
        int r;

        sql_position_parameters(&s->base, claim, NULL, &parameters);
        r = pg_query_with(s->connection, sql, parameters.values, claim ? "claim the position" : "read the position",
                          &result, error);
        if (r < 0)
                return r;

        if (PQntuples(result) == 0) {
                *ret = (Progress){};
                return 0;
        }
        return sql_position_parse(&s->base, pg_get_text(result, 0, 0), pg_get_text(result, 0, 1),
                                  pg_get_text(result, 0, 2), claim, ret, error);
}

static int read_position(PgSink *s, Progress *ret, Error *error) {
        int r;

        r = find_table(s, error);
        if (r < 0)
                return r;
        if (r > 0)
                return fetch(s, SQL_POSITION_READ(POSITION_TABLE), NULL, ret, error);

        *ret = (Progress){};
        return 0;
}

static int end_transaction(PgSink *s, Error *error) {
        int r;

        r = pg_sink_send_command(s, "COMMIT", NULL, error);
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

        /* Another user may have been quicker. */
        return find_table(s, error);
}

static int claim_position(PgSink *s, Progress *ret, Error *error) {
        int r;

        /* The fence must be durable by itself. */
        pg_sink_rollback(&s->base);

        r = find_table(s, error);
        if (r == 0)
                r = create_table(s, error);
        if (r < 0)
                return r;

        r = sql_claim_draw(&s->claim, error);
        if (r < 0)
                return r;

        /* A predecessor that is about to commit holds the row's lock, so this sees how that ended. */
        return fetch(s, SQL_POSITION_CLAIM(POSITION_TABLE), &s->claim, ret, error);
}

int pg_sink_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        PgSink *s = (PgSink *) sink;
        int r = mode == PROGRESS_SNAPSHOT ? pg_scan_take_snapshot(s, error) : 0;

        if (r < 0)
                return r;
        return progress_mode_claims(mode) ? claim_position(s, ret, error) : read_position(s, ret, error);
}

int pg_sink_commit(Sink *sink, const Progress *progress, Error *error) {
        PgSink *s = (PgSink *) sink;
        SqlPositionParameters parameters;
        int r;

        /* The server does not know how many rows each statement had to hit, so COMMIT cannot follow them blindly. */
        r = pg_sink_add_keys(s, error);
        if (r >= 0)
                r = pg_sink_settle(s, error);
        if (r < 0)
                return r;

        sql_position_parameters(sink, &s->claim, progress, &parameters);
        pg_parameters_reset(&s->parameters, SQL_POSITION_ADVANCE_PARAMETERS);
        for (size_t i = 0; i < SQL_POSITION_ADVANCE_PARAMETERS; i++)
                pg_parameters_add(&s->parameters, PG_TYPE_INFERRED, parameters.values[i], 0);

        /* If the swap misses, the division fails and the server skips the COMMIT behind it. */
        buffer_puts(pg_sink_sql(s), "WITH swapped AS (" SQL_POSITION_ADVANCE(POSITION_TABLE) " RETURNING 1)");
        buffer_puts(&s->sql, " SELECT 1 / count(*) AS hde_not_fenced FROM swapped");
        r = pg_sink_send(s, &s->advance_statement, (PgPending){.expect = EXPECT_POSITION}, error);
        if (r >= 0)
                r = end_transaction(s, error);
        if (r < 0)
                return r;

        s->claim.position = progress->position;
        return 0;
}
