#pragma once

/* Alters a destination's table from the definition in its checkpoint to another one. Columns and tables are matched
 * by their ids. What the source has dropped is kept, and is renamed to NAME_hde_N only if the source uses its name
 * again. former_names.h says what then becomes of the objects that depend on it. */

#include "apply/table_checkpoints.h"
#include "schema/mapping.h"

/* Whether alter_table() would do anything. With WHOLE, TABLE is a full definition, and derived columns count too. */
bool alter_table_is_needed(const TableCheckpoint *entry, const Table *table, bool whole);
/* Whether TABLE has a column that existed when the table was copied, but whose values the destination never got. */
bool alter_table_lacks_values(const TableCheckpoint *entry, const Table *table, const Table *defined);

/* No table of the sink may be open. Updates the checkpoints for the next commit, and describes each step in REPORT. */
int alter_table(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep, TableCheckpoint *entry,
                const Mapping *mapping, bool whole, Buffer *report, Error *error);

/* If a table other than ID has TABLE's name at the destination, renames that table. */
int alter_table_free_name(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep, uint64_t id,
                          const Table *table, Buffer *report, Error *error);
