#pragma once

/* How a table at the source compares with the prepared one. */

#include "config/prep.h"
#include "source/source.h"

typedef enum SchemaVerdict {
        VERDICT_SAME,
        VERDICT_TOUCHED,  /* nothing that affects replication, but the prep file should be updated */
        VERDICT_DOUBTFUL, /* defined as before, but its new storage may hold rows that the log lacks */
        VERDICT_CHANGED,  /* changed, and the log will show where the new definition begins */
        VERDICT_HIDDEN,   /* changed, and the log may not show where the new definition begins */
        VERDICT_KEYLESS,  /* without a key; the source rejects the application's updates while it is published */
} SchemaVerdict;

/* NOW is NULL for a table that is gone. From VERDICT_DOUBTFUL on, fills ERROR with KFRB00866-E. */
SchemaVerdict schema_diff_compare(const Source *source, const PrepTable *prepared, const SourceTable *now,
                                  Error *error);

/* Returns why the log cannot bring a destination's rows of PREPARED up to date with NOW, or NULL if it can. */
const char *schema_diff_needs_copy(const Source *source, const PrepTable *prepared, const SourceTable *now);

/* Describes the first difference that matters to a destination's table, or returns NULL. The caller frees the text. */
char *schema_diff_describe(const Table *before, const Table *now);

/* Keeps in NOW the values that old rows got when a column was added. The source forgets those, as in VACUUM FULL,
 * but a destination that is behind still needs them. */
void schema_diff_keep_fills(Table *now, const Table *before);
/* What takes the place of the prepared definition BEFORE after VERDICT_TOUCHED. */
Table *schema_diff_renew(const Table *before, const Table *now);

/* Fills ERROR with KFRB00866-E. */
int definition_changed(const char *server, const Table *table, const char *difference, Error *error);
