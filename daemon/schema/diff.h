#pragma once

/* How a table at the source compares with the prepared one. */

#include "config/prep.h"
#include "source/source.h"

typedef enum SchemaVerdict {
        VERDICT_SAME,
        VERDICT_TOUCHED, /* nothing that matters, but the prep file should know */
        VERDICT_CHANGED, /* and the log will show the first change in the new shape */
        VERDICT_HIDDEN,  /* changed, and changes in the new shape may look like those in the old */
        VERDICT_KEYLESS, /* published without a key, so the source rejects the application's updates */
} SchemaVerdict;

/* NOW is NULL for a table that is gone. From VERDICT_CHANGED on, fills ERROR with KFRB00866-E. */
SchemaVerdict schema_diff_compare(const Source *source, const PrepTable *prepared, const SourceTable *now,
                                  Error *error);

/* Why the rows that a destination has of PREPARED cannot be brought along by the log; NULL if they can. */
const char *schema_diff_needs_copy(const Source *source, const PrepTable *prepared, const SourceTable *now);

/* Whether the two definitions would make a destination's table differ in any way. The caller frees the text. */
char *schema_diff_describe(const Table *before, const Table *now);

/* The source forgets what a new column's old rows got, as in VACUUM FULL. A destination that is behind still needs it.
 */
void schema_diff_keep_fills(Table *now, const Table *before);
/* What takes the place of the prepared definition BEFORE after VERDICT_TOUCHED. */
Table *schema_diff_renew(const Table *before, const Table *now);

/* Fills ERROR with KFRB00866-E. */
int definition_changed(const char *server, const Table *table, const char *difference, Error *error);
