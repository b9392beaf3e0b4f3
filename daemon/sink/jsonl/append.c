/* Copying committed lines from the spool to the file, which may be rotated at any moment. */

#include <sys/stat.h>

#include "base/file.h"
#include "base/wait.h"
#include "sink/jsonl/jsonl.h"

/* The sender checks for a rotation between writes of about this size. */
#define WRITE_BYTES (256 * KIB)
/* After this much, the lines are synced and leave the spool. */
#define CHECKPOINT_BYTES (16 * MIB)

/* Takes the pending lines from OFFSET on out of the file again. */
static void take_back(JsonlSink *s, uint64_t offset) {
        uint64_t length = s->length - (s->appended - offset);
        struct stat st;

        /* Someone else may have truncated it further. */
        if (fstat(s->fd, &st) >= 0 && (uint64_t) st.st_size >= length && file_truncate(s->fd, length) >= 0)
                (void) spool_note(&s->spool, &s->record.pending, offset);
}

/* Makes what has been appended a part of the record's extent. It must end with a whole line. */
static int checkpoint(JsonlSink *s, Error *error) {
        int r;

        if (s->length == s->record.extent.length)
                return 0;

        /* After a failed sync, the lines may still be readable without being on the disk. They are written anew. */
        r = file_sync_data(s->fd);
        if (r < 0) {
                take_back(s, s->record.pending.from);
                return sink_io_error(error, r, "sync", s->path);
        }

        r = line_file_extent(s->fd, s->length, &s->record.extent);
        if (r == -ENODATA)
                return jsonl_refuse_changed_file(s, FOUND_TRUNCATED, error);
        if (r < 0)
                return sink_io_error(error, r, "read", s->path);

        s->record.pending.from = s->appended;
        return checkpoint_file_write(s->side_path, &s->side_fd, &s->record, error);
}

int jsonl_follow_rotation(JsonlSink *s, Error *error) {
        struct stat st;
        int r;

        assert(s->fd >= 0);

        if (!file_is_at(s->fd, s->path)) {
                r = checkpoint(s, error);
                return r < 0 ? r : jsonl_attach(s, /* afresh= */ false, error);
        }

        if (fstat(s->fd, &st) < 0)
                return sink_io_error(error, -errno, "use", s->path);
        if ((uint64_t) st.st_size == s->length)
                return 0;
        return jsonl_refuse_changed_file(s, (uint64_t) st.st_size < s->length ? FOUND_TRUNCATED : FOUND_ADDED_TO,
                                         error);
}

/* Appends at least N_BYTES, if there are so many, and up to the end of a line. */
static int append_lines(JsonlSink *s, uint64_t n_bytes, Error *error) {
        uint64_t start = s->appended, position = s->length, end;
        int r;

        r = spool_line_end(&s->spool, &s->record.pending, start + n_bytes, &end);
        if (r < 0)
                return sink_io_error(error, r, "read", s->spool_path);

        r = spool_copy(&s->spool, &s->appended, end, s->fd, s->length);
        s->length += s->appended - start;

        /* If the file was truncated just before or during the write, it has the right length, but begins with a hole.
         */
        if (s->length > 0 && line_file_lacks_byte(s->fd, LESS_BY(position, 1)))
                return jsonl_refuse_changed_file(s, FOUND_TRUNCATED, error);
        if (r >= 0)
                return 0;

        /* Whoever frees space on a full disk is likely to move this file away, so it must not end in half a line. */
        if (spool_line_start(&s->spool, &s->record.pending, s->appended, &start) >= 0)
                take_back(s, start);
        return sink_io_error(error, r, "write", s->path);
}

/* A file that someone else began may lack its last line break. */
static int end_foreign_line(JsonlSink *s, Error *error) {
        int r;

        if (!s->record.extent.ends_within_line)
                return 0;

        r = file_write_at(s->fd, "\n", 1, s->length);
        if (r < 0)
                return sink_io_error(error, r, "write", s->path);
        s->length++;
        return checkpoint(s, error);
}

static int append_next(JsonlSink *s, Error *error) {
        int r;

        r = jsonl_follow_rotation(s, error);
        if (r >= 0)
                r = end_foreign_line(s, error);
        if (r >= 0)
                r = append_lines(s, WRITE_BYTES, error);
        if (r < 0 || s->length - s->record.extent.length < CHECKPOINT_BYTES)
                return r;

        r = checkpoint(s, error);
        if (r < 0)
                return r;
        spool_release(&s->spool, s->appended);
        return wait_check();
}

int jsonl_append_pending(JsonlSink *s, Error *error) {
        const PendingLines *pending = &s->record.pending;
        int r = 0;

        /* The last sender may have been killed within a line, which has to end in the same file. */
        if (s->appended > pending->from)
                r = append_lines(s, 0, error);
        while (r >= 0 && s->appended < pending->to)
                r = append_next(s, error);
        if (r >= 0)
                r = checkpoint(s, error);
        if (r >= 0)
                spool_clear(&s->spool);
        return r;
}
