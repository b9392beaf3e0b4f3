#pragma once

/* Whether a source still continues the history that the ring and the destinations have. */

#include "source/source.h"
#include "state/linkage.h"

/* A copy takes a destination past the ring, so a source that has all of the ring may still lack rows that were
 * copied. Fails with MSG_SOURCE_MISMATCH if its log ends, or has left the timeline of LINKAGE, before such a point. */
int source_identity_check_destinations(Source *source, ServerStatus *status, const Linkage *linkage, Error *error);

/* Makes the checks of the source's history that the extractor makes at its start. Changes nothing, and works while
 * the extractor runs. */
int source_identity_check(Source *source, ServerStatus *status, Error *error);
/* The part of source_identity_check() that needs the slot; see server/history_replay.h. Returns 0 if an extractor is
 * running, since that checks for itself. source_identity_check() calls this only once the extractor has stopped for
 * good, so that it never takes the slot from an extractor that is starting. */
int source_identity_replay(Source *source, ServerStatus *status, Error *error);
