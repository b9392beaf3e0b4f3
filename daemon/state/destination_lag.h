#pragma once

/* Whether a destination has caught up, or else why not. Every command that waits for a sender asks this. */

#include "state/server_status.h"

typedef enum LagCause {
        LAG_NONE,
        LAG_REQUEST,   /* the sender has yet to take up a resync, a repair, a retry or a purge */
        LAG_DETACHED,  /* the ring has gone on without the destination, or is about to */
        LAG_COPY,      /* a table is not copied or altered as the prep file has it */
        LAG_SENDER,    /* the ring has changes that the destination lacks */
        LAG_EXTRACTOR, /* the destination has all of the ring, which has not reached the goal */
} LagCause;

/* Which requests are waiting for the sender. They must be read before its record: the sender removes a request only
 * once the record shows the work that follows from it. */
typedef struct PendingRequests {
        bool resync, detach;
} PendingRequests;

PendingRequests pending_requests_read(const ServerConfig *server, const char *destination);

/* The destination has caught up once it has all tables of the prep file from PREP_USEC, and all transactions up to
 * GOAL. */
LagCause destination_lag_cause(const DestinationRecord *record, PendingRequests requests, const ExtractorRecord *ring,
                               uint64_t prep_usec, Position goal);
