#pragma once

/* Tells which table a partition's change belongs to. The WAL does not say, and the catalogue does not once the
 * partition has been detached or dropped. */

#include "base/map.h"
#include "change/change.h"
#include "change/partition.h"
#include "change/table_pool.h"
#include "config/prep.h"
#include "source/postgresql/relation_cache.h"

typedef struct KnownPartition {
        const PrepTable *root;
        const Partition *member; /* NULL if it has left the table */
        Position until;          /* later changes are not the table's */
} KnownPartition;

/* The partitions of the known tables, by their ids. */
typedef struct PartitionIndex {
        Map members, former;
        Map as_root; /* by the address of a partition's description: the same with its table's id and name */
} PartitionIndex;

void partition_index_done(PartitionIndex *index);
void partition_index_fill(PartitionIndex *index, const PrepServer *known);
/* Finds the table that the partition ID may have belonged to at POSITION. Returns NULL if there is none. */
const KnownPartition *partition_index_find(const PartitionIndex *index, uint64_t id, Position position);

/* *PARTITION is the partition that CHANGE is in according to the present catalogue, or 0. Corrects that and the
 * change's table if it was in a partition that has left its table since. */
void partition_index_attribute(PartitionIndex *index, TablePool *pool, Change *change, uint64_t *partition);
/* Whether an insertonly table has partitions. Only such a table needs the rows of one that is gone. */
bool partitions_have_archive(const PrepServer *known);
/* Whether LOGGED has the columns of such a table. */
bool partitions_may_be_of_archive(const PrepServer *known, const Table *logged);
/* LOGGED is a table that hde has never seen, and that no longer exists. Since hde did not publish it, it was a
 * partition. Finds its table by their columns, and among several by the start of its name. Returns NULL if that leaves
 * a doubt. */
const PrepTable *partitions_find_root(const PrepServer *known, const Table *logged);
/* Whether TRUNCATED has the id of every partition with rows that T may have had at POSITION. */
bool partitions_are_all_among(const PrepTable *t, Position position, const Map *truncated);
/* A partition's columns are matched with its table's by name. Returns whether that has left them in the order that the
 * partition is known to have. If not, they had each other's names at the time. */
bool partition_order_holds(const KnownPartition *partition, const CachedRelation *relation);
