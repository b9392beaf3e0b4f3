#pragma once

/* What the extractor does when the source's driver reports DDL. Under schemachange = "follow" it prepares the tables
 * again, as hdeprep would. Under "stop" it notes the change, and stops once it has read the log up to there. */

#include "base/map.h"
#include "config/prep.h"
#include "source/source.h"

typedef struct SchemaPolicy {
        uint64_t retry_usec;     /* the driver is not polled before this time, after tables have been postponed */
        bool has_settled;        /* a poll has left nothing to do at once */
        bool postponed;          /* the last poll has postponed some tables */
        bool refused;            /* it did so because a trigger at the source failed */
        bool may_have_strays;    /* postponed tables may be published, although the prep file lacks them */
        uint64_t unsettled_usec; /* since when every poll has had to be repeated at once, or 0 */
        bool stuck;              /* the repeats have gone on for too long, and no poll has succeeded since */

        /* These are set when a poll finds a schema change that stops the extractor. */
        Error finding;
        Position stop_at; /* the extractor may still read the log up to here */
        Map hidden;       /* the ids of the tables whose changes it may not read any more */
} SchemaPolicy;

/* Forgets any finding. */
void schema_policy_done(SchemaPolicy *policy);

/* Asks the driver whether the catalogue has changed, and if so compares it with PREP, which the driver must know. If
 * the change can be followed, writes a new prep file and returns 1. A change that cannot be followed is stored in
 * `finding`.
 *
 * Also returns 1 if the poll has failed and must be repeated. If that goes on for long, fails with -ENOTCONN, so that
 * status shows the cause. */
int schema_policy_poll(SchemaPolicy *policy, const Config *config, Source *source, const PrepServer *prep,
                       Error *error);

/* Calls unpublish_keyless_tables() once a second, while the extractor reads the rest of the log up to stop_at. */
int schema_policy_while_stopping(SchemaPolicy *policy, Source *source, const PrepServer *prep, Error *error);

/* Whether the changes of a table can be read on without a poll. PRESENT is NULL if the table is gone. */
bool schema_policy_table_is_unchanged(const Source *source, const PrepTable *prepared, const SourceTable *present);

/* Writes the prep file anew, as hdeprep would with the entries of `tables` that were prepared. */
int schema_policy_follow(SchemaPolicy *policy, const Config *config, Source *source, const PrepServer *prep,
                         Error *error);

/* Returns whether the extractor's next poll will find a changed definition or, WITH_OTHERS, other tables than PREP
 * lists. */
int schema_policy_is_behind(const Config *config, Source *source, const PrepServer *prep, bool with_others,
                            Error *error);
