/* The file is a SpoolHeader in a block of its own, and then the lines.
 *
 * A sender may be killed in the middle of copying lines, and the JSON Lines file may be compressed or taken away before
 * the next sender starts. That one must still know exactly which lines were copied. So they are copied with sendfile(),
 * whose offset argument points into a shared mapping of the header: the kernel stores how far it has come before the
 * call returns, and therefore before a signal can end the process. That count is never synced, so it holds only until
 * the machine goes down. */

#include "sink/jsonl/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/wait.h"
#include "base/watchdog.h"

#define BLOCK_BYTES (4 * KIB)

/* In the machine's byte order. */
struct SpoolHeader {
        uint64_t batch; /* see PendingLines */
        sd_id128_t boot_id;
        off_t copied_until;
};

void spool_close(Spool *spool) {
        if (spool->mapped)
                (void) munmap(spool->mapped, sizeof *spool->mapped);
        closep(&spool->fd);
        *spool = SPOOL_CLOSED;
}

int spool_add(Spool *spool, Buffer *lines) {
        LONG_CALL();
        int r = file_write_at(spool->fd, lines->data, lines->size, spool->end);

        /* After a failure too, since a part may have been written and spool_clear() must remove that. */
        spool->end += lines->size;
        buffer_reset(lines);
        return r;
}

void spool_clear(Spool *spool) {
        (void) file_truncate(spool->fd, SPOOL_START);
        spool->end = SPOOL_START;
}

void spool_release(const Spool *spool, uint64_t offset) {
        LONG_CALL();

        (void) fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, SPOOL_START,
                         (off_t) (offset - SPOOL_START));
}

static sd_id128_t this_boot(void) {
        sd_id128_t id;

        return sd_id128_get_boot(&id) < 0 ? SD_ID128_NULL : id;
}

int spool_note(const Spool *spool, const PendingLines *pending, uint64_t offset) {
        const SpoolHeader header = {pending->batch, this_boot(), (off_t) offset};

        return file_write_at(spool->fd, &header, sizeof header, 0);
}

int spool_holds(const Spool *spool, const PendingLines *pending) {
        SpoolHeader header;
        struct stat st;
        char first;
        int r;

        if (fstat(spool->fd, &st) < 0)
                return -errno;
        if (pending->from < SPOOL_START || (uint64_t) st.st_size < pending->to)
                return 0;

        r = file_read_at(spool->fd, &header, sizeof header, 0);
        if (r >= 0)
                r = file_read_at(spool->fd, &first, 1, pending->from);
        /* Lines that have been released read as zeros. */
        return r < 0 ? r : header.batch == pending->batch && first != 0;
}

int spool_copied_until(const Spool *spool, uint64_t *ret) {
        SpoolHeader header;
        int r = file_read_at(spool->fd, &header, sizeof header, 0);

        if (r < 0 || sd_id128_is_null(header.boot_id) || !sd_id128_equal(header.boot_id, this_boot()))
                return r;
        *ret = (uint64_t) header.copied_until;
        return 1;
}

/* Only the kernel touches the mapping, so a full disk gives an error here and never a SIGBUS. */
static int map_header(Spool *spool) {
        if (!spool->mapped) {
                void *mapped = mmap(NULL, sizeof(SpoolHeader), PROT_READ | PROT_WRITE, MAP_SHARED, spool->fd, 0);

                if (mapped == MAP_FAILED)
                        return -errno;
                spool->mapped = mapped;
        }

        /* A process that is being killed may fail to fault the page in, so make it writable beforehand. */
        (void) madvise(spool->mapped, sizeof(SpoolHeader), MADV_POPULATE_WRITE);
        return 0;
}

int spool_copy(Spool *spool, uint64_t *offset, uint64_t end, int fd, uint64_t position) {
        LONG_CALL();
        int r = map_header(spool);

        if (r < 0)
                return r;
        if (lseek(fd, (off_t) position, SEEK_SET) < 0)
                return -errno;

        while (*offset < end) {
                ssize_t n = sendfile(fd, spool->fd, &spool->mapped->copied_until, end - *offset);

                if (n < 0 && errno != EINTR)
                        return errno == EFAULT ? -ENOSPC : -errno;
                if (n == 0)
                        return -ENODATA;
                *offset += n > 0 ? (size_t) n : 0;
        }
        return 0;
}

int spool_match(const Spool *spool, const PendingLines *pending, int fd, uint64_t position, uint64_t *ret) {
        uint64_t offset = pending->from, end;
        struct stat st;

        if (fstat(fd, &st) < 0)
                return -errno;
        end = MIN(pending->to, offset + LESS_BY((uint64_t) st.st_size, position));

        while (offset < end) {
                char ours[BLOCK_BYTES], theirs[BLOCK_BYTES];
                size_t size = MIN(end - offset, BLOCK_BYTES), n = 0;
                int r = wait_check();

                if (r >= 0)
                        r = file_read_at(spool->fd, ours, size, offset);
                if (r >= 0)
                        r = file_read_at(fd, theirs, size, position + offset - pending->from);
                if (r < 0)
                        return r;

                while (n < size && ours[n] == theirs[n])
                        n++;
                offset += n;
                if (n < size)
                        break;
        }
        *ret = offset;
        return 0;
}

int spool_line_start(const Spool *spool, const PendingLines *pending, uint64_t offset, uint64_t *ret) {
        for (offset = MIN(offset, pending->to); offset > pending->from;) {
                size_t size = MIN(offset - pending->from, BLOCK_BYTES);
                char block[BLOCK_BYTES];
                const char *line_break;
                int r;

                offset -= size;
                r = file_read_at(spool->fd, block, size, offset);
                if (r < 0)
                        return r;
                if ((line_break = memrchr(block, '\n', size))) {
                        *ret = offset + (size_t) (line_break + 1 - block);
                        return 0;
                }
        }
        *ret = pending->from;
        return 0;
}

int spool_line_end(const Spool *spool, const PendingLines *pending, uint64_t offset, uint64_t *ret) {
        for (; offset < pending->to; offset += BLOCK_BYTES) {
                size_t size = MIN(pending->to - offset, BLOCK_BYTES);
                char block[BLOCK_BYTES];
                const char *line_break;
                int r;

                r = file_read_at(spool->fd, block, size, offset);
                if (r < 0)
                        return r;
                if ((line_break = memchr(block, '\n', size))) {
                        *ret = offset + (size_t) (line_break + 1 - block);
                        return 0;
                }
        }
        *ret = pending->to;
        return 0;
}
