#include "sink/io_error.h"

#include "base/file.h"
#include "base/strv.h"

static int classify(Error *error, MessageCode code, int r, const char *hint) {
        if (error)
                error->code = code;
        if (hint)
                error_hint(error, "%s", hint);
        return r;
}

int sink_io_error(Error *error, int r, const char *verb, const char *path) {
        if (r == -ECANCELED)
                return r;

        file_error_fill(error, r, verb, path);
        switch (-r) {
        /* The disk is full, or the machine is short of something. */
        case ENOSPC:
        case EDQUOT:
        case EMFILE:
        case ENFILE:
        case ENOMEM:
        case ENOLCK:
        case EAGAIN:
        case EBUSY:
        /* The disk is not mounted as it should be, or its file server is unreachable. */
        case EROFS:
        case ENOENT:
        case ENODEV:
        case ESTALE:
        case ENOTCONN:
        case ETIMEDOUT:
        case EHOSTDOWN:
                return classify(error, MSG_DESTINATION_UNREACHABLE, -ENOTCONN, NULL);
        case EACCES:
        case EPERM:
                return classify(
                        error, MSG_DESTINATION_PRIVILEGE, -EACCES,
                        "Allow the user that hde runs as to write to that file and to its folder. Then start the sender again.");
        case ENOTDIR:
        case EISDIR:
        case ELOOP:
        case ENAMETOOLONG:
                return classify(error, MSG_CONFIG, -EINVAL, "Correct the path in the destination's url.");
        case EFBIG:
                return classify(
                        error, MSG_DESTINATION_LIMIT, -EFBIG,
                        "The file has reached the largest size that its file system or the process's limit "
                        "(LimitFSIZE, ulimit -f) allows. Raise that or move the file, and start the sender again.");
        default:
                return classify(error, MSG_FILE_IO, -EIO, "Check that disk.");
        }
}

int sink_folder_error(Error *error, int r, const char *folder, const char *path) {
        _cleanup_free_ char *what = xasprintf("%s, as needed for the destination file %s", folder, path);
        _cleanup_free_ char *parent = path_parent(path);

        r = sink_io_error(error, r, "create files in", what);
        if (r == -EACCES)
                error_hint(
                        error,
                        "%s the folder %s %s the user that hde runs as, or choose another path in the destination's url.",
                        streq(parent, folder) ? "Make" : "Create", parent,
                        streq(parent, folder) ? "writable for" : "and give it to");
        return r;
}
