#pragma once

/* What the prep file remembers of a table's earlier partitions. */

#include "source/source.h"
#include "state/server_status.h"

/* Gives the partitions of NOW the history of those of BEFORE, which may be NULL. If they differ, they are new as of
 * REVISION, and the source got them at or before HEAD. */
void partition_history_continue(Table *now, const Table *before, const Catalogue *catalogue, uint64_t revision,
                                Position head);
/* Forgets the former partitions whose changes and whose departure the extractor has got past. */
void partition_history_prune(Table *table, const ExtractorRecord *ring);
