#include "state/retention.h"

#include "base/strv.h"
#include "state/failure_marker.h"
#include "state/request.h"

#define NAMES_SHOWN_MAX 10
/* The argument of a REQUEST_DETACH for DETACH_UNTIL_BACK. A request for DETACH_UNTIL_RESYNC has no arguments, so
 * request_put() lets it prevail, whichever comes first. */
#define UNTIL_BACK "until back"

void retention_done(Retention *h) {
        free(h->entries);
        *h = (Retention){};
}

int retention_read(Retention *h, const ServerConfig *server, ServerStatus *status, Error *error) {
        _cleanup_(strv_freep) char **detached = request_list(server, REQUEST_DETACH);
        DestinationEntry *entries = NULL;
        size_t n = 0;
        int r;

        r = server_status_list(status, &entries, &n, error);
        if (r < 0)
                return r;

        retention_done(h);
        *h = (Retention){.entries = entries, .oldest = UINT64_MAX};
        FOREACH_ARRAY(entry, entries, n) {
                if (!entry->record.holding || strv_contains(detached, entry->name))
                        continue;
                if (entry->record.copy_floor > 0)
                        entry->record.position = MIN(entry->record.position, entry->record.copy_floor);
                h->oldest = MIN(h->oldest, entry->record.position);
                h->entries[h->n_entries++] = *entry;
        }
        return 0;
}

bool retention_is_for_copies(const Retention *h, const ServerStatus *status, Position awaited) {
        FOREACH_ARRAY(entry, h->entries, h->n_entries) {
                uint64_t state = entry->record.state;

                if (entry->record.position >= awaited)
                        continue;
                if (!entry->record.catching_up)
                        return false;
                if (state != WORKER_WAITING && !((state == WORKER_COPYING || state == WORKER_RUNNING) &&
                                                 server_status_is_locked(status, entry->index)))
                        return false;
        }
        return true;
}

char *retention_names(const Retention *h, Position awaited) {
        Buffer b = {};
        size_t n = 0;

        FOREACH_ARRAY(entry, h->entries, h->n_entries)
                if (entry->record.position < awaited && n++ < NAMES_SHOWN_MAX)
                        buffer_printf(&b, "%s%s", n > 1 ? ", " : "", entry->name);
        if (n > NAMES_SHOWN_MAX)
                buffer_printf(&b, " and %zu more", n - NAMES_SHOWN_MAX);
        return buffer_take_string(&b);
}

static void record_detach(DestinationRecord *record, Detachment kind) {
        record->heals = kind == DETACH_UNTIL_BACK && (record->holding || record->heals);
        record->n_detachments += record->heals && record->holding;
        record->holding = false;
}

int retention_detach(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry, Detachment kind,
                     const Error *reason, Error *error) {
        DestinationRecord record;
        int r;

        /* An earlier request for a resync must not bring the destination back. */
        r = kind == DETACH_UNTIL_RESYNC ? request_finish(server, entry->name, REQUEST_RESYNC, 0, error) : 0;
        if (r < 0)
                return r;

        r = server_status_lock(status, entry->index, NULL);
        if (r < 0)
                return request_put(server, entry->name, REQUEST_DETACH,
                                   kind == DETACH_UNTIL_BACK ? (char *[]){UNTIL_BACK, NULL} : NULL, error);

        r = server_status_read_destination(status, entry->index, &record, error);
        if (r >= 0) {
                record_detach(&record, kind);

                /* A sender that has failed must be started before it can repair anything, so its error stays. */
                if (!record.heals || !failure_lasts(&record)) {
                        record.state = record.heals ? WORKER_CONNECTING : WORKER_NEEDS_RESYNC;
                        record.exit_status = record.heals ? 0 : EXIT_DATA;
                        server_status_write_error(status, entry->index, reason);
                }
                r = server_status_write_destination(status, entry->index, &record, DURABLE, error);
        }
        server_status_unlock(status, entry->index);
        return r;
}

int retention_read_detach_request(const ServerConfig *server, const char *name, DestinationRecord *record,
                                  uint64_t *ret_stamp, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        uint64_t stamp = 0;
        int r;

        /* The ring goes on without the destination as soon as the file exists, even if it is damaged. */
        r = request_get(server, name, REQUEST_DETACH, &arguments, &stamp, error);
        if (r == -EBADMSG && error)
                error_done(error);
        if (r <= 0 && r != -EBADMSG)
                return r;

        record_detach(record, strv_contains(arguments, UNTIL_BACK) ? DETACH_UNTIL_BACK : DETACH_UNTIL_RESYNC);
        if (ret_stamp)
                *ret_stamp = stamp;
        return 1;
}
