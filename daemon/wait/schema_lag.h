#pragma once

/* Whether the workers have taken up the source's present tables and their definitions. A position does not show that,
 * because the schema events of DDL may come later in the stream than the DDL itself. */

#include "config/prep.h"
#include "source/source.h"
#include "state/server_status.h"

/* A zeroed struct reports no lag. To have the source's catalogue checked, put an open connection in `source`. */
typedef struct SchemaLag {
        Source *source;    /* closed once the prep file has caught up with the catalogue */
        uint64_t due_usec; /* when to compare the two again; the owner sets it to 0 when the prep file changes */
} SchemaLag;

void schema_lag_done(SchemaLag *lag);

/* Returns 1 while the extractor has not taken up a schema change that was committed before GOAL, and else 0. */
int schema_lag_of_extractor(SchemaLag *lag, const Config *config, const PrepServer *tables, Position goal,
                            Error *error);
/* If the extractor has had to postpone a new table, fills WARNING with the reason. */
void schema_lag_explain(const PrepServer *tables, Error *warning);

static inline bool schema_lag_of_ring(const ExtractorRecord *ring, const PrepServer *tables) {
        return ring->schema_revision < tables->revision;
}

/* Whether the sender has yet to copy one of TABLES. */
bool schema_lag_of_sender(const DestinationRecord *record, const PrepServer *tables);
/* Changes RECORD so that the sender must check all its tables at the destination before it counts as caught up. */
void schema_lag_force_check(DestinationRecord *record);
