#pragma once

/* The tables and columns that the source has dropped. A destination keeps them, unless it is a mirror. Even a mirror
 * keeps those of an archive, and of a table that other servers write to. */

#include "apply/table_checkpoints.h"
#include "config/prep.h"
#include "mirror/report.h"
#include "sink/sink.h"

/* False if other servers share the table, or if the destination may have rows that the source never had. */
bool leftovers_may_go(const TableCheckpoint *entry, const DestinationConfig *destination);
/* Gives their names, as in "table public.legacy". */
char **leftovers_list(const TableCheckpoints *checkpoints, const PrepServer *tables,
                      const DestinationConfig *destination);
/* Drops them in the sink's transaction, and updates the checkpoints for its commit. Enters in REPORT those that the
 * destination will not let go. Returns how many were dropped. */
int leftovers_drop(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *tables, MirrorReport *report,
                   Error *error);
