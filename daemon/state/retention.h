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

/* What becomes of a destination that the ring goes on without. */
typedef enum Detachment {
        DETACH_UNTIL_RESYNC, /* it is in the state needs-resync until the operator acts */
        DETACH_UNTIL_BACK,   /* its sender keeps trying it, and repairs it when it answers */
} Detachment;

/* Has the ring go on without a destination, with REASON as its last error. If its sender is running, leaves a request
 * for the sender to record that. */
int retention_detach(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry, Detachment kind,
                     const Error *reason, Error *error);
/* Changes RECORD as the pending request to detach destination NAME says. Returns 0 if there is no such request, and
 * otherwise 1, with the stamp for request_finish() in RET_STAMP, which may be NULL. */
int retention_read_detach_request(const ServerConfig *server, const char *name, DestinationRecord *record,
                                  uint64_t *ret_stamp, Error *error);
