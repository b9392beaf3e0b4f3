#pragma once

/* Reads a table's partitions from the catalogue, at a source or at a destination. */

#include "change/partition.h"
#include "db/postgresql/connection.h"

/* Describes the partitioned tables among those whose OIDs are in the array IDS. */
int pg_partitions_query(PgConnection *c, const char *ids, PGresult **ret, Error *error);
/* Gives the tree of the table OID from that result, or NULL if it is not partitioned. TABLE gives the columns their
 * ids, by name. */
PartitionTree *pg_partitions_read(const PGresult *result, uint64_t oid, const Table *table);
/* Appends the bounds as ATTACH PARTITION takes them. KEY is the parent's. */
void pg_partitions_put_bound(const PartitionKey *key, const PartitionBound *bound, Buffer *b);
