/* Takes a snapshot at a known position, and reads the rows of tables in it. */

#include <stdio.h>

#include "base/strv.h"
#include "base/wait.h"
#include "db/postgresql/charset.h"
#include "db/postgresql/extension.h"
#include "db/postgresql/liveness.h"
#include "db/postgresql/money.h"
#include "db/postgresql/search_path.h"
#include "source/postgresql/driver.h"

struct PgSnapshot {
        PgConnection *connection;
        PgCharset *charset;
        PgScan scan;
        char *extension_clause; /* of the table that is being read; see db/postgresql/extension.h */
        const Table *table;     /* the table that is being read */
        PgMoney *money;
        bool gave_way;
        ShortText name; /* empty until the snapshot is shared */
};

/* The snapshot for which give_way() is this thread's chore. */
static _Thread_local const PgSnapshot *watched;

static void stop_watching(const PgSnapshot *snapshot) {
        if (watched != snapshot)
                return;
        wait_set_chore(NULL, NULL);
        watched = NULL;
}

PgSnapshot *pg_snapshot_free(PgSnapshot *snapshot) {
        if (!snapshot)
                return NULL;
        stop_watching(snapshot);
        pg_free(snapshot->connection);
        pg_charset_free(snapshot->charset);
        pg_scan_done(&snapshot->scan);
        free(snapshot->extension_clause);
        pg_money_free(snapshot->money);
        return mfree(snapshot);
}
DEFINE_CLEANUP(PgSnapshot *, pg_snapshot_free)

PgConnection *pg_snapshot_connection(PgSnapshot *snapshot) {
        return snapshot->connection;
}

/* After a restart, the server may give the same identifier to another snapshot. This tells the two apart. */
#define SNAPSHOT_DIGEST "to_hex(hashtextextended(concat(pg_current_snapshot(), pg_postmaster_start_time()), 0))"

static int import_snapshot(PgConnection *c, const char *identifier, PGresult **ret_digest, Error *error) {
        _cleanup_(buffer_done) Buffer sql = {};

        if (PQtransactionStatus(c->conn) != PQTRANS_IDLE)
                buffer_puts(&sql, "ROLLBACK; ");
        buffer_puts(&sql, "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT ");
        pg_put_literal(&sql, identifier);
        buffer_puts(&sql, "; SET lock_timeout = '10s'; SAVEPOINT scan; SELECT " SNAPSHOT_DIGEST);
        return pg_query(c, buffer_string(&sql), "take a snapshot", ret_digest, error);
}

/* A temporary slot gives the snapshot's exact position. The slot is dropped as soon as another connection has imported
 * the snapshot, so that a long copy retains no WAL. */
int pg_snapshot(Source *s, const ResumeToken *token, Position after, Position *ret, Error *error) {
        _cleanup_(pg_snapshot_freep) PgSnapshot *snapshot = xnew0(PgSnapshot, 1);
        _cleanup_(pg_freep) PgConnection *replication = NULL;
        _cleanup_(PQclearp) PGresult *slot = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        const char *doing = "take a snapshot";
        PgSource *p = pg_source(s);
        int r;

        p->snapshot = pg_snapshot_free(p->snapshot);
        snapshot->charset = pg_charset_new(p->control);

        r = pg_connect(&s->server->endpoint, PG_SOURCE, &snapshot->connection, error);
        if (r >= 0)
                r = pg_connect(&s->server->endpoint, PG_SOURCE_REPLICATION, &replication, error);
        if (r >= 0)
                r = pg_verify_identity(p, replication, token, after, error);
        if (r < 0)
                return r;

        buffer_printf(&sql, "CREATE_REPLICATION_SLOT hde_copy_%s TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT",
                      replication->pid);
        r = pg_query(replication, buffer_string(&sql), doing, &slot, error);
        if (r < 0)
                return r;

        r = import_snapshot(snapshot->connection, PQgetvalue(slot, 0, 2), NULL, error);
        if (r < 0)
                return r;

        p->snapshot = TAKE_PTR(snapshot);
        *ret = pg_parse_position(PQgetvalue(slot, 0, 1));
        return 0;
}

/* The name is the server's identifier, a space and the digest. No savepoint may be open during an export. */
int pg_snapshot_share(Source *s, ShortText *ret, Error *error) {
        PgSnapshot *snapshot = pg_source(s)->snapshot;
        _cleanup_(PQclearp) PGresult *name = NULL;
        const char *doing = "share a snapshot";
        int r;

        if (isempty(snapshot->name.s)) {
                r = pg_query(snapshot->connection,
                             "ROLLBACK TO scan; RELEASE scan; SELECT pg_export_snapshot() || ' ' || " SNAPSHOT_DIGEST,
                             doing, &name, error);
                if (r >= 0)
                        r = pg_query(snapshot->connection, "SAVEPOINT scan", doing, NULL, error);
                if (r < 0)
                        return pg_unless_gave_way(snapshot, r);
                (void) snprintf(snapshot->name.s, sizeof snapshot->name.s, "%s", PQgetvalue(name, 0, 0));
        }

        *ret = snapshot->name;
        return 0;
}

/* The SQLSTATE depends on the server's release, and on how far the exporting transaction has got with ending. */
static bool snapshot_was_gone(const PgConnection *c) {
        return pg_failed_with(c, "22023") || pg_failed_with(c, "42704") || pg_failed_with(c, "55000");
}

int pg_snapshot_expire(Source *s, uint64_t idle_usec, Error *error) {
        _cleanup_free_ char *sql =
                xasprintf("SET idle_in_transaction_session_timeout = %" PRIu64, idle_usec / USEC_PER_MSEC);

        return pg_query(pg_source(s)->snapshot->connection, sql, "share a snapshot", NULL, error);
}

/* Jobs only make a copy faster, so they leave the last quarter of the server's connections to the application. */
static int connect_if_spare(PgSource *p, const ServerConfig *server, PgConnection **ret, Error *error) {
        _cleanup_(PQclearp) PGresult *spare = NULL;
        int r;

        r = pg_query(p->control,
                     "SELECT sum(numbackends) < current_setting('max_connections')::int * 3 / 4 FROM pg_stat_database",
                     "count the connections", &spare, error);
        if (r < 0)
                return r;
        if (!pg_get_bool(spare, 0, 0))
                return error_set(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE, "Source %s has no connection to spare.",
                                 server->name);
        return pg_connect(&server->endpoint, PG_SOURCE, ret, error);
}

int pg_snapshot_join(Source *s, const char *name, Error *error) {
        _cleanup_(pg_snapshot_freep) PgSnapshot *snapshot = xnew0(PgSnapshot, 1);
        _cleanup_free_ char *identifier = xstrndup(name, strcspn(name, " "));
        _cleanup_(error_done) Error failure = {};
        _cleanup_(PQclearp) PGresult *digest = NULL;
        PgSource *p = pg_source(s);
        int r;

        if (p->snapshot && !p->snapshot->gave_way &&
            PQtransactionStatus(p->snapshot->connection->conn) == PQTRANS_INTRANS)
                snapshot->connection = TAKE_PTR(p->snapshot->connection);
        p->snapshot = pg_snapshot_free(p->snapshot);
        snapshot->charset = pg_charset_new(p->control);

        r = snapshot->connection ? 0 : connect_if_spare(p, s->server, &snapshot->connection, error);
        if (r < 0)
                return r;

        r = import_snapshot(snapshot->connection, identifier, &digest, &failure);
        if (r < 0 && !snapshot_was_gone(snapshot->connection)) {
                error_move(error, &failure);
                return r;
        }
        if (r < 0 || !streq_ptr(startswith(name + strlen(identifier), " "), PQgetvalue(digest, 0, 0)))
                return -EAGAIN;

        p->snapshot = TAKE_PTR(snapshot);
        return 0;
}

/* Reads whether the table is partitioned, everything that must be the same now as in the snapshot, and its extension's
 * condition. */
static int read_fingerprint(PgConnection *c, const Table *table, PGresult **ret, Error *error) {
        _cleanup_free_ char *id = xasprintf("%" PRIu64, table->id);

        /* clang-format off */
        return pg_query_with(
                c,
                "SELECT EXISTS (SELECT FROM pg_class WHERE oid = $1::oid AND relkind = 'p'), row("
                " ARRAY(SELECT row(oid, relnamespace, relname, relfilenode) FROM pg_class"
                "  WHERE oid IN " PG_TREE("$1::oid") " ORDER BY oid),"
                " ARRAY(SELECT row(attnum, attname, atttypid, atttypmod) FROM pg_attribute"
                "  WHERE attrelid = $1::oid ORDER BY attnum)), " PG_EXTENSION_CONDITION("$1::oid"),
                (const char *[]){id, NULL}, "read the catalogue", ret, error);
        /* clang-format on */
}

/* A table that was rewritten or truncated after the snapshot would appear empty. The lock prevents that from now on,
 * and the present catalogue shows whether it has already happened. Returns whether the table is partitioned.
 * The connection has the user path from here until pg_read_end(). */
static int lock_table(PgSource *p, const Table *table, const char *doing, Error *error) {
        _cleanup_(PQclearp) PGresult *then = NULL, *now = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        PgConnection *c = p->snapshot->connection;
        int r, locked;

        r = read_fingerprint(c, table, &then, error);
        if (r < 0)
                return r;

        string_replace(&p->snapshot->extension_clause, xstrdup(pg_get_text(then, 0, 2)));
        buffer_puts(&sql, pg_get_bool(then, 0, 0) ? "LOCK TABLE " : "LOCK TABLE ONLY ");
        pg_put_table(&sql, table->schema, table->name);
        buffer_puts(&sql, " IN ACCESS SHARE MODE; ");
        pg_user_path_put_set(c, &sql);
        locked = pg_query(c, buffer_string(&sql), doing, NULL, error);
        if (locked < 0 && locked != -EIO)
                return locked;

        r = read_fingerprint(p->control, table, &now, error);
        if (r < 0)
                return r;
        if (!streq(PQgetvalue(then, 0, 1), PQgetvalue(now, 0, 1)))
                return -EAGAIN;
        return locked < 0 ? locked : pg_get_bool(then, 0, 0);
}

/* Ends the copy if DDL waits for its lock, because the application's statements would queue behind that DDL. This runs
 * as a background chore of base/wait.h, so it works even while the caller waits for a destination that hangs. If the
 * check itself fails, the copy ends too. */
static void give_way(void *userdata) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        PgSource *p = userdata;
        const PgConnection *c = p->snapshot->connection;

        if (p->snapshot->gave_way || PQtransactionStatus(p->control->conn) == PQTRANS_ACTIVE)
                return;

        if (pg_query_with(p->control,
                          "SELECT FROM pg_locks WHERE CASE WHEN locktype = 'relation' AND NOT granted"
                          " THEN $1::int = ANY (pg_blocking_pids(pid)) END",
                          (const char *[]){c->pid, NULL}, "look for waiting locks", &result, NULL) >= 0 &&
            PQntuples(result) == 0)
                return;

        p->snapshot->gave_way = true;
        pg_abort(p->snapshot->connection, p->control->conn);
}

int pg_read_begin(PgSource *p, const Table *table, Buffer *from, Error *error) {
        _cleanup_free_ char *doing = xasprintf("read %s", table->label), *id = xasprintf("%" PRIu64, table->id);
        PgSnapshot *snapshot = p->snapshot;
        int partitioned, r;

        snapshot->table = table;
        snapshot->money = pg_money_free(snapshot->money);
        r = snapshot->connection->user_path ? 0 : pg_user_path_load(snapshot->connection, error);
        if (r >= 0)
                r = pg_money_of_table(snapshot->connection, id, table, &snapshot->money, error);
        if (r < 0)
                return r;

        partitioned = lock_table(p, table, doing, error);
        /* Nothing would give way for a lock that is kept now. */
        if (partitioned < 0 && partitioned != -ECANCELED)
                (void) pg_query(snapshot->connection, "ROLLBACK TO scan", doing, NULL, NULL);
        if (partitioned < 0)
                return partitioned;

        buffer_puts(from, partitioned ? "FROM " : "FROM ONLY ");
        pg_put_table(from, table->schema, table->name);
        pg_scan_reset(&snapshot->scan, doing, table->n_columns);
        wait_set_chore(give_way, p);
        watched = snapshot;
        return partitioned;
}

int pg_read_end(PgSnapshot *snapshot, Error *error) {
        stop_watching(snapshot);
        return pg_query(snapshot->connection, "ROLLBACK TO scan", snapshot->scan.doing, NULL, error);
}

int pg_unless_gave_way(const PgSnapshot *snapshot, int r) {
        return r == -ENOTCONN && snapshot->gave_way ? -EAGAIN : r;
}

static bool may_print_names(const Table *table) {
        FOREACH_ARRAY(column, table->columns, table->n_columns)
                if (pg_type_may_print_names(column->type))
                        return true;
        return false;
}

/* Like pg_read_begin(), and adds a WHERE clause for RANGE. More conditions may follow. */
static int begin_range(PgSource *p, const Table *table, const KeyRange *range, Buffer *from, Error *error) {
        int i = key_range_is_whole(range) ? -1 : key_range_find_column(range, table);

        if (!key_range_is_whole(range) && (i < 0 || !pg_can_order(p->control, &table->columns[i])))
                return error_set(error, -EOPNOTSUPP, MSG_SOURCE_DATA, "Cannot read %s at %s in ranges of column %s.",
                                 table->label, p->control->peer, range->column);

        int partitioned = pg_read_begin(p, table, from, error);
        const char *clause = partitioned >= 0 ? p->snapshot->extension_clause : NULL;
        _cleanup_free_ char *own_rows = clause ? pg_extension_rows(buffer_string(from), clause) : NULL;

        buffer_printf(from, " WHERE %s", own_rows ? own_rows : "true");
        if (may_print_names(table))
                buffer_puts(from, " AND " PG_PRINT_WITH_EMPTY_PATH);
        if (i >= 0) {
                buffer_puts(from, " AND ");
                pg_put_in_key_range(from, range, table->columns[i].kind);
        }
        return partitioned;
}

static char *row_hash(const PgSnapshot *snapshot, const HashRanges *ranges) {
        const Table *table = snapshot->table;
        _cleanup_free_ PgHashedColumn *columns = NULL;
        size_t n = 0;

        for (size_t i = 0; i < table->n_columns; i++)
                *ARRAY_ADD(columns, n) = (PgHashedColumn){table->columns[i].name, table->columns[i].type,
                                                          pg_money_currency(snapshot->money, i)};
        return pg_row_hash(columns, n, ranges->seed);
}

static int begin_copy(Source *s, const Table *table, const KeyRange *range, const HashRanges *only, bool binary,
                      Error *error) {
        _cleanup_(buffer_done) Buffer sql = {}, columns = {}, from = {};
        PgSnapshot *snapshot = pg_source(s)->snapshot;
        int partitioned;

        partitioned = begin_range(pg_source(s), table, range, &from, error);
        if (partitioned < 0)
                return partitioned;

        pg_put_columns(&columns, table);
        if (only) {
                _cleanup_free_ char *hash = row_hash(snapshot, only);

                buffer_puts(&from, " AND ");
                pg_put_in_ranges(&from, hash, only);
        }

        if (partitioned || only || snapshot->extension_clause || !key_range_is_whole(range) || table->n_columns == 0 ||
            table->columns[table->n_columns - 1].is_derived)
                buffer_printf(&sql, "COPY (SELECT %s %s) TO STDOUT", buffer_string(&columns), buffer_string(&from));
        else {
                buffer_puts(&sql, PG_SET_EMPTY_PATH "; COPY ");
                pg_put_table(&sql, table->schema, table->name);
                buffer_printf(&sql, " (%s) TO STDOUT", buffer_string(&columns));
        }
        if (binary)
                buffer_puts(&sql, " (FORMAT binary)");
        else
                pg_charset_put_copy_option(snapshot->charset, &sql);

        return pg_unless_gave_way(
                snapshot, pg_query(snapshot->connection, buffer_string(&sql), snapshot->scan.doing, NULL, error));
}

int pg_scan(Source *s, const Table *table, const KeyRange *range, const HashRanges *only, Error *error) {
        return begin_copy(s, table, range, only, /* binary= */ false, error);
}

int pg_scan_raw(Source *s, const char *format, const Table *table, const KeyRange *range, RawRowsHandler handler,
                void *userdata, Error *error) {
        PgSnapshot *snapshot = pg_source(s)->snapshot;
        int r;

        if (!streq(format, PG_RAW_FORMAT) ||
            !streq_ptr(PQparameterStatus(snapshot->connection->conn, "server_encoding"), "UTF8"))
                return 0;

        r = begin_copy(s, table, range, NULL, /* binary= */ true, error);
        if (r >= 0)
                r = pg_scan_binary_rows(&snapshot->scan, snapshot->connection, handler, userdata, error);
        if (r >= 0)
                r = pg_read_end(snapshot, error);
        return r < 0 ? pg_unless_gave_way(snapshot, r) : 1;
}

int pg_scan_next(Source *s, const Value **ret, Error *error) {
        PgSnapshot *snapshot = pg_source(s)->snapshot;
        PgScan *scan = &snapshot->scan;
        int r;

        r = snapshot->gave_way ? -EAGAIN : pg_scan_row(scan, snapshot->connection, error);
        if (r <= 0)
                return pg_unless_gave_way(snapshot, r < 0 ? r : pg_read_end(snapshot, error));

        *ret = scan->values;
        r = pg_charset_convert(snapshot->charset, scan->values, scan->n_values, error);
        if (r < 0)
                return r;
        pg_money_to_amounts(snapshot->money, snapshot->table, scan->values, 1);
        return 1;
}

int pg_sum(Source *s, const Table *table, const KeyRange *range, const HashRanges *ranges, RangeSum *ret,
           Error *error) {
        _cleanup_free_ char *hash = NULL;
        _cleanup_(buffer_done) Buffer from = {};
        PgSnapshot *snapshot = pg_source(s)->snapshot;
        PgConnection *c = snapshot->connection;
        int r;

        r = begin_range(pg_source(s), table, range, &from, error);
        if (r >= 0) {
                hash = row_hash(snapshot, ranges);
                r = pg_sum_begin(c, hash, buffer_string(&from), ranges, snapshot->scan.doing, error);
        }
        if (r >= 0)
                r = pg_sum_end(c, ret, ranges->n_ranges, snapshot->scan.doing, error);
        if (r >= 0)
                r = pg_read_end(snapshot, error);
        return pg_unless_gave_way(snapshot, r);
}
