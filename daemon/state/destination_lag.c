#include "state/destination_lag.h"

#include "state/request.h"

PendingRequests pending_requests_read(const ServerConfig *server, const char *destination) {
        return (PendingRequests){request_is_pending(server, destination, REQUEST_RESYNC),
                                 request_is_pending(server, destination, REQUEST_DETACH)};
}

LagCause destination_lag_cause(const DestinationRecord *record, PendingRequests requests, const ExtractorRecord *ring,
                               uint64_t prep_usec, Position goal) {
        if (requests.resync)
                return LAG_REQUEST;
        if (requests.detach || !record->holding)
                return LAG_DETACHED;
        if (record->prep_usec != prep_usec)
                return LAG_COPY;
        if (record->position >= goal)
                return LAG_NONE;

        /* A destination that has the ring's last transaction needs no commit to be as far as the ring is. */
        if (record->position < ring->last_commit)
                return LAG_SENDER;
        return ring->position >= goal ? LAG_NONE : LAG_EXTRACTOR;
}
