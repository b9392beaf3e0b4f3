/* A request is the file DESTINATION.KIND, a checked record of its arguments. A lock on the folder keeps a concurrent
 * addition or removal from losing newly added arguments. */

#include "state/request.h"

#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"

#define MAGIC "hdeREQST"

static const char *const suffixes[] = {[REQUEST_RESYNC] = ".resync",
                                       [REQUEST_DETACH] = ".detach",
                                       [REQUEST_INHERIT] = ".inherit",
                                       [REQUEST_SKIP] = ".skip"};

static char *folder_path(const ServerConfig *server) {
        return xasprintf("%s/requests", server->folder);
}

static char *request_path(const ServerConfig *server, const char *destination, RequestKind kind) {
        return xasprintf("%s/requests/%s%s", server->folder, destination, suffixes[kind]);
}

static int lock_folder(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *path = folder_path(server);
        int r = folder_create(path, 0755, error);

        return r < 0 ? r : folder_lock(path, error);
}

static char *owner_of(const ServerConfig *server, const char *path) {
        return xasprintf("%s/%s", server->own_name ?: "", basename(path));
}

int request_file_write(const ServerConfig *server, const char *path, const char *magic, const Buffer *payload,
                       unsigned mode, Error *error) {
        _cleanup_free_ char *owner = owner_of(server, path);
        _cleanup_(buffer_done) Buffer b = {};

        buffer_put_string(&b, owner);
        buffer_put(&b, payload->data, payload->size);
        return checked_file_write(path, magic, &b, mode, error);
}

int request_file_read(const ServerConfig *server, const char *path, const char *magic, Buffer *storage, Cursor *ret,
                      Error *error) {
        int r = checked_file_read(path, magic, storage, ret, error);

        if (r < 0)
                return r;

        _cleanup_free_ char *owner = owner_of(server, path), *found = cursor_string(ret);
        if (streq_ptr(found, owner))
                return 0;
        return error_set(error, -EBADMSG, MSG_FILE_DAMAGED, "%s was written for another destination or installation.",
                         path);
}

void request_hint_skip_again(const ServerConfig *server, const char *destination, Error *error) {
        error_hint(error,
                   "Remove the file and start the sender again. If it stops on the same rows, run: hdectl skip %s:%s",
                   server->name, destination);
}

static void hint_ask_again(const ServerConfig *server, const char *destination, RequestKind kind, Error *error) {
        if (kind == REQUEST_SKIP)
                request_hint_skip_again(server, destination, error);
        else if (kind == REQUEST_INHERIT)
                error_hint(error, "Run: hdectl reattach --force %s", server->name);
        else
                error_hint(
                        error,
                        "Remove the file, and repeat the command that created it. If you do not know which that was, "
                        "run: hdectl resync %s:%s",
                        server->name, destination);
}

bool request_is_pending(const ServerConfig *server, const char *destination, RequestKind kind) {
        _cleanup_free_ char *path = request_path(server, destination, kind);

        return file_stamp(path) != 0;
}

int request_get(const ServerConfig *server, const char *destination, RequestKind kind, char ***ret_arguments,
                uint64_t *ret_stamp, Error *error) {
        _cleanup_free_ char *path = request_path(server, destination, kind);
        _cleanup_(buffer_done) Buffer storage = {};
        uint64_t stamp = file_stamp(path);
        Cursor c = {};
        int r;

        if (stamp == 0)
                return 0;

        r = request_file_read(server, path, MAGIC, &storage, &c, error);
        _cleanup_(strv_freep) char **arguments = r >= 0 ? cursor_strv(&c) : NULL;
        if (r >= 0 && c.bad)
                r = checked_record_error(error, -EBADMSG, path);
        if (r == -EBADMSG)
                hint_ask_again(server, destination, kind, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        *ret_arguments = TAKE_PTR(arguments);
        *ret_stamp = stamp;
        return 1;
}

int request_put(const ServerConfig *server, const char *destination, RequestKind kind, char *const *arguments,
                Error *error) {
        _cleanup_free_ char *path = request_path(server, destination, kind);
        _cleanup_close_ int lock = lock_folder(server, error);
        _cleanup_(strv_freep) char **all = NULL;
        _cleanup_(buffer_done) Buffer b = {};
        uint64_t stamp;
        int r;

        if (lock < 0)
                return lock;

        /* A request without arguments covers everything, so no arguments are added to it. */
        r = strv_length(arguments) > 0 ? request_get(server, destination, kind, &all, &stamp, error) : 0;
        if (r < 0)
                return r;
        if (r == 0 || all)
                STRV_FOREACH(argument, arguments)
                        strv_add(&all, *argument);

        buffer_put_strv(&b, all);
        return request_file_write(server, path, MAGIC, &b, 0640, error);
}

int request_finish(const ServerConfig *server, const char *destination, RequestKind kind, uint64_t stamp,
                   Error *error) {
        _cleanup_free_ char *path = request_path(server, destination, kind);
        _cleanup_close_ int lock = lock_folder(server, error);

        if (lock < 0)
                return lock;
        return stamp == 0 || stamp == file_stamp(path) ? file_remove(path, error) : 0;
}

char **request_list(const ServerConfig *server, RequestKind kind) {
        _cleanup_free_ char *path = folder_path(server);
        _cleanup_(strv_freep) char **files = NULL;
        char **names = NULL;

        (void) folder_list(path, "", &files, NULL);
        STRV_FOREACH(file, files) {
                size_t size = strcspn(*file, ".");
                _cleanup_free_ char *name = xstrndup(*file, size);

                if (streq(*file + size, suffixes[kind]))
                        strv_add(&names, name);
        }
        return names;
}
