#pragma once

/* Holds the shapes that the source's log gives against the prep file, and turns their changes into the ring's. */

#include "change/change.h"
#include "config/prep.h"
#include "ring/writer.h"

typedef struct RelationCache {
        Map by_address; /* of the log's shape */
} RelationCache;

/* Forgets all, for a new prep file or a new connection. */
void relation_cache_done(RelationCache *s);

/* Adds CHANGE to the ring. Returns 0 if PREP does not ask for it, else 1. Fails with KFRB00866-E if the table has
 * changed since PREP was made. */
int relation_cache_add(RelationCache *s, const PrepServer *prep, RingWriter *writer, const Change *change,
                       Error *error);
