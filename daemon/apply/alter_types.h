#pragma once

/* Alters a destination's user types to follow the source. Many tables may share a type, so the checkpoints have one
 * list of them: the types that hde has made or accepted there, each in the form that it has there. Types are matched by
 * their ids.
 *
 * - A type is renamed, moved, and given new labels and fields in place, so what depends on it there stays.
 * - If another type or a table takes its name, it is renamed to NAME_hde_N, and dropped once no table needs it.
 * - If it takes the name of a table, that table is renamed to NAME_hde_N.
 * - A field that an archive has is dropped only by the operator.
 * - A table's row type is used if the destination's table has the same columns. Otherwise a composite named
 *   NAME_hde_row stands in for it.
 *
 * All this is only for a sink with SINK_USER_TYPES, and does nothing for any other. */

#include "apply/table_checkpoints.h"
#include "sink/sink.h"

/* Where a definition comes from, which decides how far it may alter types. */
typedef enum TypesScope {
        /* From a change, whose types may have been renamed since. Only missing types are created. */
        TYPES_OF_CHANGE,
        /* The same, and missing labels are added. They can be used only after a commit. */
        TYPES_WITH_LABELS,
        /* A whole definition from the stream, which also renames types and fields unless a later one has done so. */
        TYPES_OF_DEFINITION,
        /* The definition for a copy, which may alter and replace types. Without TYPES_OF_TABLE_COPY, row types and what
         * is made of them are left out, because their tables may have to be copied first. */
        TYPES_OF_PLANNED_COPY,
        TYPES_OF_TABLE_COPY,
} TypesScope;

/* Whether TABLE has a type in a form that only a copy may give the destination, or that it no longer has there. */
bool alter_types_need_copy(const TableCheckpoints *checkpoints, const Table *table, TypesScope scope);
bool alter_types_lack_labels(const TableCheckpoints *checkpoints, const Table *table);
/* Whether the destination has a type of TABLE in another form, or something else under the name of TABLE or of
 * one of its types. */
bool alter_types_are_outdated(const Sink *sink, const TableCheckpoints *checkpoints, const PrepServer *prep,
                              const Table *table);
/* Whether a column of the table still has a type that another has replaced under its name. */
bool alter_types_were_replaced(const TableCheckpoint *entry);
/* Whether alter_types() would call the sink. */
bool alter_types_is_needed(const Sink *sink, const TableCheckpoints *checkpoints, const Table *table, TypesScope scope);

/* No table of the sink may be open. Updates the checkpoints for the next commit, describes each step in REPORT, and
 * gives the types of TABLE the names that they now have at the destination. */
int alter_types(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *prep, Table *table, TypesScope scope,
                Buffer *report, Error *error);
/* Drops the replaced types that no table needs any more. TABLE is only for messages. */
int alter_types_drop_replaced(Sink *sink, TableCheckpoints *checkpoints, const Table *table, Error *error);
