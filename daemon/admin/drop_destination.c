#include "admin/drop_destination.h"

#include "apply/parked_rows.h"
#include "apply/rejected_rows.h"
#include "mirror/report.h"
#include "state/request.h"
#include "state/stop_marker.h"

int drop_destination_state(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry,
                           Error *error) {
        static const RequestKind kinds[] = {REQUEST_RESYNC, REQUEST_SKIP, REQUEST_INHERIT, REQUEST_DETACH};
        int r;

        r = rejected_rows_remove(server, entry->name, error);
        if (r >= 0)
                r = parked_rows_forget(server, entry->name, error);
        if (r >= 0)
                r = mirror_report_write(server, entry->name, &(MirrorReport){}, error);
        if (r >= 0)
                r = stop_marker_set(server, entry->name, false, error);
        if (r >= 0)
                r = stop_marker_sync(server, error);
        FOREACH_ARRAY(kind, kinds, ELEMENTSOF(kinds))
                if (r >= 0)
                        r = request_finish(server, entry->name, *kind, 0, error);

        /* The record is removed last. If a file were left behind without it, a later destination of the same name would
         * use that file.
         * */
        return r < 0 ? r : server_status_remove(status, entry->index, error);
}
