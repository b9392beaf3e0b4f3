#include "ring/frame_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "ring/consistency_check.h"

#define READ_AHEAD_BYTES (256 * KIB)

void frame_reader_init(FrameReader *r, const ServerConfig *server, ServerStatus *status) {
        *r = (FrameReader){.ring = {server, server_status_init_id(status)}, .status = status, .fd = -EBADF};
}

void frame_reader_done(FrameReader *r) {
        closep(&r->fd);
        buffer_done(&r->window);
}

int ring_overtaken(const ServerConfig *server, Error *error) {
        return error_set(error, -ERANGE, MSG_QUEUE_OVERTAKEN,
                         "The ring of %s no longer has the changes that were to be read.", server->name);
}

int frame_reader_refresh(FrameReader *r, ExtractorRecord *ret, Error *error) {
        bool may_read_unsynced = server_status_allows_unsynced_reads(r->status), restarted;
        ExtractorRecord newest, synced;
        int k;

        k = server_status_read_extractor(r->status, &newest, &synced, error);
        if (k < 0)
                return k;

        /* Frames that are written but not yet synced match the source's log, and may be sent at once while the
         * extractor runs. If the extractor is gone, the machine may have lost power in the middle of a write, so read
         * only up to the synced end. */
        if (newest.address > synced.address && !may_read_unsynced)
                newest = synced;

        restarted = r->end > 0 && (newest.generation != r->generation || newest.address < r->end);
        r->generation = newest.generation;
        r->end = newest.address;
        r->synced = synced.address;
        if (ret)
                *ret = newest;
        return restarted ? -ERESTART : 0;
}

int frame_reader_open(FrameReader *r, const Segment *segment, Error *error) {
        closep(&r->fd);
        buffer_reset(&r->window);

        r->segment = *segment;
        r->fd = segment_open(&r->ring, &r->segment, O_RDONLY, error);
        if (r->fd >= 0 && r->segment.base == segment->base)
                return 0;
        if (r->fd < 0 && r->fd != -ENOENT)
                return r->fd;

        closep(&r->fd);
        return ring_overtaken(r->ring.server, error);
}

/* A restarted extractor raises the generation before it overwrites anything. So if the generation is unchanged, the
 * bytes that were read before this check are valid. */
static int check_generation(FrameReader *r, Error *error) {
        ExtractorRecord synced;
        int k = server_status_read_extractor(r->status, NULL, &synced, error);

        return k >= 0 && synced.generation != r->generation ? -ERESTART : k;
}

int frame_reader_explain_gap(FrameReader *r, Error *error) {
        int k = consistency_check_ring(&r->ring, r->status, error);

        return k < 0 ? k : ring_overtaken(r->ring.server, error);
}

int frame_reader_open_next(FrameReader *r, uint64_t address, Error *error) {
        int k = -ERANGE;

        for (size_t file = 0; file <= strv_length(r->ring.server->queue_files) && k == -ERANGE; file++)
                k = frame_reader_open(r, &(Segment){.file = file, .base = address}, error);
        if (k == -ERANGE && check_generation(r, NULL) == -ERESTART)
                return -ERESTART;
        return k == -ERANGE ? frame_reader_explain_gap(r, error) : k;
}

/* Reads SIZE bytes at ADDRESS into the window. Fails with -ENODATA if the ring or the file ends before that. */
static int fill(FrameReader *r, uint64_t address, size_t size, const char **ret, Error *error) {
        if (address < r->window_address || address + size > r->window_address + r->window.size) {
                uint64_t offset = segment_offset(&r->segment, address), available;
                _cleanup_free_ char *path = NULL;
                struct stat st;
                int k;

                buffer_reset(&r->window);
                k = fstat(r->fd, &st) < 0 ? -errno : 0;
                available = k < 0 ? 0 : MIN(LESS_BY(r->end, address), LESS_BY((uint64_t) st.st_size, offset));
                if (k >= 0 && size > available)
                        return -ENODATA;

                available = MIN(available, MAX(size, READ_AHEAD_BYTES));
                if (k >= 0)
                        k = file_read_at(r->fd, buffer_reserve(&r->window, available), available, offset);
                if (k < 0) {
                        path = segment_path(&r->ring, &r->segment);
                        return file_error(error, k, "read", path);
                }

                k = address + available > r->synced ? check_generation(r, error) : 0;
                if (k < 0)
                        return k;
                r->window.size = available;
                r->window_address = address;
        }

        *ret = r->window.data + (address - r->window_address);
        return 0;
}

static int explain_bad_frame(FrameReader *r, uint64_t address, Error *error) {
        _cleanup_free_ char *what = NULL;
        Segment now = r->segment;
        _cleanup_close_ int fd = segment_open(&r->ring, &now, O_RDONLY, error);

        if (address >= r->synced && check_generation(r, NULL) == -ERESTART)
                return -ERESTART;
        if (fd == -ENOENT || (fd >= 0 && now.salt != r->segment.salt))
                return ring_overtaken(r->ring.server, error);
        if (fd < 0)
                return fd;

        what = xasprintf("is damaged at byte %" PRIu64, segment_offset(&r->segment, address));
        return segment_damaged(&r->ring, &r->segment, what, error);
}

int frame_reader_get(FrameReader *r, uint64_t address, Frame *ret, Cursor *ret_payload, Error *error) {
        const char *bytes = NULL;
        int k;

        k = address < r->segment.base ? -ENODATA : fill(r, address, FRAME_HEADER_BYTES, &bytes, error);
        if (k >= 0)
                k = fill(r, address, FRAME_HEADER_BYTES + frame_decode(bytes).size, &bytes, error);
        if (k == -ENODATA || (k >= 0 && !frame_is_whole(&r->segment, address, bytes)))
                return explain_bad_frame(r, address, error);
        if (k < 0)
                return k;

        *ret = frame_decode(bytes);
        *ret_payload = cursor_of(bytes + FRAME_HEADER_BYTES, ret->size);
        return 0;
}
