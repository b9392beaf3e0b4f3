#include "sink/sqlite/driver.h"

/* Prepares SQL, and binds PARAMETERS, which must outlive the statement. */
static int prepare_with(SqliteSink *s, const char *sql, const SqlPositionParameters *parameters, const char *doing,
                        sqlite3_stmt **statement, Error *error) {
        int r = sqlite_prepare(s, sql, doing, statement, error);

        return r < 0 ? r : sqlite_bind_texts(s, *statement, parameters->values, parameters->n_values, doing, error);
}

/* Returns whether the statement has given a row. */
static int run_with(SqliteSink *s, const char *sql, const SqlPositionParameters *parameters, const char *doing,
                    Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        int r = prepare_with(s, sql, parameters, doing, &statement, error);

        return r < 0 ? r : sqlite_step(s, statement, doing, error);
}

static int fetch_progress(SqliteSink *s, ProgressMode mode, Progress *ret, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        _cleanup_(progress_done) Progress progress = {};
        const char *doing = "read the position";
        SqlPositionParameters parameters;
        int r;

        sql_position_parameters(&s->base, NULL, NULL, &parameters);
        r = prepare_with(s,
                         mode == PROGRESS_READ_POSITION ? SQL_POSITION_READ_MAIN(SQLITE_POSITION_TABLE)
                                                        : SQL_POSITION_READ_ALL(SQLITE_POSITION_TABLE),
                         &parameters, doing, &statement, error);
        while (r >= 0 && (r = sqlite_step(s, statement, doing, error)) > 0) {
                const char *row[SQL_POSITION_FIELDS];

                for (int k = 0; k < SQL_POSITION_FIELDS; k++)
                        row[k] = sqlite_text(statement, k);
                r = sql_position_parse_row(&s->base, row, &progress, error);
        }
        if (r < 0)
                return r;

        stored_checkpoints_sort(&progress.tables);
        *ret = TAKE_STRUCT(progress);
        return 0;
}

static int read_position(SqliteSink *s, ProgressMode mode, Progress *ret, Error *error) {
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
                return fetch_progress(s, mode, ret, error);

        *ret = (Progress){};
        return 0;
}

static int store_fence(SqliteSink *s, Error *error) {
        SqlPositionParameters parameters;

        /* Without a WHERE, SQLite would take the ON CONFLICT for a part of the SELECT. */
        sql_position_parameters(&s->base, &s->claim, NULL, &parameters);
        return run_with(s, SQL_POSITION_CLAIM(SQLITE_POSITION_TABLE, "WHERE true"), &parameters, "claim the position",
                        error);
}

/* SQLite has one writer at a time, so beginning a transaction waits for any commit in flight. */
static int claim_position(SqliteSink *s, Progress *ret, Error *error) {
        _cleanup_(progress_done) Progress progress = {};
        int r;

        /* The new fence is committed in a transaction of its own. */
        sqlite_sink_rollback(&s->base);

        r = sql_claim_new(&s->base, &s->claim, error);
        if (r >= 0)
                r = sqlite_begin(s, error);
        if (r >= 0)
                r = sqlite_run(s, SQL_POSITION_CREATE(SQLITE_POSITION_TABLE), "create hde's position table", error);
        if (r >= 0)
                r = store_fence(s, error);
        if (r >= 0)
                r = fetch_progress(s, PROGRESS_READ, &progress, error);
        if (r >= 0)
                r = sqlite_commit(s, error);
        if (r < 0) {
                sqlite_sink_rollback(&s->base);
                return r;
        }

        s->claim.position = progress.position;
        *ret = TAKE_STRUCT(progress);
        return 0;
}

int sqlite_sink_progress(Sink *sink, ProgressMode mode, Progress *ret, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        int r = mode == PROGRESS_SNAPSHOT ? sqlite_scan_take_snapshot(s, error) : 0;

        if (r < 0)
                return r;
        return progress_mode_claims(mode) ? claim_position(s, ret, error) : read_position(s, mode, ret, error);
}

static int check_fence(SqliteSink *s, Error *error) {
        SqlPositionParameters parameters;
        int r;

        sql_position_parameters(&s->base, &s->claim, NULL, &parameters);
        r = run_with(s, SQL_POSITION_FIND_CLAIM(SQLITE_POSITION_TABLE), &parameters, "read the position", error);
        return r == 0 ? sql_refuse_fenced(&s->base, error) : MIN(r, 0);
}

int sqlite_sink_join(Sink *sink, sd_id128_t claim_id, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;

        s->claim = sql_claim_joined(claim_id);
        return check_fence(s, error);
}

static int store_checkpoint(SqliteSink *s, const StoredCheckpoint *checkpoint, Error *error) {
        bool deletes = !checkpoint->text;
        SqlPositionParameters parameters;

        sql_checkpoint_parameters(&s->base, checkpoint, deletes, &parameters);
        return run_with(
                s, deletes ? SQL_CHECKPOINT_DELETE(SQLITE_POSITION_TABLE) : SQL_CHECKPOINT_STORE(SQLITE_POSITION_TABLE),
                &parameters, "store the position", error);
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
        r = sqlite_bind_texts(s, s->advance, parameters.values, parameters.n_values, doing, error);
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
                r = s->claim.joined ? check_fence(s, error) : store_position(s, progress, error);
        FOREACH_ARRAY(checkpoint, progress->tables.entries, progress->tables.n_entries)
                if (r >= 0)
                        r = store_checkpoint(s, checkpoint, error);
        if (r >= 0)
                r = sqlite_commit(s, error);
        if (r < 0) {
                s->failed = true;
                return r;
        }

        s->claim.position = progress->position;
        return 0;
}
