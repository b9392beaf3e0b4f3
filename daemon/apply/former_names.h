#pragma once

/* Keeps the destination's own views, indexes, grants and so on with the name that they were made for.
 *
 * Such objects follow a table or column that is renamed. That is wrong if another one then takes the name:
 *
 *   at the source                           at the destination
 *   ALTER TABLE rate RENAME TO rate_old     The view on rate now reads rate_old. The checkpoint of rate_old notes the
 *                                           former name "rate", and the objects that depend on the table.
 *   ALTER TABLE rate_new RENAME TO rate     Those objects are handed over to the new rate, as soon as it has its rows.
 *
 * The same happens when hde renames a dropped table or column to free its name. Objects that were made after the
 * renaming are not in the note, and stay where they are. */

#include "apply/table_checkpoints.h"
#include "config/prep.h"
#include "sink/sink.h"

/* Whether the destination takes both for the same name. */
bool names_are_same(const Sink *sink, const char *a, const char *b);

/* Finds the table, other than ID, that has to give up TABLE's name at the destination. NULL if there is none. */
TableCheckpoint *names_find_holder(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                                   uint64_t id, const Table *table);

/* Called when the table of ENTRY, or its column OLD_NAME, has just been renamed. SPEC has the table's present name.
 * ENTRY must still have the table's former one. */
int former_name_note_table(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const SinkTableSpec *spec,
                           Error *error);
int former_name_note_column(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const SinkTableSpec *spec,
                            const char *old_name, const char *name, Error *error);

/* Hands over the objects of those former names that the columns of SPEC now have, and adds them to MOVED. */
int former_names_pass_to_columns(Sink *sink, const PrepServer *prep, TableCheckpoint *entry, const SinkTableSpec *spec,
                                 bool whole, char ***moved, Error *error);

typedef struct NameTakeover {
        TableCheckpoint *old, *heir;
        FormerName *name; /* of `old` */
} NameTakeover;

/* Finds a table that has another's former name, and is ready for its objects. */
bool former_names_find_takeover(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                                NameTakeover *ret);
/* Hands those objects over, and adds them to MOVED. Neither table may be open. */
int former_name_pass_to_table(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep,
                              const NameTakeover *takeover, char ***moved, Error *error);
