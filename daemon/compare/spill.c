/* A temporary SQLite database does the sorting. */

#include "compare/spill.h"

#include <libgen.h>
#include <sqlite3.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "base/wait.h"

#define STEPS_PER_CHECK 100000
/* The ring or a database may be on the same disk, so a part of it stays free. */
#define RESERVE_PART 20
#define RESERVE_BYTES_MAX (UINT64_C(1) << 30)
#define BYTES_PER_CHECK (256U << 10)

struct Spill {
        sqlite3 *db;
        sqlite3_stmt *statement; /* the INSERT at first, and later the query that reads the differences */
        size_t n_values;
        Value *rows[N_SIDES];
        Buffer encoded;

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
#define READ(n, ours, theirs, order)                                                                      \
        "SELECT id, n, " ours ", " theirs " FROM (SELECT rowid AS id, " n " AS n, ours, theirs FROM rest" \
        " WHERE n > 0 ORDER BY " order " LIMIT -1)"

static const char *const read_sql[N_DIFFERENCE_KINDS] = {
        [DIFFERENCE_MISSING] = READ(N_MISSING, ROW_OF("ours"), "NULL", "ours"),
        [DIFFERENCE_SURPLUS] = READ(N_SURPLUS, "NULL", ROW_OF("theirs"), "theirs"),
        [DIFFERENCE_DIFFERING] = READ(N_DIFFERING, ROW_OF("ours"), ROW_OF("theirs"), "ours"),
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
                r = prepare_statement(s, "INSERT INTO spilt VALUES (?, ?, ?, ?)", error);
        if (r < 0)
                return r;

        sqlite3_progress_handler(s->db, STEPS_PER_CHECK, on_progress, s);
        *ret = TAKE_PTR(s);
        return 0;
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

        s->unchecked_bytes += sizeof key + sizeof hash + s->encoded.size;
        if (code == SQLITE_DONE && s->unchecked_bytes >= BYTES_PER_CHECK) {
                s->unchecked_bytes = 0;
                find_folder(s);
                code = has_room(s) ? code : SQLITE_FULL;
        }
        return check_sqlite_result(s, code, error);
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

int spill_rewind(Spill *s, DifferenceKind kind, Error *error) {
        return prepare_statement(s, read_sql[kind], error);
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
