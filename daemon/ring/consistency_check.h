#pragma once

/* Finds files that are whole by their checksums, but of another time than the rest, as when one was put back from a
 * backup. Both functions may be called while the extractor runs, and fail with MSG_FILE_DAMAGED. */

#include "ring/segment.h"
#include "state/linkage.h"

/* Whether every segment that the extractor keeps is there. */
int consistency_check_ring(const Ring *ring, ServerStatus *status, Error *error);
/* Whether the status file reaches as far as the source was told, going by LINKAGE, which was read before the call. */
int consistency_check_status(const ServerConfig *server, ServerStatus *status, const Linkage *linkage, Error *error);
