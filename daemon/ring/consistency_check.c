#include "ring/consistency_check.h"

#include "base/strv.h"
#include "state/corruption_errors.h"

int consistency_check_ring(const Ring *ring, ServerStatus *status, Error *error) {
        _cleanup_free_ Segment *segments = NULL;
        size_t n = 0, first = 0, last = 0;
        ExtractorRecord before, after;
        Segment missing;
        int r;

        r = server_status_read_extractor(status, NULL, &before, error);
        if (r < 0)
                return r;

        r = segments_list(ring, before.address, &segments, &n, &first, &last, error);
        if (r < 0 && r != -ERANGE)
                return r;
        if (r < 0 || segments[last].base != before.segment)
                missing = (Segment){.file = before.segment_file, .base = before.segment};
        else
                missing = (Segment){.file = segments[first].previous_file, .base = segments[first].previous};

        /* The extractor updates the status file before it reuses a segment, so a second read shows whether this one is
         * still needed. */
        r = server_status_read_extractor(status, NULL, &after, error);
        if (r < 0 || missing.base == 0 || missing.base < after.kept || after.generation != before.generation)
                return r;

        if (missing.file > strv_length(ring->server->queue_files))
                missing.file = 0;
        return segment_damaged(ring, &missing,
                               missing.file > 0 ? "is of another lap than the status file says" : "is missing", error);
}

int consistency_check_status(const ServerConfig *server, ServerStatus *status, const Linkage *linkage, Error *error) {
        _cleanup_free_ char *path = server_status_path(server);
        ExtractorRecord synced;
        int r;

        r = server_status_read_extractor(status, NULL, &synced, error);
        if (r < 0 || synced.position >= linkage->released)
                return r;
        return server_file_damaged(server->name, path, "is older than the linkage file beside it", error);
}
