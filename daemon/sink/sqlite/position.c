#include "sink/sqlite/driver.h"

/* Runs a statement that gives SQL_POSITION_FIELDS. */
static int fetch_position(SqliteSink *s, const char *sql, SqlClaim *claim, Progress *ret, Error *error) {
        const char *doing = claim ? "claim the position" : "read the position";
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        SqlPositionParameters parameters;
        int r;

        sql_position_parameters(&s->base, claim, NULL, &parameters);
        r = sqlite_query(s, sql, parameters.values, doing, &statement, error);
        if (r >= 0)
                r = sqlite_step(s, statement, doing, error);
        if (r < 0)
                return r;

        if (r == 0) {
                *ret = (Progress){};
                return 0;
        }
        return sql_position_parse(&s->base, sqlite_text(statement, 0), sqlite_text(statement, 1),
                                  sqlite_text(statement, 2), claim, ret, error);
}

static int read_position(SqliteSink *s, Progress *ret, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        int r = 0;

        if (s->db) {
                /* This is the only call that an idle sender makes, so shrink the WAL file here. */
                sqlite_shrink_wal(s);
                r = sqlite_prepare(s, "SELECT 1 FROM pragma_table_info('" SQLITE_POSITION_TABLE "')",
                                   "read the position", &statement, error);
        }
        if (statement)
                r = sqlite_step(s, statement, "read the position", error);
        if (r < 0)
                return r;
        if (r > 0)
                return fetch_position(s, SQL_POSITION_READ(SQLITE_POSITION_TABLE), NULL, ret, error);

        *ret = (Progress){};
        return 0;
}

static int claim_position(SqliteSink *s, Progress *ret, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        int r;

        /* The new fence is committed in a transaction of its own. */
        sqlite_sink_rollback(&s->base);

        r = sql_claim_draw(&s->claim, error);
        if (r >= 0)
                r = sqlite_begin(s, error);
        if (r >= 0)
                r = sqlite_run(s, SQL_POSITION_CREATE(SQLITE_POSITION_TABLE), "create hde's position table", error);
        if (r >= 0)
                r = fetch_position(s, SQL_POSITION_CLAIM(SQLITE_POSITION_TABLE), &s->claim, &progress, error);
        if (r >= 0)
                r = sqlite_commit(s, error);
        if (r < 0) {
                sqlite_sink_rollback(&s->base);
                return r;
        }

        *ret = TAKE_STRUCT(progress);
        return 0;
}

int sqlite_sink_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r = mode == PROGRESS_SNAPSHOT ? sqlite_scan_take_snapshot(s, error) : 0;

        if (r < 0)
                return r;
        return progress_mode_claims(mode) ? claim_position(s, ret, error) : read_position(s, ret, error);
}

static int store_position(SqliteSink *s, const Progress *progress, Error *error) {
        const char *doing = "store the position";
        SqlPositionParameters parameters;
        int r;

        if (!s->advance) {
                r = sqlite_prepare(s, SQL_POSITION_ADVANCE(SQLITE_POSITION_TABLE), doing, &s->advance, error);
                if (r < 0)
                        return r;
        }

        sql_position_parameters(&s->base, &s->claim, progress, &parameters);
        r = sqlite_bind_texts(s, s->advance, parameters.values, SQL_POSITION_ADVANCE_PARAMETERS, doing, error);
        if (r >= 0)
                r = sqlite_step(s, s->advance, doing, error);
        (void) sqlite3_reset(s->advance);
        if (r < 0)
                return r;
        return sqlite3_changes(s->db) == 1 ? 0 : sql_refuse_fenced(&s->base, error);
}

int sqlite_sink_commit(Sink *sink, const Progress *progress, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r;

        r = sqlite_begin(s, error);
        if (r >= 0)
                r = store_position(s, progress, error);
        if (r >= 0)
                r = sqlite_commit(s, error);
        if (r < 0) {
                s->failed = true;
                return r;
        }

        s->claim.position = progress->position;
        return 0;
}
