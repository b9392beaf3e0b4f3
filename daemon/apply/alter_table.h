#pragma once

/* Brings a destination's table from the shape that the ledger has to another. Columns and tables are told by their
 * ids. What the source has dropped stays, and is renamed to NAME_hde_N only if the source uses its name again. */

#include "apply/table_checkpoints.h"
#include "schema/mapping.h"

/* Whether alter_table() would do anything. With WHOLE, TABLE is a full definition, and derived columns count too. */
bool alter_table_is_needed(const TableCheckpoint *entry, const Table *table, bool whole);
/* Whether TABLE has a column that is not new, but that the destination has no values for. */
bool alter_table_lacks_values(const TableCheckpoint *entry, const Table *table, const Table *defined);

/* No table of the sink may be open. Keeps the ledger in step, for the next commit, and adds words on what it has done
 * to REPORT. */
int alter_table(Sink *sink, TableCheckpoints *checkpoints, TableCheckpoint *entry, const Mapping *mapping, bool whole,
                Buffer *report, Error *error);

/* Renames the table that another entry than ID's has under the name of TABLE, if there is one. */
int alter_table_free_name(Sink *sink, TableCheckpoints *checkpoints, uint64_t id, const Table *table, Buffer *report,
                          Error *error);
