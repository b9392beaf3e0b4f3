#pragma once

/* Finds files whose checksums are right but which are older or newer than the rest, as when one was restored from a
 * backup. Both functions may be called while the extractor runs, and fail with MSG_FILE_DAMAGED. */

#include "ring/segment.h"
#include "state/linkage.h"

/* Checks that every segment which the extractor still needs exists. */
int consistency_check_ring(const Ring *ring, ServerStatus *status, Error *error);
/* Checks that the status file reaches the position that was released to the source. The caller has read LINKAGE before
 * the call. */
int consistency_check_status(const ServerConfig *server, ServerStatus *status, const Linkage *linkage, Error *error);
