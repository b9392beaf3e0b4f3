#pragma once

/* Brings a destination's table from the shape that the ledger has to another. Columns and tables are told by their
 * ids. What the source has dropped stays, and is renamed to NAME_hde_N only if the source uses its name again. */

#include "flow/ledger.h"
#include "flow/route.h"

/* Whether evolve() would do anything. With WHOLE, TABLE is a full definition, and derived columns count too. */
bool evolve_is_needed(const LedgerEntry *entry, const Table *table, bool whole);
/* Whether TABLE has a column that is not new, but that the destination has no values for. */
bool evolve_lacks_values(const LedgerEntry *entry, const Table *table, const Table *defined);

/* No table of the sink may be open. Keeps the ledger in step, for the next commit, and adds words on what it has done
 * to REPORT. */
int evolve(Sink *sink, Ledger *ledger, LedgerEntry *entry, const Route *route, bool whole, Buffer *report,
           Error *error);

/* Renames the table that another entry than ID's has under the name of TABLE, if there is one. */
int evolve_free_name(Sink *sink, Ledger *ledger, uint64_t id, const Table *table, Buffer *report, Error *error);
