#include "sink/jsonl/line_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "change/envelope.h"

#define END_BYTES KIB
#define SCAN_BYTES (256 * KIB)

int line_file_open(const char *path, int flags, Error *error) {
        struct stat st;
        int fd;

        if (stat(path, &st) >= 0 && !S_ISREG(st.st_mode)) {
                error_fill(error, -EINVAL, MSG_CONFIG, "%s is not a regular file.", path);
                error_hint(error,
                           "Name a file in the url: hde cannot tell what a pipe or device has got before a crash.");
                return -EINVAL;
        }

        fd = open(path, flags | O_CLOEXEC, SINK_FILE_MODE);
        if (fd >= 0)
                return fd;
        return errno == ENOENT && !(flags & O_CREAT) ? -ENOENT : sink_io_error(error, -errno, "open", path);
}

int line_file_check_access(const char *path, Error *error) {
        _cleanup_free_ char *folder = path_parent(path);
        _cleanup_close_ int fd = line_file_open(path, O_RDWR, error);

        if (fd < 0 && fd != -ENOENT)
                return fd;

        while (faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) < 0) {
                if (errno != ENOENT)
                        return sink_folder_error(error, -errno, folder, path);
                string_replace(&folder, path_parent(folder));
        }
        return 0;
}

/* An inode's number alone would not do, since the next new file gets it once a rotated one is compressed. */
uint64_t line_file_id(int fd, const char *name) {
        struct statx st;

        if (statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st) < 0)
                return 0;
        if (!(st.stx_mask & STATX_BTIME))
                st.stx_btime = (struct statx_timestamp){};

        uint64_t fields[] = {st.stx_ino, (uint64_t) st.stx_btime.tv_sec, st.stx_btime.tv_nsec};
        return checksum(fields, sizeof fields, 0) | 1;
}

int line_file_find_moved(const char *path, uint64_t id) {
        _cleanup_free_ char *folder = path_parent(path);
        _cleanup_(strv_freep) char **names = NULL;

        (void) folder_list(folder, "", &names, NULL);
        STRV_FOREACH(name, names) {
                _cleanup_free_ char *other = path_resolve(folder, *name);
                _cleanup_close_ int fd = -EBADF;

                if (line_file_id(AT_FDCWD, other) != id)
                        continue;
                fd = open(other, O_RDWR | O_CLOEXEC);
                if (fd >= 0 && line_file_id(fd, "") == id)
                        return TAKE_FD(fd);
        }
        return -ENOENT;
}

bool line_file_lacks_byte(int fd, uint64_t offset) {
        char byte = 1;

        return file_read_at(fd, &byte, 1, offset) == -ENODATA || byte == 0;
}

int line_file_extent(int fd, uint64_t length, Extent *ret) {
        size_t size = MIN(length, END_BYTES);
        char end[END_BYTES] = "";
        int r;

        r = file_read_at(fd, end, size, length - size);
        if (r < 0)
                return r;

        *ret = (Extent){
                .length = length,
                .end_checksum = checksum(end, size, 0),
                .ends_within_line = size > 0 && end[size - 1] != '\n',
        };
        return 0;
}

/* What is known of a line that may be far longer than any buffer. */
typedef struct Line {
        char head[sizeof ENVELOPE_PREFIX];
        size_t head_size;
        char last;
        bool has_hole; /* after a power cut, blocks that never reached the disk read as zeros */
} Line;

static void line_add(Line *line, const char *data, size_t size) {
        size_t n = MIN(size, sizeof line->head - 1 - line->head_size);

        if (size == 0)
                return;
        memcpy(line->head + line->head_size, data, n);
        line->head_size += n;
        line->last = data[size - 1];
        line->has_hole = line->has_hole || memchr(data, 0, size);
}

static bool line_is_ours(const Line *line, bool whole) {
        if (line->head_size == 0 || line->has_hole)
                return true;
        return whole ? strcmp(line->head, ENVELOPE_PREFIX) == 0 && line->last == '}' : line->head[0] == '{';
}

static int examine_rest(int fd, uint64_t offset, uint64_t end) {
        _cleanup_free_ char *block = offset < end ? xcalloc(1, SCAN_BYTES) : NULL;
        Line line = {};
        int r;

        for (; offset < end; offset += SCAN_BYTES) {
                size_t size = MIN(end - offset, SCAN_BYTES);
                const char *at = block, *line_end;

                r = wait_check();
                if (r >= 0)
                        r = file_read_at(fd, block, size, offset);
                if (r < 0)
                        return r;

                for (; (line_end = memchr(at, '\n', (size_t) (block + size - at))); at = line_end + 1) {
                        line_add(&line, at, (size_t) (line_end - at));
                        if (!line_is_ours(&line, true))
                                return FOUND_ADDED_TO;
                        line = (Line){};
                }
                line_add(&line, at, (size_t) (block + size - at));
        }
        return line_is_ours(&line, false) ? FOUND_INTACT : FOUND_ADDED_TO;
}

int line_file_compare(int fd, const Extent *committed) {
        struct stat st;
        Extent found;
        int r;

        if (fstat(fd, &st) < 0)
                return -errno;
        if ((uint64_t) st.st_size < committed->length)
                return FOUND_SHORTER;

        r = line_file_extent(fd, committed->length, &found);
        if (r < 0)
                return r;
        if (found.end_checksum != committed->end_checksum)
                return FOUND_REPLACED;
        return examine_rest(fd, committed->length, (uint64_t) st.st_size);
}
