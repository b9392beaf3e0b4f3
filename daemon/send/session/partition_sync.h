#pragma once

/* Follows the source's partitions at a destination. A table's checkpoint has the partitions that the destination has
 * followed so far. Those that a later tree lacks are removed with their rows, and new ones are created. */

#include "send/session/session.h"

/* Takes a SCHEMA_PARTITIONS or SCHEMA_PARTITIONS_AGAIN for a table that gets changes. */
int partition_sync_event(Session *s, const PrepTable *t, TableCheckpoint *entry, const Event *event, Error *error);

/* Gives the destination the prepared partitions of T, which is about to be copied or repaired and is not open. ENTRY
 * may be NULL. Returns 1 if a table that was one of the partitions can now be copied too. */
int partition_sync_before_copy(Session *s, const PrepTable *t, const TableCheckpoint *entry, const Mapping *mapping,
                               Error *error);
/* Records in ENTRY that the destination has T's prepared partitions, and its rows as of COPIED. */
void partition_sync_record(const Session *s, const PrepTable *t, TableCheckpoint *entry, Position copied);

/* Whether T has lost a partition since ENTRY's copy began. */
bool partition_sync_has_lost(const PrepTable *t, const TableCheckpoint *entry);
/* Whether T has partitions of a later revision than ENTRY's. */
bool partition_sync_is_behind(const PrepTable *t, const TableCheckpoint *entry);
/* For a copy in ranges that has lost none: creates the partitions that T has got meanwhile. */
int partition_sync_during_copy(Session *s, const PrepTable *t, TableCheckpoint *entry, Error *error);

/* Whether T, or its name, was a partition of a table that has yet to lose it at the destination. T's copy must wait
 * for that, since the destination may have the partition under T's name. */
bool partition_sync_holds(const Session *s, const PrepTable *t);

/* Called after the rollback for a refused row. Tries again to create the partitions that the destination lacks, and
 * returns 1 if there were any. */
int partition_sync_create_missing(Session *s, uint64_t table_id, Error *error);
