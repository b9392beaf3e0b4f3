#include "mirror/leftovers.h"

#include "base/strv.h"

bool leftovers_may_go(const TableCheckpoint *entry, const DestinationConfig *destination) {
        FOREACH_ARRAY(column, entry->table->columns, entry->table->n_columns)
                if (column->id == 0)
                        return false;
        return destination->copy;
}

static bool is_left_over(const TableCheckpoint *entry, const PrepServer *tables, const DestinationConfig *destination) {
        return entry->was_dropped && entry->state == TABLE_INACTIVE && !prep_table(tables, entry->id) &&
               leftovers_may_go(entry, destination);
}

static char **find_columns(const TableCheckpoint *entry, const PrepServer *tables,
                           const DestinationConfig *destination) {
        const PrepTable *t = prep_table(tables, entry->id);

        return t && !table_state_is_unsent(entry->state) && !t->rule.insert_only && leftovers_may_go(entry, destination)
                       ? entry->dropped_columns
                       : NULL;
}

static char *name_leftover(const TableCheckpoint *entry, const char *column) {
        _cleanup_free_ char *label = table_label(entry->table->schema, table_checkpoint_place(entry));

        return column ? xasprintf("column %s of %s", column, label) : xasprintf("table %s", label);
}

char **leftovers_list(const TableCheckpoints *checkpoints, const PrepServer *tables,
                      const DestinationConfig *destination) {
        char **names = NULL;
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));) {
                _cleanup_free_ char *table =
                        is_left_over(entry, tables, destination) ? name_leftover(entry, NULL) : NULL;

                if (table)
                        strv_add(&names, table);
                STRV_FOREACH(column, find_columns(entry, tables, destination)) {
                        _cleanup_free_ char *name = name_leftover(entry, *column);

                        strv_add(&names, name);
                }
        }
        return names;
}

/* Returns 1 if the table, or its COLUMN, is gone. */
static int drop_one(Sink *sink, const TableCheckpoint *entry, const char *column, MirrorReport *report, Error *error) {
        _cleanup_(table_freep) Table *table = table_copy(entry->table);
        _cleanup_(strv_freep) char **reasons = NULL;
        int r;

        table_rename(table, entry->table->schema, table_checkpoint_place(entry));
        r = sink->ops->ddl->alter(sink,
                                  &(Alteration){column ? ALTER_DROP_COLUMN : ALTER_DROP_TABLE, &(SinkTableSpec){table},
                                                .name = column, .ret_objects = &reasons},
                                  error);
        if (r != 0 || !reasons)
                return r < 0 ? r : 1;

        _cleanup_free_ char *name = name_leftover(entry, column),
                            *reason = xasprintf("the source no longer has it: %s", reasons[0]);
        mirror_report_add(report, /* is_left_out= */ false, name, reason);
        return 0;
}

static int drop_columns(Sink *sink, TableCheckpoints *checkpoints, TableCheckpoint *entry, MirrorReport *report,
                        Error *error) {
        _cleanup_(strv_freep) char **kept = NULL;
        int n_dropped = 0;

        STRV_FOREACH(column, entry->dropped_columns) {
                int r = drop_one(sink, entry, *column, report, error);

                if (r < 0)
                        return r;
                if (r == 0)
                        strv_add(&kept, *column);
                n_dropped += r;
        }
        if (n_dropped > 0) {
                strv_free(entry->dropped_columns);
                checkpoints_change(checkpoints, entry->id)->dropped_columns = TAKE_PTR(kept);
        }
        return n_dropped;
}

int leftovers_drop(Sink *sink, TableCheckpoints *checkpoints, const PrepServer *tables, MirrorReport *report,
                   Error *error) {
        const DestinationConfig *destination = sink->spec.destination;
        int n_dropped = 0;
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(checkpoints, &i));) {
                int r = 0;

                if (is_left_over(entry, tables, destination)) {
                        r = drop_one(sink, entry, NULL, report, error);
                        if (r > 0)
                                checkpoints_change(checkpoints, entry->id)->gone = true;
                } else if (entry->state == TABLE_STREAMING && find_columns(entry, tables, destination))
                        r = drop_columns(sink, checkpoints, entry, report, error);
                if (r < 0)
                        return r;
                n_dropped += r;
        }
        return n_dropped;
}
