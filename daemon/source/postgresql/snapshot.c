/* A snapshot at a known position, and the rows of a table in it. */

#include <sys/socket.h>

#include "base/strv.h"
#include "base/wait.h"
#include "db/postgresql/charset.h"
#include "source/postgresql/driver.h"

struct PgSnapshot {
        PgConnection *connection;
        PgCharset *charset;
        const Table *table;
        Value *values;
        char *line;
        bool gave_way;
};

PgSnapshot *pg_snapshot_free(PgSnapshot *snapshot) {
        if (!snapshot)
                return NULL;
        wait_set_chore(NULL, NULL);
        pg_free(snapshot->connection);
        pg_charset_free(snapshot->charset);
        PQfreemem(snapshot->line);
        free(snapshot->values);
        return mfree(snapshot);
}
DEFINE_CLEANUP(PgSnapshot *, pg_snapshot_free)

PgConnection *pg_snapshot_connection(PgSnapshot *snapshot) {
        return snapshot->connection;
}

/* A temporary slot tells the snapshot's exact position. It goes as soon as another connection has taken the snapshot
 * over, so that a long copy keeps no log. */
int pg_snapshot(Source *s, const SourceIdentity *identity, Position after, Position *ret, Error *error) {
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
                r = pg_verify_identity(
                        p, replication,
                        &(SourceIdentity){identity->source_id, identity->database_id, identity->timeline}, after,
                        error);
        if (r < 0)
                return r;

        buffer_printf(&sql, "CREATE_REPLICATION_SLOT hde_copy_%d TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT",
                      PQbackendPID(replication->conn));
        r = pg_query(replication, buffer_string(&sql), doing, &slot, error);
        if (r < 0)
                return r;

        sql.size = 0;
        buffer_puts(&sql, "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT ");
        pg_put_literal(&sql, PQgetvalue(slot, 0, 2));
        buffer_puts(&sql, "; SET lock_timeout = '10s'; SAVEPOINT scan");
        r = pg_query(snapshot->connection, buffer_string(&sql), doing, NULL, error);
        if (r < 0)
                return r;

        p->snapshot = TAKE_PTR(snapshot);
        *ret = pg_parse_position(PQgetvalue(slot, 0, 1));
        return 0;
}

/* Whether it is partitioned, and all that must be the same now as in the snapshot. */
static int read_fingerprint(PgConnection *c, const Table *table, PGresult **ret, Error *error) {
        _cleanup_free_ char *id = xasprintf("%" PRIu64, table->id);

        return pg_query_with(
                c,
                "SELECT EXISTS (SELECT FROM pg_class WHERE oid = $1::oid AND relkind = 'p'), row("
                " ARRAY(SELECT row(oid, relnamespace, relname, relfilenode) FROM pg_class"
                "  WHERE oid IN " PG_TREE(
                        "$1::oid") " ORDER BY oid),"
                                   " ARRAY(SELECT row(attnum, attname, atttypid, atttypmod) FROM pg_attribute"
                                   "  WHERE attrelid = $1::oid ORDER BY attnum))",
                (const char *[]){id, NULL}, "read the catalogue", ret, error);
}

/* A table that was rewritten or truncated after the snapshot would look empty. The lock keeps that from happening
 * from now on, and a look at the present catalogue tells whether it has. Returns whether it is partitioned. */
static int lock_table(PgSource *p, const Table *table, const char *doing, Error *error) {
        _cleanup_(PQclearp) PGresult *then = NULL, *now = NULL;
        _cleanup_(buffer_done) Buffer sql = {};
        PgConnection *c = p->snapshot->connection;
        int r, locked;

        r = read_fingerprint(c, table, &then, error);
        if (r < 0)
                return r;

        buffer_puts(&sql, pg_get_bool(then, 0, 0) ? "LOCK TABLE " : "LOCK TABLE ONLY ");
        pg_put_table(&sql, table->schema, table->name);
        buffer_puts(&sql, " IN ACCESS SHARE MODE");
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

/* DDL that waits for the copy's lock makes the application's statements wait behind it. This is a chore, so that it is
 * done even while the caller waits for a destination that hangs. If there is no telling, it gives way too. */
static void give_way(void *userdata) {
        _cleanup_(PQclearp) PGresult *result = NULL;
        _cleanup_free_ char *pid = NULL;
        PgSource *p = userdata;
        PGconn *conn = p->snapshot->connection->conn;

        if (p->snapshot->gave_way || PQtransactionStatus(p->control->conn) == PQTRANS_ACTIVE)
                return;

        pid = xasprintf("%d", PQbackendPID(conn));
        if (pg_query_with(p->control,
                          "SELECT FROM pg_locks WHERE CASE WHEN locktype = 'relation' AND NOT granted"
                          " THEN $1::int = ANY (pg_blocking_pids(pid)) END",
                          (const char *[]){pid, NULL}, "look for waiting locks", &result, NULL) >= 0 &&
            PQntuples(result) == 0)
                return;

        p->snapshot->gave_way = true;
        (void) shutdown(PQsocket(conn), SHUT_RDWR);
}

int pg_scan(Source *s, const Table *table, Error *error) {
        _cleanup_free_ char *doing = xasprintf("copy %s", table->label);
        _cleanup_(buffer_done) Buffer sql = {}, columns = {};
        PgSnapshot *snapshot = pg_source(s)->snapshot;
        int partitioned;

        partitioned = lock_table(pg_source(s), table, doing, error);
        if (partitioned < 0)
                return partitioned;

        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                buffer_puts(&columns, columns.size > 0 ? ", " : "");
                pg_put_name(&columns, column->name);
        }

        if (partitioned || table->n_columns == 0) {
                buffer_printf(&sql, "COPY (SELECT %s FROM %s", buffer_string(&columns), partitioned ? "" : "ONLY ");
                pg_put_table(&sql, table->schema, table->name);
                buffer_puts(&sql, ") TO STDOUT");
        } else {
                buffer_puts(&sql, "COPY ");
                pg_put_table(&sql, table->schema, table->name);
                buffer_printf(&sql, " (%s) TO STDOUT", buffer_string(&columns));
        }
        pg_charset_put_copy_option(snapshot->charset, &sql);

        wait_set_chore(give_way, pg_source(s));
        snapshot->table = table;
        snapshot->values = xreallocarray(snapshot->values, table->n_columns, sizeof *snapshot->values);
        return pg_query(snapshot->connection, buffer_string(&sql), doing, NULL, error);
}

/* In place. */
static Value unescape(char *field, const char *end) {
        static const char letters[] = "bfnrtv", controls[] = "\b\f\n\r\t\v";
        char *to = memchr(field, '\\', (size_t) (end - field));

        if (!to)
                return value_of(field, (size_t) (end - field));
        if (end - field == 2 && field[0] == '\\' && field[1] == 'N')
                return (Value){.state = VALUE_NULL};

        for (const char *from = to; from < end; from++) {
                const char *letter = NULL;

                if (*from == '\\' && from + 1 < end)
                        letter = memchr(letters, *++from, sizeof letters - 1);
                *to++ = *(letter ? &controls[letter - letters] : from);
        }
        return value_of(field, (size_t) (to - field));
}

static int parse_line(PgSource *p, size_t size, Error *error) {
        PgSnapshot *snapshot = p->snapshot;
        char *field = snapshot->line, *end = field + size - 1;
        size_t n = snapshot->table->n_columns;

        for (size_t i = 0; i < n; i++) {
                char *tab = memchr(field, '\t', (size_t) (end - field));

                if (*end != '\n' || !tab != (i + 1 == n))
                        return error_set(error, -EBADMSG, MSG_SOURCE_DATA, "Source %s sent a malformed row of %s.",
                                         p->source.server->name, snapshot->table->label);
                snapshot->values[i] = unescape(field, tab ? tab : end);
                field = tab ? tab + 1 : end;
        }

        int r = pg_charset_convert(snapshot->charset, snapshot->values, n, error);
        return r < 0 ? r : 1;
}

static int finish_scan(PgSnapshot *snapshot, Error *error) {
        _cleanup_free_ char *doing = xasprintf("copy %s", snapshot->table->label);
        PgConnection *c = snapshot->connection;

        for (;;) {
                _cleanup_(PQclearp) PGresult *result = NULL;
                int r = pg_next_result(c, &result, error);

                if (r < 0)
                        return r;
                if (!result)
                        break;
                if (PQresultStatus(result) != PGRES_COMMAND_OK)
                        return pg_error(c, result, doing, error);
        }

        /* That lets go of the table's lock. */
        wait_set_chore(NULL, NULL);
        return pg_query(c, "ROLLBACK TO scan", doing, NULL, error);
}

static int scan_next(PgSource *p, const Value **ret, Error *error) {
        PgSnapshot *snapshot = p->snapshot;
        int r = 0;

        PQfreemem(TAKE_PTR(snapshot->line));
        while (r >= 0) {
                int size = PQgetCopyData(snapshot->connection->conn, &snapshot->line, true);

                if (size > 0) {
                        *ret = snapshot->values;
                        return parse_line(p, (size_t) size, error);
                }
                if (size == -1)
                        return finish_scan(snapshot, error);
                if (size < 0)
                        return pg_error(snapshot->connection, NULL, "copy a table", error);

                r = pg_receive(snapshot->connection, USEC_INFINITY, error);
        }
        return r;
}

int pg_scan_next(Source *s, const Value **ret, Error *error) {
        PgSource *p = pg_source(s);
        int r = p->snapshot->gave_way ? -EAGAIN : scan_next(p, ret, error);

        return r == -ENOTCONN && p->snapshot->gave_way ? -EAGAIN : r;
}
