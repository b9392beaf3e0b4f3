#pragma once

/* What a REQUEST_RESYNC asks of a sender: which tables to empty and copy again, and which to mend. To mend a table is
 * to compare it with a snapshot, write only what differs, and follow it from there. */

#include "send/session/session.h"

/* Asks for the tables with these LABELS to be mended. With none, all are, and the sender takes its position from the
 * ring's present end, whatever it or the destination has stored. A destination that cannot be compared is copied again
 * instead. Of an insertonly table, only the rows that are missing are written. With copy = false, a table is made equal
 * to the source's like any other. */
int resync_request_request_repair(const ServerConfig *server, const char *destination, char *const *labels,
                                  Error *error);
/* The same for all tables that hde has written at the destination. Any other gets a first copy, which refuses to
 * replace rows. */
int resync_request_request_repair_known(const ServerConfig *server, const char *destination, Error *error);
/* Asks for the parked rows to be brought up to date from the source. */
int resync_request_request_retry(const ServerConfig *server, const char *destination, Error *error);
/* Asks for the withdrawn tables with these ids in the ledger to be emptied. There is at least one. */
int resync_request_request_purge(const ServerConfig *server, const char *destination, const uint64_t *ids, size_t n_ids,
                                 Error *error);

/* Whether a request with these ARGUMENTS leaves no table as it is. */
bool resync_request_is_of_all(char *const *arguments);

/* For the sender: carries out a request to detach, or one of those above. Fails with MSG_NEEDS_RESYNC while the
 * destination is detached. */
int resync_request_take(Session *s, Error *error);
