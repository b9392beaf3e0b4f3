/* A segment's header takes the file's first 4 KiB. It is stored twice, in the first two sectors, so that a torn write
 * or a bad sector leaves one copy. It holds the initialisation's id, the server's name, the number and size of the
 * queue files, and the fields of Segment, under a checksum. Frames follow; see frame.h. */

#include "ring/segment.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked_record.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "ring/layout.h"
#include "state/atomic_record.h"
#include "state/corruption_errors.h"

#define MAGIC "hdeQUEUE"
#define OVERFLOW_PREFIX "overflow."

typedef struct Header {
        sd_id128_t init_id;
        char *server;
        uint64_t n_files;
        uint64_t file_bytes;
        Segment segment;
} Header;

static void header_done(Header *h) {
        free(h->server);
}

static int header_write(int fd, const Ring *ring, const Segment *s) {
        const uint64_t fields[] = {strv_length(ring->server->queue_files),
                                   ring->server->queue_file_bytes,
                                   s->file,
                                   s->base,
                                   s->previous,
                                   s->previous_file,
                                   s->floor,
                                   s->salt};
        _cleanup_(buffer_done) Buffer payload = {}, b = {};
        int r;

        buffer_put(&payload, &ring->init_id, sizeof ring->init_id);
        buffer_put_string(&payload, ring->server->name);
        FOREACH_ARRAY(field, fields, ELEMENTSOF(fields))
                buffer_put_u64(&payload, *field);

        for (int copy = 0; copy < 2; copy++) {
                checked_record_encode(&b, MAGIC, payload.data, payload.size);
                pad_to(&b, SECTOR_BYTES);
        }

        r = file_write_at(fd, b.data, b.size, 0);
        return r < 0 ? r : file_sync_data(fd);
}

static int header_read(int fd, Header *h) {
        uint64_t *const fields[] = {&h->n_files,       &h->file_bytes,       &h->segment.file,
                                    &h->segment.base,  &h->segment.previous, &h->segment.previous_file,
                                    &h->segment.floor, &h->segment.salt};
        char sectors[2 * SECTOR_BYTES];
        const char *id;
        Cursor c;
        int r = -EBADMSG;

        /* Try again, because the extractor may be in the middle of writing the header. */
        for (unsigned try = 0; try < 6 && r == -EBADMSG; try++) {
                r = file_read_at(fd, sectors, sizeof sectors, 0);
                if (r >= 0)
                        r = checked_record_decode(sectors + try % 2 * SECTOR_BYTES, SECTOR_BYTES, MAGIC, &c);
        }
        if (r < 0)
                return r;

        id = cursor_take(&c, sizeof h->init_id);
        h->server = cursor_required_string(&c);
        FOREACH_ARRAY(field, fields, ELEMENTSOF(fields))
                **field = cursor_u64(&c);
        if (!id || c.bad)
                return -EBADMSG;

        memcpy(&h->init_id, id, sizeof h->init_id);
        return 0;
}

char *segment_path(const Ring *ring, const Segment *s) {
        if (s->file > 0)
                return xstrdup(ring->server->queue_files[s->file - 1]);
        return xasprintf("%s/" OVERFLOW_PREFIX "%016" PRIx64, ring->server->folder, s->base);
}

int segment_damaged(const Ring *ring, const Segment *s, const char *what, Error *error) {
        _cleanup_free_ char *path = segment_path(ring, s);

        (void) server_file_damaged(ring->server->name, path, what, error);
        return -EBADMSG;
}

int segment_open(const Ring *ring, Segment *s, int flags, Error *error) {
        _cleanup_free_ char *path = segment_path(ring, s);
        _cleanup_close_ int fd = open(path, flags | O_CLOEXEC);
        _cleanup_(header_done) Header h = {};
        const ServerConfig *server = ring->server;
        struct stat st;
        int r;

        if (fd < 0 && errno == ENOENT && s->file > 0)
                return segment_damaged(ring, s, "is missing", error);
        if (fd < 0 || fstat(fd, &st) < 0)
                return file_error(error, -errno, "open", path);

        r = header_read(fd, &h);
        if (r == -EBADMSG || r == -ENODATA)
                return segment_damaged(ring, s, "has a damaged header", error);
        if (r < 0)
                return checked_record_error(error, r, path);

        if (!sd_id128_equal(h.init_id, ring->init_id) || !streq(h.server, server->name)) {
                _cleanup_free_ char *what = xasprintf("belongs to another ring than %s/status", server->folder);

                return segment_damaged(ring, s, what, error);
        }

        if (h.n_files != strv_length(server->queue_files) || h.file_bytes != server->queue_file_bytes)
                return layout_refuse(server, h.n_files, h.file_bytes, error);

        if (h.segment.file != s->file || (s->file == 0 && h.segment.base != s->base))
                return segment_damaged(ring, s, "has changed places with another", error);
        if (s->file > 0 && (uint64_t) st.st_size < h.file_bytes)
                return segment_damaged(ring, s, "is cut short", error);

        *s = h.segment;
        return TAKE_FD(fd);
}

int segment_begin(const Ring *ring, Segment *s, Error *error) {
        _cleanup_free_ char *path = segment_path(ring, s);
        _cleanup_free_ char *temporary = xasprintf("%s/overflow-new", ring->server->folder);
        _cleanup_close_ int fd = -EBADF;
        Segment old = *s;
        int r;

        if (getrandom(&s->salt, sizeof s->salt, 0) < 0)
                return file_error(error, -errno, "draw a salt for", path);

        /* An overflow file gets its name last, so that readers never meet one without a header. */
        if (s->file > 0)
                fd = segment_open(ring, &old, O_RDWR, error);
        else if ((fd = open(temporary, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
                return file_error(error, -errno, "create", path);
        if (fd < 0)
                return fd;

        r = header_write(fd, ring, s);
        if (r >= 0 && s->file == 0 && rename(temporary, path) < 0)
                r = -errno;
        if (r < 0)
                return file_error(error, r, "write", path);

        r = s->file == 0 ? file_sync_parent(path, error) : 0;
        return r < 0 ? r : TAKE_FD(fd);
}

int segment_discard(const Ring *ring, const Segment *s, Error *error) {
        _cleanup_free_ char *path = segment_path(ring, s);
        Segment empty = {.file = s->file};
        _cleanup_close_ int fd = s->file > 0 ? segment_begin(ring, &empty, error) : -EBADF;

        if (s->file == 0)
                return file_remove(path, error);
        return fd < 0 ? fd : 0;
}

static int create_file(const Ring *ring, const Segment *s, Error *error) {
        _cleanup_free_ char *path = segment_path(ring, s), *folder = path_parent(path);
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = folder_create(folder, 0755, error);
        if (r < 0)
                return r;

        fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
                return file_error(error, -errno, "create", path);

        r = -posix_fallocate(fd, 0, (off_t) ring->server->queue_file_bytes);
        if (r >= 0)
                r = header_write(fd, ring, s);
        if (r < 0) {
                (void) unlink(path);
                r = file_error(error, r, "allocate", path);
                if (r == -ENOSPC || r == -EFBIG)
                        error_hint(error, "Free some space on that disk, or lower qufiles or queuesize.");
                return r;
        }
        return file_sync_parent(path, error);
}

int ring_create(const Ring *ring, Position position, uint64_t address, Error *error) {
        struct stat st;
        int r;

        /* A file that the layout names belongs to hde, so it is removed even if it is damaged. */
        STRV_FOREACH(path, ring->server->queue_files)
                if (lstat(*path, &st) >= 0) {
                        r = file_error(error, -EEXIST, "create", *path);
                        error_hint(error, "Name another. Or remove it, if no other installation uses it.");
                        return r;
                }

        r = layout_save(ring, error);
        for (size_t file = 1; r >= 0 && file <= strv_length(ring->server->queue_files); file++) {
                Segment s = {.file = file};

                if (file == 1)
                        s = (Segment){.file = 1, .base = address, .floor = position, .salt = ring->init_id.qwords[0]};

                r = wait_check();
                if (r >= 0)
                        r = create_file(ring, &s, error);
        }
        return r;
}

int segments_list_overflow(const ServerConfig *server, Segment **segments, size_t *n, Error *error) {
        _cleanup_(strv_freep) char **names = NULL;
        int r = folder_list(server->folder, OVERFLOW_PREFIX, &names, error);

        STRV_FOREACH(name, names) {
                const char *digits = *name + strlen(OVERFLOW_PREFIX);

                if (strlen(digits) == 16 && strspn(digits, "0123456789abcdef") == 16)
                        ARRAY_ADD(*segments, *n)->base = strtoull(digits, NULL, 16);
        }
        return r;
}

static bool is_file_of(const ServerConfig *server, const char *path, Header *h) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

        return fd >= 0 && header_read(fd, h) >= 0 && streq(h->server, server->name);
}

bool ring_has_file(const Ring *ring, uint64_t file) {
        _cleanup_(header_done) Header h = {};

        return is_file_of(ring->server, ring->server->queue_files[file - 1], &h) &&
               sd_id128_equal(h.init_id, ring->init_id) && h.segment.file == file;
}

int ring_remove_file(const ServerConfig *server, const char *path, Error *error) {
        _cleanup_(header_done) Header h = {};

        return is_file_of(server, path, &h) ? file_remove(path, error) : 0;
}

/* A file may lack a header after damage, or after a kill while it was being created. */
static bool has_no_header(const char *path) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        _cleanup_(header_done) Header h = {};
        int r = fd < 0 ? 0 : header_read(fd, &h);

        return r == -EBADMSG || r == -ENODATA;
}

int ring_remove(const ServerConfig *server, Error *error) {
        _cleanup_free_ char *layout = path_resolve(server->folder, "layout");
        _cleanup_(layout_done) Layout built = {};
        _cleanup_free_ Segment *overflow = NULL;
        size_t n = 0;
        int r;

        r = segments_list_overflow(server, &overflow, &n, error);
        for (size_t i = 0; r >= 0 && i < n; i++)
                r = segment_discard(&(Ring){.server = server}, &overflow[i], error);

        bool recorded = layout_load(server, &built, NULL) >= 0;
        STRV_FOREACH(path, built.server.queue_files)
                if (r >= 0 && recorded)
                        r = has_no_header(*path) ? file_remove(*path, error) : ring_remove_file(server, *path, error);

        /* A file outside the server's folder may belong to another installation that has a server of this name. */
        STRV_FOREACH(path, server->queue_files) {
                _cleanup_free_ char *folder = path_parent(*path);

                if (r >= 0 && streq(folder, server->folder))
                        r = ring_remove_file(server, *path, error);
        }
        return r < 0 ? r : file_remove(layout, error);
}

static int compare_bases(const void *a, const void *b) {
        uint64_t x = ((const Segment *) a)->base, y = ((const Segment *) b)->base;

        return (x > y) - (x < y);
}

int segments_list(const Ring *ring, uint64_t address, Segment **ret, size_t *ret_n, size_t *ret_first, size_t *ret_last,
                  Error *error) {
        _cleanup_free_ Segment *segments = NULL;
        size_t n_found = 0, n = 0, last = 0, first;
        int r;

        for (size_t file = 1; file <= strv_length(ring->server->queue_files); file++)
                ARRAY_ADD(segments, n_found)->file = file;
        r = layout_check(ring, error);
        if (r >= 0)
                r = segments_list_overflow(ring->server, &segments, &n_found, error);
        if (r < 0)
                return r;

        FOREACH_ARRAY(s, segments, n_found) {
                _cleanup_close_ int fd = segment_open(ring, s, O_RDONLY, error);

                if (fd < 0 && fd != -ENOENT)
                        return fd;
                if (fd >= 0 && s->base > 0)
                        segments[n++] = *s;
        }
        if (n > 0)
                qsort(segments, n, sizeof *segments, compare_bases);

        if (n == 0 || segments[0].base > address) {
                segment_damaged(ring, &(Segment){.file = 1}, "and its fellows do not match the status file", error);
                return -ERANGE;
        }
        while (last + 1 < n && segments[last + 1].base <= address)
                last++;
        for (first = last; first > 0 && segments[first].previous == segments[first - 1].base;)
                first--;

        *ret = TAKE_PTR(segments);
        *ret_n = n;
        *ret_first = first;
        *ret_last = last;
        return 0;
}
