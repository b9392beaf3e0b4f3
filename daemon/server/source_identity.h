#pragma once

/* Whether a source still continues the history that the ring and the destinations have. */

#include "source/source.h"
#include "state/linkage.h"

static inline SourceIdentity source_identity_of(const Linkage *l) {
        return (SourceIdentity){l->source_id, l->database_id, l->timeline};
}

/* A copy takes a destination past the ring, so a source that has all of the ring may still lack rows that were
 * copied. Fails with MSG_SOURCE_MISMATCH if its log ends, or has left the timeline of LINKAGE, before such a point. */
int source_identity_check_destinations(Source *source, ServerStatus *status, const Linkage *linkage, Error *error);

/* What the extractor would find, which may be running. Changes nothing. */
int source_identity_check(Source *source, ServerStatus *status, Error *error);
/* The part of that which needs the slot; see server/history_replay.h. Returns 0 if a running extractor does it.
 * source_identity_check() includes it only once the extractor has stopped for good, so that it never takes the slot
 * from one that starts. */
int source_identity_replay(Source *source, ServerStatus *status, Error *error);
