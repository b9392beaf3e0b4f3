#pragma once

/* Polls the source's catalogue for DDL, which the log shows late or never. */

#include "base/map.h"
#include "config/prep.h"
#include "source/source.h"

/* The reason for leaving out a new table begins with this text if the table is only postponed. */
#define WATCH_DEFERRED "it has to wait."

typedef struct SchemaMonitor {
        uint64_t due_usec;
        uint64_t alert_until_usec;
        Position polled;         /* the head of the log at the last poll */
        Position covers;         /* the last poll has seen the DDL of all transactions up to here */
        bool deferred;           /* the last poll has postponed some tables */
        bool refused;            /* it did so because a trigger at the source failed */
        bool may_have_strays;    /* postponed tables may be published, although the prep file lacks them */
        uint64_t unsettled_usec; /* since when every poll has had to be repeated at once, or 0 */
        bool stuck;              /* the repeats have gone on for too long, and no poll has succeeded since */

        /* These are set when a poll finds a schema change that stops the extractor, as under schemachange = "stop". */
        Error finding;
        Position stop_at; /* the extractor may still read the log up to here */
        Map hidden;       /* the ids of the tables whose changes it may not read any more */
} SchemaMonitor;

/* Forgets any finding. */
void schema_monitor_done(SchemaMonitor *w);

/* Compares the catalogue with PREP. If a change can be followed, writes a new prep file and returns 1. A change that
 * cannot be followed is stored in `finding`. HEAD is the head of the log as it was a moment ago.
 *
 * Also returns 1 if the poll has failed and must be repeated. If that goes on for long, fails with -ENOTCONN, so that
 * status shows the cause. */
int schema_monitor_poll(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep, Position head,
                        Error *error);

/* Calls unpublish_keyless_tables() once a second, while the extractor reads the rest of the log up to stop_at. */
int schema_monitor_while_stopping(SchemaMonitor *w, Source *source, const PrepServer *prep, Error *error);

/* Returns whether one table is still as prepared. Called when the log has described the table again in TRANSACTION. */
int schema_monitor_table_is_unchanged(Source *source, const PrepTable *prepared, const Transaction *transaction,
                                      Error *error);

/* Writes the prep file anew, as hdeprep would with the entries of `tables` that were prepared. */
int schema_monitor_follow(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep, Error *error);

/* Returns whether the extractor's next poll will find a changed definition, or other tables than PREP lists. */
int schema_monitor_is_behind(const Config *config, Source *source, const PrepServer *prep, Error *error);
