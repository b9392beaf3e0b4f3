#include "send/copy/ranged_table.h"

#include "apply/alter_table.h"
#include "apply/alter_types.h"
#include "log/trace.h"
#include "send/copy/internal.h"
#include "send/copy/progress.h"
#include "send/copy/reconcile.h"
#include "send/session/partition_sync.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"

void ranged_table_drop_key(Mapping *mapping) {
        FOREACH_ARRAY(column, mapping->table->columns, mapping->table->n_columns)
                column->key = 0;
        mapping->table->n_keys = 0;
}

/* Has the copy of ENTRY planned anew. Rows that are already right are then only compared. */
static void start_over(Session *s, TableCheckpoint *entry) {
        TableState state = table_checkpoint_state_to_start_over(entry);

        if (ranged_table_follows_stream(s, entry))
                state = TABLE_TO_RECOPY;
        /* In this state the sender asks for a resync, rather than keep what the rules no longer allow. */
        else if (ranged_table_is_archive(s, entry) &&
                 entry->mapping != snapshot_mapping_hash(s, ranged_table_prepared(s, entry)))
                state = TABLE_TO_REPAIR;
        checkpoints_change(&s->checkpoints, entry->id)->state = state;
        s->snapshot_done = false;
}

/* A change log cannot be compared, so it needs a new copy if a pending range may have rows there whose deletes
 * have been left out. */
static bool needs_comparison(const CopyRanges *ranges) {
        FOREACH_ARRAY(range, ranges->ranges, ranges->gets_all_changes ? 0 : ranges->n_ranges)
                if (range->copied == 0 && (!range->is_empty || ranges->rows_come_first))
                        return true;
        return false;
}

static int ranges_still_fit(Session *s, const PrepTable *t, const TableCheckpoint *entry, Error *error) {
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        int r = mapping_of_prepared(t, s->server, s->destination, &mapping, error);

        if (r < 0)
                return r;
        if (entry->ranges->lacks_key)
                ranged_table_drop_key(mapping);

        if (entry->mapping != snapshot_mapping_hash(s, t))
                return 0;
        /* An archive that has lost its key first gets the inserts that the ring has. */
        if (ranged_table_is_archive(s, entry))
                return mapping->table->n_keys > 0 || !session_has_passed_prep(s);
        /* A table in ranges takes no definition from the stream, and a renamed field shows only in its types. */
        if (alter_types_are_outdated(s->applier.sink, &s->checkpoints, s->tables, mapping->table) &&
            alter_types_is_needed(s->applier.sink, &s->checkpoints, mapping->table, TYPES_OF_DEFINITION))
                return 0;
        /* Rows can be skipped only in a copy of the whole table. */
        return !skip_is_agreed(s, entry->id) && entry->copied >= t->since && !partition_sync_has_lost(t, entry) &&
               !alter_table_is_needed(entry, mapping->table, /* whole= */ true) &&
               (sink_has(s->applier.sink, SINK_TABLES) || !needs_comparison(entry->ranges));
}

/* The stream brings an archive its definitions and partitions in order, as the inserts in between need them. Only those
 * whose events it has skipped, because they came before the first snapshot, are taken from the prep file. */
static int follow_prep(Session *s, const PrepTable *t, TableCheckpoint *entry, Error *error) {
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        int r;

        if (!ranged_table_is_archive(s, entry))
                return partition_sync_during_copy(s, t, entry, error);
        if (!session_has_passed_prep(s))
                return 0;

        r = mapping_of_prepared(t, s->server, s->destination, &mapping, error);
        if (r >= 0 && alter_table_is_needed(entry, mapping->table, /* whole= */ true))
                r = schema_sync_alter(s, entry, mapping, /* whole= */ true, error);
        return r < 0 ? r : partition_sync_during_copy(s, t, entry, error);
}

int ranged_tables_check(Copier *copier, Error *error) {
        Session *s = copier->session;
        size_t i = 0;

        for (TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));) {
                const PrepTable *t = ranged_table_prepared(s, entry);
                int r = t ? ranges_still_fit(s, t, entry, error) : 1;

                if (r < 0)
                        return r;
                if (t && (r == 0 || map_get(&copier->to_replace, entry->id) ||
                          (copier->wait.state == SNAPSHOT_WAIT_CUT_SHORT && ranged_table_follows_stream(s, entry))))
                        start_over(s, entry);
                else if (t && (entry->id == copier->to_merge ||
                               (skip_is_agreed(s, entry->id) && entry->ranges->n_ranges > 1)))
                        copy_ranges_merge(checkpoints_change(&s->checkpoints, entry->id)->ranges);

                r = t && entry->state == TABLE_COPYING ? follow_prep(s, t, entry, error) : 0;
                if (r < 0)
                        return r;
        }
        copier->to_merge = 0;
        return 0;
}

/* The table needs its ranges for as long as they get different changes. */
static void stream_if_of_one_age(Session *s, TableCheckpoint *entry) {
        Position oldest = UINT64_MAX, newest = copy_ranges_newest(entry->ranges);

        FOREACH_ARRAY(range, entry->ranges->ranges, entry->ranges->n_ranges)
                oldest = MIN(oldest, range->copied);

        /* A parked row belongs to the copy that its checkpoint's `copied` names, so that must not move. */
        bool may_move = entry->n_parked == 0 && !entry->ranges->gets_all_changes;
        if (newest > s->record.position && (oldest < newest || (!may_move && newest > entry->copied)))
                return;

        entry = checkpoints_change(&s->checkpoints, entry->id);
        entry->state = TABLE_STREAMING;
        if (may_move)
                entry->copied = oldest;
        /* An archive may have had a gap meanwhile; see archive_gaps.h. */
        if (entry->ranges->gets_all_changes && table_checkpoint_has_gap(entry, prep_table(s->tables, entry->id)))
                s->snapshot_done = false;
}

static bool is_repair(const CopyRanges *ranges) {
        return ranges->had_rows && !ranges->may_replace;
}

static void trace_completion(const TableCheckpoint *entry) {
        const CopyRanges *ranges = entry->ranges;
        bool is_mixed = false;

        FOREACH_ARRAY(range, ranges->ranges, ranges->n_ranges)
                is_mixed = is_mixed || range->copied != ranges->ranges[0].copied;
        trace_event(is_repair(ranges) ? "repair" : "copy", "%s is done, in %zu range%s from %s", entry->table->label,
                    ranges->n_ranges, plural(ranges->n_ranges), is_mixed ? "several snapshots" : "one snapshot");
}

int ranged_tables_finish(Copier *copier, int (*complete)(void *userdata, const TableCheckpoint *entry, Error *error),
                         void *userdata, Error *error) {
        Session *s = copier->session;
        size_t i = 0, n_complete = 0;
        bool repairs = true;
        int r = 0;

        copier->n_ranged = 0;
        for (TableCheckpoint *entry; r >= 0 && (entry = checkpoints_next(&s->checkpoints, &i));) {
                CopyRanges *ranges = ranged_table_prepared(s, entry) ? entry->ranges : NULL;

                if (ranges && !ranges->lacks_key && copy_ranges_count_pending(ranges) == 0) {
                        if (!ranges->is_complete) {
                                checkpoints_change(&s->checkpoints, entry->id)->ranges->is_complete = true;
                                trace_completion(entry);
                                if (ranges->had_rows)
                                        reconcile_report(s, entry->table->label, ranges->n_differences,
                                                         entry->n_parked > 0);
                                repairs = repairs && is_repair(ranges);
                                n_complete++;
                                r = complete(userdata, entry, error);
                        }
                        stream_if_of_one_age(s, entry);
                }
                copier->n_ranged += ranges && entry->state == TABLE_COPYING;
        }
        if (r >= 0 && n_complete > 0)
                r = schema_sync_pass_names(s, error);
        if (r >= 0 && s->checkpoints.dirty)
                r = session_commit(s, error);
        if (r < 0 || n_complete == 0)
                return r;

        s->record.copy_tables_done = MIN(s->record.copy_tables_done + n_complete, s->record.copy_tables);
        copy_progress_report_end(s, repairs);
        return 0;
}
