/* The file STATEDIR/SERVER/gate.DEST holds the limit, its expiry time, and the sum of both as a check. The limit
 * applies only while the file's first byte is locked. */

#include "state/apply_limit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define LEASE_USEC (10 * USEC_PER_SEC)

struct ApplyLimit {
        char *path;
        int fd;
};

static char *apply_limit_path(const ServerConfig *server, const char *destination) {
        return xasprintf("%s/gate.%s", server->folder, destination);
}

int apply_limit_begin(const ServerConfig *server, const char *destination, Position limit, ApplyLimit **ret,
                      Error *error) {
        _cleanup_free_ char *path = apply_limit_path(server, destination);
        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
        _cleanup_(apply_limit_freep) ApplyLimit *p = NULL;
        struct stat st;
        int r;

        if (fd < 0)
                return file_error(error, -errno, "create", path);

        r = file_lock(fd, 0);
        if (r < 0)
                return r == -EBUSY ? r : file_error(error, r, "lock", path);
        /* The previous holder removed the file between our open() and our lock. */
        if (fstat(fd, &st) >= 0 && st.st_nlink == 0)
                return -EBUSY;

        p = xnew0(ApplyLimit, 1);
        *p = (ApplyLimit){TAKE_PTR(path), TAKE_FD(fd)};
        r = apply_limit_move(p, limit, error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(p);
        return 0;
}

int apply_limit_move(ApplyLimit *p, Position limit, Error *error) {
        const uint64_t until_usec = now_usec() + LEASE_USEC, words[] = {limit, until_usec, limit + until_usec};
        int r = file_write_at(p->fd, words, sizeof words, 0);

        return r < 0 ? file_error(error, r, "write", p->path) : 0;
}

ApplyLimit *apply_limit_free(ApplyLimit *p) {
        if (!p)
                return NULL;
        (void) unlink(p->path);
        closep(&p->fd);
        free(p->path);
        return mfree(p);
}

Position apply_limit_read(const ServerConfig *server, const char *destination) {
        _cleanup_free_ char *path = apply_limit_path(server, destination);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        uint64_t words[3];

        if (fd < 0 || !file_is_locked(fd, 0))
                return APPLY_LIMIT_NONE;
        /* If the file is being written right now, let the sender apply nothing until the next read. */
        if (file_read_at(fd, words, sizeof words, 0) < 0 || words[0] + words[1] != words[2])
                return 0;
        return now_usec() < words[1] ? words[0] : APPLY_LIMIT_NONE;
}
