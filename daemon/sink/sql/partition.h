#pragma once

/* The DELETE that removes the rows of one of the source's partitions from a table that does not have that partition. */

#include "change/partition.h"
#include "sink/sql/table.h"

/* Returns 1 if the destination compares the values of that column exactly as the source does for KEY, and 0 if it does
 * not. Gives what must follow a quoted value for that. */
typedef int (*SqlComparison)(void *userdata, const PartitionKey *key, size_t column, char **ret_suffix, Error *error);

/* P is one of the partitions of T's definition. Returns 1, or 0 if no statement can find exactly its rows. */
int sql_put_partition_delete(const SqlTable *t, const Partition *p, SqlComparison comparison, void *userdata, Buffer *b,
                             Error *error);
