#pragma once

/* Tracks which destinations hold the ring, that is, still need changes in it, and the oldest position that they
 * need. */

#include "state/server_status.h"

typedef struct Retention {
        DestinationEntry *entries; /* the destinations that hold the ring */
        size_t n_entries;
        Position oldest; /* UINT64_MAX if there are none */
} Retention;

void retention_done(Retention *h);
/* Reads the current holders into H. A destination with a pending detach request is not a holder, even if its sender has
 * not yet seen the request. */
int retention_read(Retention *h, const ServerConfig *server, ServerStatus *status, Error *error);

/* Whether every destination whose position is before AWAITED is running a first copy, or applying the changes that
 * accumulated during one. */
bool retention_is_for_copies(const Retention *h, const ServerStatus *status, Position awaited);
/* Lists the destinations whose position is before AWAITED, as in "replica, edge and 7 more". */
char *retention_names(const Retention *h, Position awaited);

/* Puts a destination in the state needs-resync, with REASON as its last error. If its sender is running, leaves a
 * request for the sender to do so. */
int retention_detach(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry,
                     const Error *reason, Error *error);
