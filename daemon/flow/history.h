#pragma once

/* Whether a source still continues the history that the ring and the destinations have. */

#include "queue/linkage.h"
#include "source/source.h"

static inline SourceIdentity history_identity(const Linkage *l) {
        return (SourceIdentity){l->source_id, l->database_id, l->timeline};
}

/* A copy takes a destination past the ring, so a source that has all of the ring may still lack rows that were
 * copied. Fails with MSG_SOURCE_MISMATCH if its log ends, or has left the timeline of LINKAGE, before such a point. */
int history_check_destinations(Source *source, ServerStatus *status, const Linkage *linkage, Error *error);

/* What the extractor would find, which may be running. Changes nothing. */
int history_check(Source *source, ServerStatus *status, Error *error);
/* The part of that which needs the slot; see flow/replay.h. Returns 0 if a running extractor does it. history_check()
 * includes it only once the extractor has stopped for good, so that it never takes the slot from one that starts. */
int history_replay(Source *source, ServerStatus *status, Error *error);
