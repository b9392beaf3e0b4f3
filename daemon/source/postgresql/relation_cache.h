#pragma once

/* The WAL describes a table by the names and types of its columns alone. This completes such a description from the
 * known definitions between which it lies, so that the columns have ids, NOT NULL and their place in the key. */

#include "change/change.h"
#include "change/table_pool.h"
#include "config/prep.h"
#include "source/postgresql/types/guard.h"

/* One description of a table in the WAL. */
typedef struct CachedRelation {
        Position valid_until;   /* a later transaction must be compared with other definitions */
        const PrepTable *known; /* NULL for a table that is not replicated */
        char *difference;       /* how it differs from the known definition, if it is later than the prep file */
        bool ambiguous;         /* its columns cannot be matched with the catalogue's */
        /* Its rows are identified by a column that was dropped since, and may have been rewritten before that. */
        bool unfindable;
        bool has_condition; /* see extension_tables.c */
        /* It is not the table's present definition, and a destination that gets it may stay altered by it. */
        bool is_outdated;
        /* The last transaction that has had such a schema event for it. */
        Position gap_given, withheld_given, partitions_given;

        const Table *table; /* the complete definition, with its columns by ascending id */
        size_t *from;       /* for each of those columns, its index in the WAL's rows */
        bool moved;
        TypedColumns *typed;   /* NULL if no value has to be looked at */
        bool asks_for_types;   /* see type_guard_is_needed() */
        Position types_polled; /* the last transaction for which its types have caused a poll */
        Value *values;
} CachedRelation;

typedef struct RelationCache {
        Map by_address;  /* the key is the address of the WAL's description */
        TablePool *pool; /* keeps the complete definitions */
        TypeGuard types;
} RelationCache;

/* Empties the cache, as is needed whenever other tables are known. */
void relation_cache_clear(RelationCache *cache);
CachedRelation *relation_cache_find(RelationCache *cache, const PrepServer *known, const Change *change);
/* Gives CHANGE the complete definition, and puts its values in that order. */
void relation_cache_complete(RelationCache *cache, CachedRelation *relation, Change *change);
