#pragma once

/* The extractor's eye on the source's catalogue, for DDL that the log shows late or never. */

#include "base/map.h"
#include "config/prep.h"
#include "source/source.h"

/* Begins the reason for which a new table is left out only for now. */
#define WATCH_DEFERRED "it has to wait."

typedef struct SchemaMonitor {
        uint64_t due_usec;
        uint64_t alert_until_usec;
        Position looked;         /* the head at the last look */
        Position covers;         /* that look has seen the DDL of all transactions up to here */
        bool deferred;           /* that look has left tables for the next */
        bool refused;            /* because a trigger at the source has failed */
        bool may_have_strays;    /* tables that were deferred may be published, although the prep file lacks them */
        uint64_t unsettled_usec; /* since when each look has had to be repeated at once, or 0 */
        bool stuck;              /* that has gone on for too long, and no look has succeeded since */

        /* Under schemachange = "stop", once a change has been found. */
        Error finding;
        Position stop_at; /* the log up to here may still be read */
        Map hidden;       /* the tables of which no further change may */
} SchemaMonitor;

/* Forgets any finding. */
void schema_monitor_done(SchemaMonitor *w);

/* Compares the catalogue with PREP. What may be followed goes into a new prep file, and then it returns 1. What may
 * not becomes the finding. HEAD is the head of the log as it was a moment ago. It also returns 1 if the look has
 * failed and is to be repeated. If that goes on for long, it fails with -ENOTCONN, so that status shows the cause. */
int schema_monitor_poll(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep, Position head,
                        Error *error);

/* Calls unpublish_keyless_tables() now and then, while the log is read up to a finding. */
int schema_monitor_while_stopping(SchemaMonitor *w, Source *source, const PrepServer *prep, Error *error);

/* Whether one table is still as prepared, after the log has described it anew in this transaction. */
int schema_monitor_table_is_unchanged(Source *source, const PrepTable *prepared, const Transaction *transaction,
                                      Error *error);

/* Writes the prep file anew, as hdeprep would with the entries of `tables` that were prepared. */
int schema_monitor_follow(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep, Error *error);

/* Whether the extractor's next look will find a change of a definition, or other tables than PREP knows of. */
int schema_monitor_is_behind(const Config *config, Source *source, const PrepServer *prep, Error *error);
