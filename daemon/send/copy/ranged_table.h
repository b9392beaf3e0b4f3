#pragma once

/* Restarts and finishes the tables in the state TABLE_COPYING, whether jobs copy their ranges or the sender does. */

#include "send/copy/copier.h"

/* Makes MAPPING describe the table without its key. */
void ranged_table_drop_key(Mapping *mapping);

/* Called before a plan. Has each table start over whose ranges no longer fit the prep file, or have failed. An archive
 * would lose inserts that way, so its ranges are merged for a skip, which needs the whole table in one transaction. */
int ranged_tables_check(Copier *copier, Error *error);

/* Reports the tables whose last range has been copied, and calls COMPLETE for each. Lets those
 * stream whose snapshots the stream has passed. Commits if it has changed anything. */
int ranged_tables_finish(Copier *copier, int (*complete)(void *userdata, const TableCheckpoint *entry, Error *error),
                         void *userdata, Error *error);
