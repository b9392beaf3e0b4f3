#include "send/stream/range_filter.h"

#include "apply/alter_table.h"

static bool gets_change(const Session *s, const CopyRange *range, Position position) {
        return range->copied > 0 && position > range->copied && (range->is_landing || !s->is_landing);
}

static void redo_range(Session *s, TableCheckpoint *entry, CopyRange *range) {
        copy_ranges_redo(checkpoints_change(&s->checkpoints, entry->id)->ranges, range);
        if (!s->uses_jobs)
                s->snapshot_done = false;
}

void range_filter_redo_all(Session *s, TableCheckpoint *entry, Position position) {
        FOREACH_ARRAY(range, entry->ranges->ranges, entry->ranges->n_ranges)
                if (gets_change(s, range, position))
                        redo_range(s, entry, range);
}

/* Returns the range of ROW if that gets the change, and else NULL. COLUMN is NULL if there is only one range. */
static CopyRange *find_range(const Session *s, const CopyRanges *ranges, const Column *column, const Change *change,
                             const Value *row) {
        CopyRange *range =
                column ? copy_ranges_find(ranges, column, &row[column - change->table->columns]) : &ranges->ranges[0];

        return gets_change(s, range, change->transaction->position) ? range : NULL;
}

/* Whether the change tells which ranges its rows are in. */
static bool can_be_placed(const TableCheckpoint *entry, const Column *column, const Change *change) {
        if (change->op == OP_TRUNCATE || entry->ranges->n_ranges == 1)
                return change->op != OP_TRUNCATE;
        if (!column || column->kind != table_column_by_id(entry->table, column->id)->kind)
                return false;

        size_t i = (size_t) (column - change->table->columns);
        return change_identity(change)[i].state != VALUE_ABSENT &&
               (!change->after || change->after[i].state != VALUE_ABSENT);
}

/* For a table that gets all changes. A reader of a change log takes the values that an update lacks from the row's old
 * key. If it may not have that row yet, the range of the new key is sent again. */
static void redo_range_of_moved_row(Session *s, TableCheckpoint *entry, const Column *column, const Change *change) {
        const CopyRanges *ranges = entry->ranges;

        if (change->op != OP_UPDATE || !change->before || row_find_absent(change->after, change->table->n_columns) < 0)
                return;

        bool is_placed = can_be_placed(entry, column, change);
        if (is_placed && find_range(s, ranges, column, change, change->before))
                return;

        const CopyRange *to =
                is_placed && column ? copy_ranges_find(ranges, column, &change->after[column - change->table->columns])
                                    : NULL;
        FOREACH_ARRAY(range, ranges->ranges, ranges->n_ranges)
                if (range->copied > 0 && (!to || range == to))
                        redo_range(s, entry, range);
}

bool range_filter_change(Session *s, TableCheckpoint *entry, const TableWriter *writer, Change *change) {
        const CopyRanges *ranges = entry->ranges;
        const Column *column = ranges->n_ranges > 1 ? table_column_by_id(change->table, ranges->column_id) : NULL;

        if (ranges->gets_all_changes) {
                redo_range_of_moved_row(s, entry, column, change);
                return true;
        }
        if (!can_be_placed(entry, column, change)) {
                range_filter_redo_all(s, entry, change->transaction->position);
                return false;
        }

        CopyRange *from = change->op != OP_INSERT ? find_range(s, ranges, column, change, change_identity(change))
                                                  : NULL,
                  *to = change->after ? find_range(s, ranges, column, change, change->after) : NULL;
        if (!from && !to)
                return false;

        /* The destination's table has another definition, or still lacks its key. Or the row enters a range, and the
         * update does not have all its values. */
        if ((!writer->merge.sink_table && alter_table_is_needed(entry, change->table, /* whole= */ false)) ||
            (!from && row_find_absent(change->after, change->table->n_columns) >= 0)) {
                if (from)
                        redo_range(s, entry, from);
                if (to && to != from)
                        redo_range(s, entry, to);
                return false;
        }

        if (change->op == OP_UPDATE && !to) {
                change->op = OP_DELETE;
                change->before = change_identity(change);
                change->after = NULL;
        } else if (change->op == OP_UPDATE && !from) {
                change->op = OP_INSERT;
                change->before = NULL;
        }
        if (copy_ranges_may_collide(ranges))
                s->colliding_table = entry->id;
        return true;
}
