#include "flow/orphan.h"

#include "flow/parked_rows.h"
#include "flow/refusal.h"
#include "queue/request.h"
#include "queue/stopped.h"

int orphan_forget(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry, Error *error) {
        static const RequestKind kinds[] = {REQUEST_RESYNC, REQUEST_SKIP, REQUEST_INHERIT, REQUEST_DETACH};
        int r;

        r = refusal_remove(server, entry->name, error);
        if (r >= 0)
                r = parked_rows_forget(server, entry->name, error);
        if (r >= 0)
                r = stopped_mark(server, entry->name, false, error);
        if (r >= 0)
                r = stopped_sync(server, error);
        FOREACH_ARRAY(kind, kinds, ELEMENTSOF(kinds))
                if (r >= 0)
                        r = request_finish(server, entry->name, *kind, 0, error);

        /* The record goes last: whatever outlived it would pass to the next destination of that name. */
        return r < 0 ? r : server_status_remove(status, entry->index, error);
}
