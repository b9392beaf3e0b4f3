/* A temporary SQLite database does the sorting. */

#include "compare/spill.h"

#include <libgen.h>
#include <sqlite3.h>
#include <sys/statvfs.h>

#include "base/strv.h"
#include "base/text.h"
#include "base/wait.h"

#define STEPS_PER_CHECK 100000
/* The ring or a database may be on the same disk, so a part of it stays free. */
#define RESERVE_PART 20
#define RESERVE_BYTES_MAX (UINT64_C(1) << 30)
#define BYTES_PER_CHECK (256U << 10)
#define SORTED_BYTES_MAX 256

DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)

struct Spill {
        sqlite3 *db;
        sqlite3_stmt *statement; /* the INSERT at first, and later the query that reads the differences */
        size_t n_values;
        Value *rows[N_SIDES];
        Buffer encoded;
        const Table *ordered_by; /* or NULL */

        char *folder; /* NULL until there is a file */
        uint64_t unchecked_bytes;
        uint64_t lacking_reserve_bytes; /* not 0 once the disk has less than this */
};

static const char setup_sql[] = "PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; PRAGMA cache_size = -1024; BEGIN;"
                                "CREATE TABLE spilt (key BLOB, hash INTEGER, sign INTEGER, encoded BLOB)";

/* Equal rows cancel out. What is left of a key is so many rows of the source, and so many of the destination. */
static const char settle_sql[] =
        "CREATE TABLE rest AS SELECT sum(max(n, 0)) AS n_ours, sum(max(-n, 0)) AS n_theirs,"
        " max(iif(n > 0, ours, 0)) AS ours, max(iif(n < 0, theirs, 0)) AS theirs"
        " FROM (SELECT key, sum(sign) AS n, max(iif(sign > 0, rowid, 0)) AS ours, max(iif(sign < 0, rowid, 0)) AS theirs"
        "  FROM spilt GROUP BY key, hash HAVING n <> 0) GROUP BY key";

#define N_MISSING "max(n_ours - n_theirs, 0)"
#define N_SURPLUS "max(n_theirs - n_ours, 0)"
#define N_DIFFERING "min(n_ours, n_theirs)"
#define ROW_OF(side) "(SELECT encoded FROM spilt WHERE rowid = " side ")"

/* For each kind: its number of rows, the rows of the two sides, and the side by which the differences are ordered. */
static const struct {
        const char *n, *rows, *side;
} read_sql[N_DIFFERENCE_KINDS] = {
        [DIFFERENCE_MISSING] = {N_MISSING, ROW_OF("ours") ", NULL", "ours"},
        [DIFFERENCE_SURPLUS] = {N_SURPLUS, "NULL, " ROW_OF("theirs"), "theirs"},
        [DIFFERENCE_DIFFERING] = {N_DIFFERING, ROW_OF("ours") ", " ROW_OF("theirs"), "ours"},
};

static bool has_room(Spill *s) {
        struct statvfs disk;

        if (s->folder && statvfs(s->folder, &disk) >= 0) {
                uint64_t reserve_bytes =
                        MIN((uint64_t) disk.f_blocks * disk.f_frsize / RESERVE_PART, RESERVE_BYTES_MAX);

                if ((uint64_t) disk.f_bavail * disk.f_frsize < reserve_bytes)
                        s->lacking_reserve_bytes = reserve_bytes;
        }
        return s->lacking_reserve_bytes == 0;
}

/* SQLite creates the temporary file only once its cache is full, so the folder is not known before that. */
static void find_folder(Spill *s) {
        char *path = NULL;

        if (!s->folder && sqlite3_file_control(s->db, "main", SQLITE_FCNTL_TEMPFILENAME, &path) == SQLITE_OK && path)
                s->folder = xstrdup(dirname(path));
        sqlite3_free(path);
}

static int check_sqlite_result(const Spill *s, int code, Error *error) {
        if (code == SQLITE_OK || code == SQLITE_DONE || code == SQLITE_ROW)
                return code == SQLITE_ROW;
        if (code == SQLITE_INTERRUPT && s->lacking_reserve_bytes == 0)
                return -ECANCELED;
        if (code == SQLITE_NOMEM)
                out_of_memory();

        _cleanup_free_ char *why = s->lacking_reserve_bytes > 0 ? xasprintf("%s has less than %s free", s->folder,
                                                                            FORMAT_BYTES(s->lacking_reserve_bytes))
                                                                : xstrdup(sqlite3_errstr(code));
        error_fill(error, -EIO, MSG_COMPARE_SPILL, "Cannot keep the rows that may differ in a temporary file: %s.",
                   why);
        error_hint(error,
                   "Free some space in %s, name another folder in TMPDIR, or copy the table again with hdectl resync.",
                   s->folder ? s->folder : "/var/tmp");
        return -EIO;
}

static int prepare_statement(Spill *s, const char *sql, Error *error) {
        sqlite3_finalize(TAKE_PTR(s->statement));
        return check_sqlite_result(s, sqlite3_prepare_v2(s->db, sql, -1, &s->statement, NULL), error);
}

static int on_progress(void *userdata) {
        return wait_check() < 0 || !has_room(userdata);
}

/* Appends bytes that sort as the values do: NULL first, integers as numbers, and the rest by their text. */
static void put_sortable(const Column *column, const Value *value, Buffer *b) {
        size_t size = MIN(value->size, SORTED_BYTES_MAX);

        buffer_putc(b, value->state == VALUE_PRESENT);
        if (value->state != VALUE_PRESENT || b->size > SORTED_BYTES_MAX)
                return;

        if (column->kind == KIND_INTEGER) {
                ShortText text = {};

                memcpy(text.s, value->data, MIN(size, sizeof text.s - 1));
                uint64_t bits = htobe64((uint64_t) strtoll(text.s, NULL, 10) ^ (UINT64_C(1) << 63));
                buffer_put(b, &bits, sizeof bits);
        } else {
                buffer_put(b, value->data, size);
                buffer_putc(b, 0);
        }
}

/* The SQL function sort_key(encoded). The hash at the end orders rows whose keys start alike. */
static void make_sort_key(sqlite3_context *context, int n_arguments, sqlite3_value **arguments) {
        Spill *s = sqlite3_user_data(context);
        const Table *table = s->ordered_by;
        const void *data = sqlite3_value_blob(arguments[0]);
        size_t size = (size_t) sqlite3_value_bytes(arguments[0]);
        Cursor c = cursor_of(data, size);

        row_decode(&c, s->n_values, s->rows[0]);
        buffer_reset(&s->encoded);
        for (size_t place = table->n_keys > 0; place <= table->n_keys; place++)
                for (size_t i = 0; i < s->n_values; i++)
                        if (table->columns[i].key == place)
                                put_sortable(&table->columns[i], &s->rows[0][i], &s->encoded);
        buffer_put_u64(&s->encoded, XXH3_64bits(data, size));
        sqlite3_result_blob64(context, s->encoded.data, s->encoded.size, SQLITE_TRANSIENT);
}

Spill *spill_free(Spill *s) {
        if (!s)
                return NULL;
        sqlite3_finalize(s->statement);
        (void) sqlite3_close(s->db);
        FOREACH_ARRAY(row, s->rows, N_SIDES)
                free(*row);
        buffer_done(&s->encoded);
        free(s->folder);
        return mfree(s);
}
DEFINE_CLEANUP(Spill *, spill_free)

int spill_new(size_t n_values, Spill **ret, Error *error) {
        _cleanup_(spill_freep) Spill *s = xnew0(Spill, 1);
        int r;

        s->n_values = n_values;
        FOREACH_ARRAY(row, s->rows, N_SIDES)
                *row = xnew0(Value, n_values + 1);

        r = check_sqlite_result(
                s, sqlite3_open_v2("", &s->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL),
                error);
        if (r >= 0)
                r = check_sqlite_result(s, sqlite3_exec(s->db, setup_sql, NULL, NULL, NULL), error);
        if (r >= 0)
                r = check_sqlite_result(
                        s, sqlite3_create_function(s->db, "sort_key", 1, SQLITE_UTF8, s, make_sort_key, NULL, NULL),
                        error);
        if (r >= 0)
                r = prepare_statement(s, "INSERT INTO spilt VALUES (?, ?, ?, ?)", error);
        if (r < 0)
                return r;

        sqlite3_progress_handler(s->db, STEPS_PER_CHECK, on_progress, s);
        *ret = TAKE_PTR(s);
        return 0;
}

/* Passes on CODE, the result of storing SIZE bytes, unless the disk is too full to go on. */
static int count_stored(Spill *s, int code, size_t size) {
        s->unchecked_bytes += size;
        if (code != SQLITE_DONE || s->unchecked_bytes < BYTES_PER_CHECK)
                return code;

        s->unchecked_bytes = 0;
        find_folder(s);
        return has_room(s) ? code : SQLITE_FULL;
}

int spill_add(Spill *s, Side side, XXH128_hash_t key, uint64_t hash, const Value *row, Error *error) {
        int code;

        buffer_reset(&s->encoded);
        row_encode(row, s->n_values, &s->encoded);

        (void) sqlite3_bind_blob(s->statement, 1, &key, sizeof key, SQLITE_STATIC);
        (void) sqlite3_bind_int64(s->statement, 2, (int64_t) hash);
        (void) sqlite3_bind_int(s->statement, 3, side == SIDE_SOURCE ? 1 : -1);
        code = sqlite3_bind_blob64(s->statement, 4, buffer_string(&s->encoded), s->encoded.size, SQLITE_STATIC);
        if (code == SQLITE_OK)
                code = sqlite3_step(s->statement);
        (void) sqlite3_reset(s->statement);

        return check_sqlite_result(s, count_stored(s, code, sizeof key + sizeof hash + s->encoded.size), error);
}

int spill_settle(Spill *s, uint64_t ret_counts[static N_DIFFERENCE_KINDS], Error *error) {
        int r;

        r = check_sqlite_result(s, sqlite3_exec(s->db, settle_sql, NULL, NULL, NULL), error);
        if (r >= 0)
                r = prepare_statement(
                        s, "SELECT sum(" N_MISSING "), sum(" N_SURPLUS "), sum(" N_DIFFERING ") FROM rest", error);
        if (r >= 0)
                r = check_sqlite_result(s, sqlite3_step(s->statement), error);
        if (r < 0)
                return r;

        for (int kind = 0; kind < N_DIFFERENCE_KINDS; kind++)
                ret_counts[kind] = (uint64_t) sqlite3_column_int64(s->statement, kind);
        return 0;
}

static int step_once(sqlite3_stmt *statement) {
        int code = sqlite3_step(statement);

        (void) sqlite3_reset(statement);
        return code;
}

/* FOUND has the columns of `rest`, with encoded rows for their rowids. s->statement stores one such row. */
static int merge_difference(Spill *s, sqlite3_stmt *found, sqlite3_stmt *insert) {
        for (int side = 0; side < N_SIDES; side++) {
                int code = sqlite3_bind_value(s->statement, 1, sqlite3_column_value(found, N_SIDES + side));

                if (code == SQLITE_OK)
                        code = count_stored(s, step_once(s->statement),
                                            sizeof(int64_t) + (size_t) sqlite3_column_bytes(found, N_SIDES + side));
                if (code != SQLITE_DONE)
                        return code;
                (void) sqlite3_bind_int64(insert, 1 + side, sqlite3_column_int64(found, side));
                (void) sqlite3_bind_int64(insert, 1 + N_SIDES + side, sqlite3_last_insert_rowid(s->db));
        }
        return step_once(insert);
}

int spill_merge(Spill *s, Spill *from, Error *error) {
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *insert = NULL;
        int r;

        r = prepare_statement(from,
                              "SELECT n_ours, n_theirs, " ROW_OF("ours") ", " ROW_OF(
                                      "theirs") " FROM (SELECT * FROM rest ORDER BY ours, theirs LIMIT -1)",
                              error);
        if (r >= 0)
                r = prepare_statement(s, "INSERT INTO spilt (encoded) VALUES (?)", error);
        if (r >= 0)
                r = check_sqlite_result(
                        s, sqlite3_prepare_v2(s->db, "INSERT INTO rest VALUES (?, ?, ?, ?)", -1, &insert, NULL), error);
        while (r >= 0 && (r = check_sqlite_result(from, sqlite3_step(from->statement), error)) > 0)
                r = check_sqlite_result(s, merge_difference(s, from->statement, insert), error);
        return r;
}

void spill_order_by_key(Spill *s, const Table *table) {
        s->ordered_by = table;
}

/* Rows are looked up in the order in which they were added, also for their sort keys, since the cache is small. */
int spill_rewind(Spill *s, DifferenceKind kind, Error *error) {
        const char *side = read_sql[kind].side;
        _cleanup_free_ char *sql =
                xasprintf("SELECT rowid AS id, %s AS n, ours, theirs FROM rest WHERE n > 0 ORDER BY %s LIMIT -1",
                          read_sql[kind].n, side);

        if (s->ordered_by)
                string_replace(&sql,
                               xasprintf("SELECT * FROM (%s) ORDER BY sort_key(" ROW_OF("%s") ") LIMIT -1", sql, side));
        string_replace(&sql, xasprintf("SELECT id, n, %s FROM (%s)", read_sql[kind].rows, sql));
        return prepare_statement(s, sql, error);
}

int spill_next(Spill *s, Difference *ret, Error *error) {
        int r = check_sqlite_result(s, sqlite3_step(s->statement), error);

        if (r <= 0)
                return r;

        *ret = (Difference){(uint64_t) sqlite3_column_int64(s->statement, 0),
                            (uint64_t) sqlite3_column_int64(s->statement, 1)};
        for (int side = 0; side < N_SIDES; side++) {
                if (sqlite3_column_type(s->statement, 2 + side) == SQLITE_NULL)
                        continue;

                const void *data = sqlite3_column_blob(s->statement, 2 + side);
                Cursor c = cursor_of(data, (size_t) sqlite3_column_bytes(s->statement, 2 + side));
                row_decode(&c, s->n_values, s->rows[side]);
                ret->rows[side] = s->rows[side];
        }
        return 1;
}
