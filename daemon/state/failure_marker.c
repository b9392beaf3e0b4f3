#include "state/failure_marker.h"

#include "base/strv.h"
#include "state/stop_marker.h"

bool failure_lasts(const DestinationRecord *record) {
        return (record->state == WORKER_FAILED || record->state == WORKER_NEEDS_RESYNC) &&
               (record->exit_status == EXIT_DATA || record->exit_status == EXIT_CONFIG);
}

static int clear_failure(ServerStatus *status, size_t index, Error *error) {
        DestinationRecord record;
        int r;

        if (server_status_lock(status, index, NULL) < 0)
                return 0;

        r = server_status_read_destination(status, index, &record, error);
        if (r >= 0 && failure_lasts(&record) && (record.holding || record.heals)) {
                record.state = WORKER_WAITING;
                record.exit_status = 0;
                r = server_status_write_destination(status, index, &record, UNSYNCED, error);
        }
        server_status_unlock(status, index);
        return r;
}

int failure_markers_clear(const ServerConfig *server, const char *destination, Error *error) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_free_ DestinationEntry *entries = NULL;
        size_t n = 0;
        int r;

        r = server_status_open(server, true, &status, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = server_status_list(status, &entries, &n, error);
        FOREACH_ARRAY(entry, entries, n)
                if (r >= 0 && failure_lasts(&entry->record) &&
                    (isempty(destination) || streq(destination, entry->name)) &&
                    !stop_marker_is_set(server, entry->name))
                        r = clear_failure(status, entry->index, error);
        return r;
}
