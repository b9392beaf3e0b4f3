#include "ring/allocator.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "log/trace.h"
#include "ring/consistency_check.h"
#include "ring/layout.h"
#include "state/resume_token.h"

static size_t n_queue_files(const RingAllocator *s) {
        return strv_length(s->ring.server->queue_files);
}

static bool in_transaction(const RingAllocator *s) {
        return s->address > s->record.address;
}

/* Returns the oldest position that a destination still needs. It is never past the ring's end, so a transaction that is
 * still being written is never counted as free. */
static Position oldest_hold(const RingAllocator *s) {
        return MIN(s->holds.oldest, s->record.position);
}

static void update_gauges(RingAllocator *s) {
        s->record.overflow_bytes = 0;
        for (size_t i = 0; i < s->n_segments; i++) {
                const Segment *segment = &s->segments[i];

                if (segment->file > 0)
                        s->record.current_file = segment->file;
                else
                        s->record.overflow_bytes +=
                                segment_offset(segment, i + 1 < s->n_segments ? segment[1].base : s->address);
        }
}

static int write_error(RingAllocator *s, int r, const char *verb, Error *error) {
        _cleanup_free_ char *path = segment_path(&s->ring, ring_allocator_segment(s));

        return file_error(error, r, verb, path);
}

int ring_allocator_sync(RingAllocator *s, Error *error) {
        int r;

        if (s->record.address > s->synced_address && file_sync_data(s->fd) < 0)
                return write_error(s, -errno, "sync", error);

        r = s->token.size > 0
                    ? resume_token_save(s->ring.server, s->ring.init_id, &s->token, &s->record.token_sum, error)
                    : 0;
        if (r >= 0)
                r = server_status_write_extractor(s->status, &s->record, DURABLE, error);
        if (r < 0)
                return r;

        s->synced = s->record.position;
        s->synced_address = s->record.address;
        return 0;
}

void ring_allocator_mark(RingAllocator *s) {
        s->record.address = s->address;
        s->record.segment = ring_allocator_segment(s)->base;
        s->record.segment_file = ring_allocator_segment(s)->file;
}

int ring_allocator_rewind(RingAllocator *s, Error *error) {
        /* Discard the newest segment first, so that a crash leaves no gap among the segments. */
        for (; ring_allocator_segment(s)->base > s->record.address; s->n_segments--) {
                int r = segment_discard(&s->ring, ring_allocator_segment(s), error);

                if (r < 0)
                        return r;
        }

        closep(&s->fd);
        s->fd = segment_open(&s->ring, &s->segments[s->n_segments - 1], O_RDWR, error);
        if (s->fd < 0)
                return s->fd;

        s->address = s->record.address;
        if (ring_allocator_segment(s)->file == 0 &&
            file_truncate(s->fd, segment_offset(ring_allocator_segment(s), s->address)) < 0)
                return write_error(s, -errno, "shorten", error);
        update_gauges(s);
        return 0;
}

int ring_allocator_open(RingAllocator *s, const ServerConfig *server, ServerStatus *status, Error *error) {
        _cleanup_free_ Segment *found = NULL;
        size_t n = 0, first = 0, last = 0;
        ExtractorRecord shown;
        int r;

        *s = (RingAllocator){.ring = {server, server_status_init_id(status)}, .status = status, .fd = -EBADF};

        r = server_status_read_extractor(status, &shown, &s->record, error);
        if (r >= 0)
                r = consistency_check_ring(&s->ring, status, error);
        if (r >= 0)
                r = layout_restore(&s->ring, error);
        if (r >= 0)
                r = segments_list(&s->ring, s->record.address, &found, &n, &first, &last, error);
        if (r < 0)
                return r;

        s->record.kept = found[first].base;
        s->record.segment_file = found[last].file;

        /* Readers may have read past the synced end. The new generation tells them so before any of those frames is
         * overwritten. */
        s->record.generation++;
        /* While the disk is full, each retry opens the ring again, and the status must go on saying that it is full. */
        s->record.state = shown.state == WORKER_QUEUE_FULL ? WORKER_QUEUE_FULL : WORKER_CONNECTING;
        s->record.exit_status = 0;
        s->synced_address = s->record.address;
        r = ring_allocator_sync(s, error);
        if (r >= 0)
                r = server_status_allow_unsynced_reads(status, error);

        for (size_t i = 0; r >= 0 && i < n; i++)
                if (i >= first)
                        *ARRAY_ADD(s->segments, s->n_segments) = found[i];
                else
                        r = segment_discard(&s->ring, &found[i], error);
        return r < 0 ? r : ring_allocator_rewind(s, error);
}

void ring_allocator_done(RingAllocator *s) {
        closep(&s->fd);
        s->segments = mfree(s->segments);
        buffer_done(&s->token);
        retention_done(&s->holds);
}

int ring_allocator_append(RingAllocator *s, const Frame *frame, const char *payload, Error *error) {
        const Segment *segment = ring_allocator_segment(s);
        uint64_t offset = segment_offset(segment, s->address);
        char header[FRAME_HEADER_BYTES];
        int r;

        frame_encode(frame, segment, s->address, payload, header);
        r = file_write_at(s->fd, header, sizeof header, offset);
        if (r >= 0)
                r = file_write_at(s->fd, payload, frame->size, offset + sizeof header);
        if (r < 0)
                return write_error(s, r, "write", error);

        s->address += sizeof header + frame->size;
        if (segment->file == 0)
                s->record.overflow_bytes += sizeof header + frame->size;
        return 0;
}

/* Syncs, and then forgets the oldest N segments, which every destination has received. */
static int forget_segments(RingAllocator *s, size_t n, Error *error) {
        int r;

        s->record.kept = s->segments[n].base;
        r = ring_allocator_sync(s, error);
        for (size_t i = 0; r >= 0 && i < n; i++)
                if (s->segments[i].file == 0)
                        r = segment_discard(&s->ring, &s->segments[i], error);
        if (r < 0)
                return r;

        s->n_segments -= n;
        memmove(s->segments, s->segments + n, s->n_segments * sizeof *s->segments);
        update_gauges(s);
        return 0;
}

/* Returns the number of segments up to and including the one in this queue file, or 0 if the file holds none that is in
 * use. */
static size_t segments_through(const RingAllocator *s, uint64_t file) {
        for (size_t i = 0; i < s->n_segments; i++)
                if (s->segments[i].file == file)
                        return i + 1;
        return 0;
}

static uint64_t next_file(const RingAllocator *s) {
        return s->record.current_file % n_queue_files(s) + 1;
}

/* Returns the position that every destination must have reached for the next queue file to be free. */
static Position next_file_floor(const RingAllocator *s) {
        size_t n = segments_through(s, next_file(s));

        return n > 0 ? s->segments[n].floor : 0;
}

/* FILE is the next queue file, which must be free, or 0 for an overflow file. */
static int swap(RingAllocator *s, uint64_t file, Position floor, Error *error) {
        Segment next = {.file = file,
                        .previous = ring_allocator_segment(s)->base,
                        .previous_file = ring_allocator_segment(s)->file,
                        .floor = floor};
        bool between = !in_transaction(s);
        int r, fd;

        /* Syncing the status file also makes durable the senders' positions, from which the next file was found to be
         * free. */
        r = ring_allocator_append(s, &(Frame){.type = FRAME_END, .floor = floor}, "", error);
        if (r >= 0 && file_sync_data(s->fd) < 0)
                r = write_error(s, -errno, "sync", error);
        if (r < 0)
                return r;
        s->synced_address = s->record.address;

        r = forget_segments(s, file > 0 ? segments_through(s, file) : 0, error);
        if (r < 0)
                return r;

        next.base = s->address;
        fd = segment_begin(&s->ring, &next, error);
        if (fd < 0)
                return fd;

        closep(&s->fd);
        s->fd = fd;
        *ARRAY_ADD(s->segments, s->n_segments) = next;
        update_gauges(s);
        if (between)
                ring_allocator_mark(s);

        if (file > 0)
                trace_event("swap", "to queue file %" PRIu64, file);
        else
                trace_event("swap", "to an overflow file");
        return 1;
}

/* The caller must have just read the destinations' positions into s->holds. */
static int remove_sent_overflow(RingAllocator *s, Error *error) {
        size_t n = 0;

        for (size_t i = 0; i + 1 < s->n_segments && s->segments[i + 1].floor <= oldest_hold(s); i++)
                if (s->segments[i].file == 0)
                        n = i + 1;
        return n > 0 ? forget_segments(s, n, error) : 0;
}

static int must_wait(RingAllocator *s, Position awaited, bool at_limit) {
        s->record.awaited = awaited;
        s->at_limit = at_limit;
        return -ENOBUFS;
}

static int limit_reached(RingAllocator *s, Error *error) {
        const ServerConfig *server = s->ring.server;

        /* Between transactions, any file that is freed helps. */
        for (size_t i = 1; i < s->n_segments && !in_transaction(s); i++)
                if (s->segments[i].floor > oldest_hold(s))
                        return must_wait(s, s->segments[i].floor, true);

        /* A transaction that began in an overflow file may fit if it is aborted and begun again in a queue file. */
        bool shares_overflow = s->segments[0].file == 0 && s->segments[0].base < s->record.address;
        if (oldest_hold(s) < s->record.last_commit || (in_transaction(s) && shares_overflow))
                return must_wait(s, s->record.last_commit, true);

        error_fill(error, -EFBIG, MSG_QUEUE_OVERFLOW_LIMIT,
                   "A transaction of %s does not fit in the ring and the %s that overflowsize allows beyond it.",
                   server->name, FORMAT_BYTES(server->overflow_bytes));
        error_hint(
                error,
                "Raise overflowsize and start the extractor again, or raise queuesize and run hdectl resize %s. The source still has the transaction.",
                server->name);
        return -EFBIG;
}

int ring_allocator_reserve(RingAllocator *s, uint64_t size, Position floor, Error *error) {
        const ServerConfig *server = s->ring.server;
        const Segment *segment = ring_allocator_segment(s);
        bool empty = s->address == segment->base, overflowing = segment->file == 0;
        int r;

        size += FRAME_HEADER_BYTES; /* for the FRAME_END */

        /* An overflow file grows to take one frame of any size. */
        bool fits = segment_offset(segment, s->address) + size <= server->queue_file_bytes || (overflowing && empty);
        if (fits && (!overflowing || (in_transaction(s) && s->record.overflow_bytes + size <= server->overflow_bytes)))
                return 0;

        r = retention_read(&s->holds, server, s->status, error);
        if (r >= 0)
                r = remove_sent_overflow(s, error);
        if (r < 0)
                return r;

        bool fits_a_file = SEGMENT_HEADER_BYTES + size <= server->queue_file_bytes;
        bool next_is_free = next_file_floor(s) <= oldest_hold(s);

        /* A transaction begins in a queue file if it can, so that a destination that is down fills the ring and not the
         * disk. */
        if (next_is_free && (fits_a_file || (overflowing && !empty && !in_transaction(s))))
                return swap(s, next_file(s), floor, error);
        if (!next_is_free && !in_transaction(s) && !retention_is_for_copies(&s->holds, s->status, next_file_floor(s)))
                return must_wait(s, next_file_floor(s), false);

        if (s->record.overflow_bytes + size + (fits ? 0 : SEGMENT_HEADER_BYTES) > server->overflow_bytes)
                return limit_reached(s, error);
        return fits ? 0 : swap(s, 0, floor, error);
}

uint64_t ring_allocator_room(const RingAllocator *s) {
        size_t i = s->n_segments - 1;

        while (i > 0 && s->segments[i].floor > oldest_hold(s))
                i--;
        return LESS_BY(n_queue_files(s) * s->ring.server->queue_file_bytes, s->address - s->segments[i].base);
}

int ring_allocator_poll(RingAllocator *s, Error *error) {
        int r = retention_read(&s->holds, s->ring.server, s->status, error);

        if (r < 0)
                return r;
        return oldest_hold(s) >= s->record.awaited ||
               (!s->at_limit && retention_is_for_copies(&s->holds, s->status, s->record.awaited));
}

int ring_allocator_tidy(RingAllocator *s, Position *ret_awaited, Error *error) {
        size_t n_free = n_queue_files(s);
        int r = 0;

        /* If the destinations last needed only the file that is being written, reading their positions again cannot
         * free anything. */
        if (s->record.overflow_bytes > 0 || !s->holds.entries || oldest_hold(s) < ring_allocator_segment(s)->floor)
                r = retention_read(&s->holds, s->ring.server, s->status, error);

        if (r >= 0 && ring_allocator_segment(s)->file == 0 && !in_transaction(s) &&
            next_file_floor(s) <= oldest_hold(s))
                r = swap(s, next_file(s), s->record.last_commit, error);
        if (r >= 0)
                r = remove_sent_overflow(s, error);
        if (r < 0)
                return r;

        *ret_awaited = 0;
        for (size_t i = s->n_segments; i-- > 0;) {
                bool current = i + 1 == s->n_segments;

                if (!current && s->segments[i + 1].floor <= oldest_hold(s))
                        break;
                n_free -= s->segments[i].file > 0;
                if (!current)
                        *ret_awaited = MIN(s->segments[i + 1].floor, s->record.last_commit);
        }
        return (int) n_free;
}
