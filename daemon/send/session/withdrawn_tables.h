#pragma once

/* Tables that the rules no longer give to a destination. Their rows stay there until the operator runs hdectl purge. */

#include "apply/table_checkpoints.h"
#include "config/prep.h"
#include "send/session/session.h"
#include "sink/sink.h"

/* Whether ENTRY is of such a table, marked or not. One that the source has dropped, or that hde has had to leave out,
 * is not: the destination's copy may be the only one. */
bool withdrawn_is(const TableCheckpoint *entry, const PrepServer *tables, const DestinationConfig *destination);

/* Marks the ledger's entries of all tables that are not sent any more. The warnings are logged with the commit. */
void withdrawn_find(Session *s);
/* The same for one that is withdrawn. */
void withdrawn_mark(Session *s, TableCheckpoint *entry);

typedef struct WithdrawnTable {
        Table *table; /* under its name at the destination */
        SinkTableSpec spec;
} WithdrawnTable;

void withdrawn_table_done(WithdrawnTable *t);
/* Fills RET in any case, and fails if the table may not be emptied because other servers feed it too. */
int withdrawn_table_find(const TableCheckpoint *entry, const Config *config, const Prep *prep,
                         const ServerConfig *server, const DestinationConfig *destination, WithdrawnTable *ret,
                         Error *error);

/* Removes this server's rows from that table and forgets it, if it is withdrawn, and commits. A refusal is only logged.
 */
int withdrawn_purge(Session *s, uint64_t table_id, Error *error);
