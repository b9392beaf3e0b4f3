#pragma once

/* A table is withdrawn when the rules no longer send it to a destination. Its rows stay there until the operator
 * runs hdectl purge. */

#include "apply/table_checkpoints.h"
#include "config/prep.h"
#include "send/session/session.h"
#include "sink/sink.h"

/* Whether the table of ENTRY is withdrawn, even if it is not yet marked so. A table that the source has dropped, or
 * that hde has had to leave out, is not withdrawn, because the destination's copy may be the only one. */
bool withdrawn_is(const TableCheckpoint *entry, const PrepServer *tables, const DestinationConfig *destination);

/* Marks the checkpoints of all tables that are no longer sent. The warnings are logged after the next commit. */
void withdrawn_find(Session *s);
/* Marks ENTRY as withdrawn, and queues the warning. */
void withdrawn_mark(Session *s, TableCheckpoint *entry);

typedef struct WithdrawnTable {
        Table *table; /* under its name at the destination */
        SinkTableSpec spec;
} WithdrawnTable;

void withdrawn_table_done(WithdrawnTable *t);
/* Fills RET with the destination's table for ENTRY, even on failure. Fails if the table may not be emptied, because
 * other servers feed it too. */
int withdrawn_table_find(const TableCheckpoint *entry, const Config *config, const Prep *prep,
                         const ServerConfig *server, const DestinationConfig *destination, WithdrawnTable *ret,
                         Error *error);

/* If the table is withdrawn, removes this server's rows and the table's checkpoint, and commits. If the destination
 * refuses, that is logged and is not an error. */
int withdrawn_purge(Session *s, uint64_t table_id, Error *error);
