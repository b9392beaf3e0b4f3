/* Opens and closes the database file and its WAL file, and keeps them usable for readers.
 *
 * A user who may only read can open a database in WAL mode only while its -wal and -shm files exist, so hde leaves
 * them in place when it closes the database. The WAL file is empty by then. */

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/wait.h"
#include "base/watchdog.h"
#include "sink/group_access.h"
#include "sink/io_error.h"
#include "sink/sqlite/driver.h"

#define BUSY_WAIT_USEC (2 * USEC_PER_SEC)
#define BUSY_PAUSE_USEC (5 * USEC_PER_MSEC)
/* A long statement checks for a request to stop after this many of SQLite's steps. */
#define STEPS_PER_CHECK 100000
/* If a large transaction has grown the WAL file past this size, it is emptied as soon as no reader needs it. */
#define WAL_BYTES_MAX (16 * MIB)

#define DOING "open the file"

static int on_busy(void *userdata, int n_calls) {
        SqliteSink *s = userdata;

        if (n_calls == 0)
                s->busy_until_usec = now_usec() + BUSY_WAIT_USEC;
        return now_usec() < s->busy_until_usec && wait_until(now_usec() + BUSY_PAUSE_USEC) >= 0;
}

static int on_progress(void *userdata) {
        return wait_check() < 0;
}

/* SQLite does not wait for the lock that a change of journal mode takes. */
static int enable_wal(SqliteSink *s, Error *error) {
        for (int n = 0; sqlite3_exec(s->db, "PRAGMA journal_mode = WAL", NULL, NULL, NULL) != SQLITE_OK; n++)
                if (sqlite3_errcode(s->db) != SQLITE_BUSY || !on_busy(s, n))
                        return sqlite_error(s, DOING, error);
        return 0;
}

/* Returns -1 if there is no WAL file. */
static off_t wal_file_size(const SqliteSink *s) {
        struct stat st;

        return stat(sqlite3_filename_wal(sqlite3_db_filename(s->db, "main")), &st) < 0 ? -1 : st.st_size;
}

/* Keeps the WAL file at close. SQLite empties a kept WAL file only if it has a size limit. */
static int keep_wal_file(SqliteSink *s, Error *error) {
        _cleanup_free_ char *limit = xasprintf("PRAGMA journal_size_limit = %" PRIu64, (uint64_t) WAL_BYTES_MAX);
        int r = sqlite_run(s, limit, DOING, error);

        if (r >= 0)
                (void) sqlite3_file_control(s->db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
        return r;
}

/* A read-only command leaves the files as it has found them. */
static int set_up_for_reading(SqliteSink *s, Error *error) {
        int r = wal_file_size(s) >= 0 ? keep_wal_file(s, error) : 0;

        return r < 0 ? r : sqlite_run(s, "PRAGMA query_only = ON", DOING, error);
}

static int set_up_for_writing(SqliteSink *s, Error *error) {
        int r;

        r = keep_wal_file(s, error);
        if (r >= 0)
                r = sqlite_run(s, "PRAGMA synchronous = FULL; PRAGMA cache_size = -8192", DOING, error);
        if (r >= 0)
                r = enable_wal(s, error);
        /* The first read creates the -wal and -shm files. */
        if (r >= 0)
                r = sqlite_read_schema_version(s, error);
        return r < 0 ? r : group_access_apply(&s->base.spec, s->path, (const char *[]){"-wal", "-shm", NULL}, error);
}

int sqlite_open(SqliteSink *s, Error *error) {
        static const int switched_off[] = {SQLITE_DBCONFIG_ENABLE_FKEY, SQLITE_DBCONFIG_ENABLE_TRIGGER,
                                           /* Otherwise the quoted name of a dropped column would be read as a
                                            * string. */
                                           SQLITE_DBCONFIG_DQS_DML};
        _cleanup_free_ char *folder = path_parent(s->path);
        bool read_only = s->base.spec.read_only;
        LONG_CALL(); /* after a crash, SQLite reads the whole WAL file */
        int r;

        if (read_only && access(s->path, F_OK) < 0 && errno == ENOENT)
                return 0;

        r = read_only ? 0 : folder_create(folder, 0755, NULL);
        if (r < 0)
                return sink_io_error(error, r, "create", folder);

        /* Even a read-only command opens the file for writing, since a read-only connection could not clean up the
         * WAL file. */
        if (sqlite3_open_v2(s->path, &s->db,
                            SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (read_only ? 0 : SQLITE_OPEN_CREATE),
                            NULL) != SQLITE_OK)
                return sqlite_error(s, DOING, error);

        (void) sqlite3_busy_handler(s->db, on_busy, s);
        sqlite3_progress_handler(s->db, STEPS_PER_CHECK, on_progress, NULL);
        FOREACH_ARRAY(option, switched_off, ELEMENTSOF(switched_off))
                if (sqlite3_db_config(s->db, *option, 0, (int *) NULL) != SQLITE_OK)
                        return sqlite_error(s, DOING, error);

        return read_only ? set_up_for_reading(s, error) : set_up_for_writing(s, error);
}

void sqlite_shrink_wal(SqliteSink *s) {
        LONG_CALL();

        if (s->base.spec.read_only || s->in_transaction || wal_file_size(s) <= (off_t) WAL_BYTES_MAX)
                return;

        /* A reader is not waited for. The next commit or probe tries again. */
        (void) sqlite3_busy_handler(s->db, NULL, NULL);
        (void) sqlite3_wal_checkpoint_v2(s->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        (void) sqlite3_busy_handler(s->db, on_busy, s);
}

static bool has_moved(const SqliteSink *s) {
        int moved = 0;

        return sqlite3_file_control(s->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved) == SQLITE_OK && moved;
}

int sqlite_check_in_place(const SqliteSink *s, Error *error) {
        if (!has_moved(s))
                return 0;
        return sqlite_unreachable(s, "go on", "the file was removed or replaced",
                                  "hde opens it again, and resumes from the position stored in it.", error);
}

void sqlite_close(SqliteSink *s) {
        LONG_CALL();

        if (!s->db)
                return;

        sqlite3_finalize(s->advance);
        sqlite3_finalize(s->echo);
        sqlite_sink_rollback(&s->base);

        /* SQLite leaves the WAL file of a moved database in place, and would then apply it to the database that
         * replaces it. */
        if (!s->base.spec.read_only && has_moved(s))
                (void) sqlite3_wal_checkpoint_v2(s->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);

        (void) sqlite3_close_v2(TAKE_PTR(s->db));
}

int sqlite_sink_check(Sink *sink, Error *error) {
        SqliteSink *s = (SqliteSink *) sink;
        _cleanup_(progress_done) Progress progress = {};
        int r;

        r = sqlite_check_writable(s, error);
        if (r >= 0)
                r = group_access_check(&sink->spec, s->path, error);
        return r < 0 ? r : sqlite_sink_progress(sink, PROGRESS_READ_POSITION, &progress, error);
}
