#pragma once

/* Alters the destination's tables as the source's definitions change, or has them copied again if no ALTER can give
 * the right rows. No table of the sink may be open while one is altered. */

#include "apply/alter_types.h"
#include "send/session/session.h"

int schema_sync_alter(Session *s, TableCheckpoint *entry, const Mapping *mapping, bool whole, Error *error);
/* Gives each table that has taken another's name, and now has its rows, the objects that were made for that name. */
int schema_sync_pass_names(Session *s, Error *error);
void schema_sync_report(Session *s, const Table *table, Buffer *report);
/* Whether the destination cannot rename tables, and has a later copy of another one under the name of TABLE. */
bool schema_sync_name_is_taken(const Session *s, const TableCheckpoint *entry, const Table *table);
/* Whether hde may empty the table without being asked. With copy = false or insertonly it may not, because the
 * destination has rows that the source does not. */
bool schema_sync_may_replace_rows(const Session *s, const PrepTable *t);
/* Says that the log lacks some of what has happened to T. CAUSE may be NULL. The caller frees the text. */
char *schema_sync_describe_gap(const PrepTable *t, const char *cause);
/* Fails with MSG_NEEDS_RESYNC for the tables LABELS. WHY is about the first of them. */
int schema_sync_needs_resync(const Session *s, char *const *labels, const char *why, Error *error);
/* Marks the table to be copied again, for the reason WHY, which may be NULL. Fails with MSG_NEEDS_RESYNC if hde may
 * not replace its rows. A table that the source has dropped is marked inactive instead. */
int schema_sync_copy_again(Session *s, TableCheckpoint *entry, const char *why, Error *error);
/* Marks a table that the source has dropped as inactive. With EARLY, it has not got all its changes. */
void schema_sync_deactivate(Session *s, const PrepTable *dropped, TableCheckpoint *entry, bool early);
/* Creates or alters the types that TABLE needs at the destination, as alter_types() does. */
int schema_sync_types(Session *s, Table *table, TypesScope scope, Error *error);
/* Adds and commits the labels that the prep file has and the destination lacks, also those that no row
 * uses. If the destination refuses, that is reported only once a row needs the label. */
int schema_sync_labels(Session *s, Error *error);
/* Whether a failure with CODE may be due to an earlier definition that the source's table no longer has. */
bool schema_sync_may_be_past(const Session *s, const TableCheckpoint *entry, const Table *shape, MessageCode code);
/* Called after a rollback, when a change has failed with CODE. SHAPE is the change's table definition, or NULL.
 * Returns 1 if a schema change caused the failure and it has been dealt with. */
int schema_sync_recover(Session *s, const Table *shape, MessageCode code, Error *error);
