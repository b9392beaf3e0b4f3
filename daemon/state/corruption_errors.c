#include "state/corruption_errors.h"

#include "base/checked_record.h"
#include "base/file.h"

static void hint_reattach(const char *server, Error *error) {
        error_hint(error,
                   "If a file was moved or a disk is not mounted, correct that and start again. Otherwise recreate "
                   "the server's files and repair its destinations with: hdectl reattach --force %s",
                   server);
}

int server_file_damaged(const char *server, const char *path, const char *what, Error *error) {
        error_fill(error, -EBADMSG, MSG_FILE_DAMAGED, "%s %s.", path, what);
        hint_reattach(server, error);
        return -EBADMSG;
}

int server_file_error(const char *server, const char *path, int r, Error *error) {
        r = checked_record_error(error, r, path);
        if (r == -EBADMSG)
                hint_reattach(server, error);
        return r;
}

int server_file_write_error(const char *server, const char *path, int r, Error *error) {
        if (r == -EBADMSG || r == -ENODATA || r == -EPROTONOSUPPORT)
                return server_file_error(server, path, r, error);
        return file_error(error, r, "write", path);
}
