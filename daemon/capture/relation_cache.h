#pragma once

/* Compares each table definition in the source's log with the prep file, and converts its changes for the ring. One
 * such definition, with the columns that a table had at some time, is called a shape. */

#include "change/change.h"
#include "config/prep.h"
#include "ring/writer.h"

typedef struct RelationCache {
        Map by_address; /* the key is the address of the Table that the source gave */
} RelationCache;

/* Empties the cache. Called for a new prep file or a new connection. */
void relation_cache_done(RelationCache *s);

/* Adds CHANGE to the ring. Returns 0 if PREP does not ask for it, else 1. Fails with KFRB00866-E if the table has
 * changed since PREP was made. */
int relation_cache_add(RelationCache *s, const PrepServer *prep, RingWriter *writer, const Change *change,
                       Error *error);
