/* Each rotation starts a file with the line "# turn N", where N counts the rotations. A file without that line has turn
 * 0. Lines go to the file with the higher turn, or to the first file if the turns are equal. Each line is a single
 * write in append mode, with no lock.
 *
 * A process that finds the current file full creates STEM-turn-N, checks that no other process has rotated meanwhile,
 * and renames it over the other file. A lock on the full file keeps other processes from rotating at the same time.
 * They wait for that lock only briefly, because its holder may be suspended. They then rename the same STEM-turn-N, so
 * that the holder finds nothing to rename if it wakes up. */

#include "log/file_pair.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"

#define FILE_MODE 0640 /* not world-readable, because error details may contain row keys */
#define TURN_PREFIX "# turn "
#define LOCK_WAIT_USEC (100 * USEC_PER_MSEC)
#define ELLIPSIS "..."

typedef struct CurrentFile {
        int fd;
        unsigned index;
        uint64_t turn;
} CurrentFile;

static void current_done(CurrentFile *c) {
        closep(&c->fd);
}

static char *member_path(const char *stem, unsigned index) {
        return xasprintf("%s%u", stem, index + 1);
}

static int open_or_create(const char *path, int flags) {
        _cleanup_free_ char *folder = NULL;
        _cleanup_close_ int fd = -EBADF;
        struct stat st;

        flags |= O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
        do {
                fd = open(path, flags);
                if (fd >= 0 || errno != ENOENT)
                        return fd >= 0 ? TAKE_FD(fd) : -errno;
                fd = open(path, flags | O_CREAT | O_EXCL, FILE_MODE);
        } while (fd < 0 && errno == EEXIST);
        if (fd < 0 || fchmod(fd, FILE_MODE) < 0)
                return -errno;

        /* A worker that root runs by hand must not lock the service out of its own files. */
        folder = path_parent(path);
        if (geteuid() == 0 && stat(folder, &st) >= 0 && st.st_uid != 0 && fchown(fd, st.st_uid, st.st_gid) < 0)
                return -errno;
        return TAKE_FD(fd);
}

static uint64_t turn_of(const char *text) {
        const char *number = startswith(text, TURN_PREFIX);

        return number ? strtoull(number, NULL, 10) : 0;
}

static int current_open(const FilePair *p, CurrentFile *c) {
        current_done(c);

        for (unsigned index = 0; index < 2; index++) {
                _cleanup_free_ char *path = member_path(p->stem, index);
                _cleanup_close_ int fd = open_or_create(path, O_APPEND);
                char head[32] = "";

                if (fd < 0)
                        return fd;
                if (pread(fd, head, sizeof head - 1, 0) < 0)
                        return -errno;
                if (index == 0 || turn_of(head) > c->turn) {
                        current_done(c);
                        *c = (CurrentFile){.fd = TAKE_FD(fd), .index = index, .turn = turn_of(head)};
                }
        }
        return 0;
}

int file_pair_create(const FilePair *p) {
        _cleanup_(current_done) CurrentFile c = {.fd = -EBADF};

        return current_open(p, &c);
}

static void lock_briefly(int fd) {
        const struct timespec nap = timespec_of(USEC_PER_MSEC);
        uint64_t until_usec = now_usec() + LOCK_WAIT_USEC;

        while (file_lock(fd, 0) == -EBUSY && now_usec() < until_usec)
                (void) nanosleep(&nap, NULL);
}

static int rotate_files(const FilePair *p, const CurrentFile *full) {
        _cleanup_free_ char *fresh = xasprintf("%s-turn-%" PRIu64, p->stem, full->turn + 1);
        _cleanup_free_ char *head = xasprintf(TURN_PREFIX "%" PRIu64 "\n", full->turn + 1);
        _cleanup_free_ char *other = member_path(p->stem, 1 - full->index);
        _cleanup_(current_done) CurrentFile now = {.fd = -EBADF};
        _cleanup_close_ int fd = -EBADF;
        int r;

        lock_briefly(full->fd);

        fd = open_or_create(fresh, 0);
        if (fd < 0)
                return fd;

        r = file_write_at(fd, head, strlen(head), 0);
        if (r >= 0)
                r = current_open(p, &now);
        if (r >= 0 && now.turn == full->turn) {
                if (rename(fresh, other) >= 0 || errno == ENOENT)
                        return 0;
                r = -errno;
        }
        (void) unlink(fresh);
        return r;
}

static void put_line(Buffer *b, const char *line, size_t max_bytes) {
        size_t size = strlen(line);

        if (size < max_bytes)
                buffer_put(b, line, size);
        else {
                buffer_put(b, line, utf8_cut(line, LESS_BY(max_bytes, sizeof ELLIPSIS)));
                buffer_puts(b, ELLIPSIS);
        }
        buffer_putc(b, '\n');
}

/* A full disk or a power cut can leave half a line. */
static bool ends_within_line(int fd, uint64_t size) {
        char last;

        return size > 0 && file_read_at(fd, &last, 1, size - 1) >= 0 && last != '\n';
}

int file_pair_add(const FilePair *p, const char *line) {
        _cleanup_(current_done) CurrentFile c = {.fd = -EBADF};
        _cleanup_(buffer_done) Buffer b = {};
        struct stat st;
        size_t skip;
        ssize_t n;
        int r;

        buffer_putc(&b, '\n');
        put_line(&b, line, p->limit_bytes / 2);

        for (bool turned = false;; turned = true) {
                r = current_open(p, &c);
                if (r < 0)
                        return r;
                if (fstat(c.fd, &st) < 0)
                        return -errno;
                if (turned || (uint64_t) st.st_size + b.size <= p->limit_bytes)
                        break;
                r = rotate_files(p, &c);
                if (r < 0)
                        return r;
        }

        skip = ends_within_line(c.fd, (uint64_t) st.st_size) ? 0 : 1;
        n = write(c.fd, b.data + skip, b.size - skip);
        return n < 0 ? -errno : (size_t) n < b.size - skip ? -ENOSPC : 0;
}

static void put_lines(Buffer *into, Buffer *file) {
        const char *text = buffer_string(file), *end = memrchr(text, '\n', file->size);
        const char *start = end && turn_of(text) > 0 ? (const char *) rawmemchr(text, '\n') + 1 : text;

        if (end)
                buffer_put(into, start, (size_t) (end + 1 - start));
}

int file_pair_read(const char *stem, Buffer *into) {
        _cleanup_(buffer_done) Buffer first = {}, second = {};
        Buffer *files[] = {&first, &second};
        unsigned n_missing = 0, current;

        for (unsigned index = 0; index < 2; index++) {
                _cleanup_free_ char *path = member_path(stem, index);
                int r = file_read_all(path, SIZE_MAX, files[index]);

                if (r == -ENOENT)
                        n_missing++;
                else if (r < 0)
                        return r;
        }
        if (n_missing == 2)
                return -ENOENT;

        current = turn_of(buffer_string(&second)) > turn_of(buffer_string(&first));
        put_lines(into, files[1 - current]);
        put_lines(into, files[current]);
        return 0;
}
