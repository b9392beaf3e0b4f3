#pragma once

/* Alters the destination's tables as the source's definitions change, or has them copied again where no ALTER would
 * do. No table of the sink may be open while one is altered. */

#include "send/session/session.h"

#define LOG_DOES_NOT_TELL "the log does not tell all that has happened to the rows of"

int schema_sync_alter(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Error *error);
void schema_sync_report(Session *s, const Table *table, Buffer *report);
/* Whether the destination cannot rename tables, and has a later copy of another one under the name of TABLE. */
bool schema_sync_name_is_taken(const Session *s, const TableCheckpoint *entry, const Table *table);
/* Whether hde may empty the table unasked. With copy = false or insertonly, it has rows that the source does not. */
bool schema_sync_may_replace_rows(const Session *s, const PrepTable *t);
/* Fails with MSG_NEEDS_RESYNC if it may not. A table that the source has dropped lapses instead. */
int schema_sync_copy_again(Session *s, TableCheckpoint *entry, Error *error);
/* Between batches: follows the definitions whose positions have been passed, and commits that. */
int schema_sync_catch_up(Session *s, Error *error);
/* Gives the destination the types that TABLE needs. If that changes anything, the ledger asks for a commit. */
int schema_sync_types(Session *s, const Table *table, Error *error);
/* After a rollback. The log says nothing when an enum gains a label. Returns 1 if the destination lacked any, and has
 * them now. */
int schema_sync_fetch_labels(Session *s, Error *error);
/* Whether a failure with CODE may be due to a state that the source's table has left behind. */
bool schema_sync_may_be_past(const Session *s, const TableCheckpoint *entry, const Table *shape, MessageCode code);
/* After a rollback: a change in SHAPE, which may be NULL, has failed with CODE. Returns 1 if that came of a schema
 * change and is mended now. */
int schema_sync_recover(Session *s, const Table *shape, MessageCode code, Error *error);
