#pragma once

/* Who holds the ring, and how far back. */

#include "state/server_status.h"

typedef struct Retention {
        DestinationEntry *entries; /* those that hold it */
        size_t n_entries;
        Position oldest; /* UINT64_MAX if there are none */
} Retention;

void retention_done(Retention *h);
/* Replaces what H has. One that was asked to detach holds nothing, even if its sender has not answered. */
int retention_read(Retention *h, const ServerConfig *server, ServerStatus *status, Error *error);

/* Whether all who are before AWAITED are at work on a first copy, or on what piled up behind it. */
bool retention_is_for_copies(const Retention *h, const ServerStatus *status, Position awaited);
/* "replica, edge and 7 more" */
char *retention_names(const Retention *h, Position awaited);

/* Makes a destination needs-resync, with REASON as its last error: at once, or by a request if its sender runs. */
int retention_detach(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry,
                     const Error *reason, Error *error);
