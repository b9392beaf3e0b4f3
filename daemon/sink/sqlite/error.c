/* Telling the errors that waiting may cure from those that stop the sender. */

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "sink/io_error.h"
#include "sink/sqlite/driver.h"

int sqlite_unreachable(const SqliteSink *s, const char *doing, const char *reason, const char *hint, Error *error) {
        int r = error_set(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE, "Cannot %s at destination %s (%s): %s.", doing,
                          s->base.spec.destination->name, s->path, reason);

        error_hint(error, "%s", hint);
        return r;
}

/* For a failure whose cause is the errno CAUSE. */
static int system_error(const SqliteSink *s, const char *doing, int cause, Error *error) {
        _cleanup_free_ char *where = xasprintf("at destination %s (%s)", s->base.spec.destination->name, s->path);

        return sink_io_error(error, -cause, doing, where);
}

int sqlite_check_writable(const SqliteSink *s, Error *error) {
        static const char *const suffixes[] = {"", "-wal", "-shm"};
        _cleanup_free_ char *folder = path_parent(s->path);

        FOREACH_ARRAY(suffix, suffixes, ELEMENTSOF(suffixes)) {
                _cleanup_free_ char *path = xasprintf("%s%s", s->path, *suffix);

                if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) < 0 && errno != ENOENT)
                        return sink_io_error(error, -errno, "write to", path);
        }

        while (faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) < 0) {
                if (errno != ENOENT)
                        return sink_folder_error(error, -errno, folder, s->path);
                string_replace(&folder, path_parent(folder));
        }
        return 0;
}

/* The errno of the last call that failed on the database or its WAL file, or 0. SQLite reports none for a failed
 * commit. */
static int last_file_errno(SqliteSink *s) {
        static const int pointers[] = {SQLITE_FCNTL_FILE_POINTER, SQLITE_FCNTL_JOURNAL_POINTER};

        FOREACH_ARRAY(pointer, pointers, ELEMENTSOF(pointers)) {
                sqlite3_file *file = NULL;
                int cause = 0;

                if (sqlite3_file_control(s->db, "main", *pointer, (void *) &file) == SQLITE_OK && file &&
                    file->pMethods)
                        (void) file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &cause);
                if (cause > 0)
                        return cause;
        }
        return 0;
}

int sqlite_error(SqliteSink *s, const char *doing, Error *error) {
        const char *reason = sqlite3_errmsg(s->db), *name = s->base.spec.destination->name;
        int code = sqlite3_errcode(s->db) & 0xff, cause = sqlite3_system_errno(s->db), r;

        if ((code == SQLITE_INTERRUPT || code == SQLITE_BUSY) && wait_check() < 0)
                return -ECANCELED;
        /* SQLite calls a file malformed when the disk fails to read it, although the file may be intact once the
         * disk is back. */
        if (code == SQLITE_CORRUPT && (last_file_errno(s) == EIO || last_file_errno(s) == ENXIO))
                code = SQLITE_IOERR;
        if (code == SQLITE_IOERR)
                cause = last_file_errno(s) ?: cause;

        switch (code) {
        case SQLITE_NOMEM:
                out_of_memory();
        case SQLITE_BUSY:
        case SQLITE_LOCKED:
        case SQLITE_PROTOCOL:
                return sqlite_unreachable(s, doing, reason, "End the other program's transaction on that file.", error);
        case SQLITE_FULL:
                return sqlite_unreachable(s, doing, reason, "Free some space on that disk.", error);
        case SQLITE_CANTOPEN:
        case SQLITE_READONLY:
        case SQLITE_PERM:
                /* SQLite does not say which of its files it could not use, and often not why. */
                r = sqlite_check_writable(s, error);
                if (r < 0)
                        return r;
                if (code == SQLITE_CANTOPEN && cause > 0)
                        return system_error(s, doing, cause, error);
                return sqlite_unreachable(s, doing, reason, "hde opens the file again.", error);
        case SQLITE_IOERR:
                return system_error(s, doing, cause > 0 ? cause : EIO, error);
        case SQLITE_NOTADB:
        case SQLITE_CORRUPT:
                r = error_set(error, -EBADMSG, MSG_DESTINATION_TABLE, "Cannot %s at destination %s (%s): %s.", doing,
                              name, s->path, reason);
                error_hint(error, "Correct the url, or move that file away and run: hdectl resync %s:%s",
                           s->base.spec.server->name, name);
                return r;
        default:
                return error_set(error, -EINVAL, MSG_DESTINATION_TABLE, "Cannot %s at destination %s (%s): %s.", doing,
                                 name, s->path, reason);
        }
}
