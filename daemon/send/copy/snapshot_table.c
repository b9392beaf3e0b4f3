/* Copies one table: prepares it at the destination, fills or repairs it, and updates its checkpoint. */

#include "apply/alter_table.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "schema/rule_change.h"
#include "send/copy/internal.h"
#include "send/copy/progress.h"
#include "send/copy/ranged_table.h"
#include "send/copy/reconcile.h"
#include "send/session/partition_sync.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"
#include "send/session/withdrawn_tables.h"
#include "state/stop_marker.h"

#define SHOW_INTERVAL_USEC (250 * USEC_PER_MSEC)
/* A table that is smaller than one part in this many of a range is not worth a job. Nor is one of a few pages. */
#define SMALL_PART 16
#define SMALL_BYTES (32 * KIB)
/* The stream waits for each range that the sender copies itself, so those are smaller. */
#define OWN_RANGE_PART 4
#define OWN_RANGE_BYTES_MIN (4 * MIB)

/* Empties the destination's table, unless it is being repaired, and alters it to the present definition. */
static int clear_table(Session *s, const CopyTable *t, TableCheckpoint *entry, Error *error) {
        _cleanup_(table_freep) Table *old = table_copy(entry->table);
        const Mapping *mapping = t->writer.mapping;
        Sink *sink = s->applier.sink;
        const char *origin = mapping->spec.origin;
        int r = 0;

        /* An ALTER locks the readers out in any case. */
        bool alters = alter_table_is_needed(entry, mapping->table, true);

        table_rename(old, old->schema, table_checkpoint_place(entry));
        if (!t->repair)
                r = sink->ops->ddl->clear(
                        sink, &(SinkTableSpec){old, origin && table_find_column(old, origin) >= 0 ? origin : NULL},
                        /* keep_readers= */ !alters, error);
        return r >= 0 && alters ? schema_sync_alter(s, entry, mapping, true, error) : r;
}

/* Opens the table's writer. Unless the table is being repaired, it holds none of this server's rows afterwards. */
static int open_table(Copy *c, CopyTable *t, Error *error) {
        Change truncate = {.op = OP_TRUNCATE, .table = t->writer.mapping->table, .transaction = &c->snapshot};
        _cleanup_(buffer_done) Buffer report = {};
        Session *s = c->session;
        Sink *sink = s->applier.sink;
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->prepared->table->id);
        TableCheckpoint *holder = checkpoints_find_place(&s->checkpoints, t->prepared->table->id, truncate.table);
        int r = 0;

        /* `as` now names another destination table. The former one keeps its rows. */
        if (entry && entry->mapping != snapshot_mapping_hash(s, t->prepared) &&
            !(t->prepared->took_entry && sink_has(sink, SINK_TABLES)) &&
            !streq(entry->table->label, truncate.table->label)) {
                if (sink_has(sink, SINK_TABLES))
                        withdrawn_mark(s, checkpoints_detach(&s->checkpoints, &s->checkpoints, entry));
                TAKE_PTR(entry)->gone = true;
        }
        if (!entry && holder && t->replace) {
                checkpoints_change(&s->checkpoints, holder->id)->gone = true;
                c->plan_again = c->plan_again || prep_table(s->tables, holder->id);
        }
        r = schema_sync_types(s, t->writer.mapping->table, TYPES_OF_TABLE_COPY, error);
        if (r >= 0 && entry && sink_has(sink, SINK_TABLES))
                r = clear_table(s, t, entry, error);
        if (r >= 0)
                r = alter_table_free_name(sink, &s->checkpoints, s->tables, t->prepared->table->id, truncate.table,
                                          &report, error);
        if (r >= 0 && !t->only_parked) {
                r = partition_sync_before_copy(s, t->prepared, entry, t->writer.mapping, error);
                c->plan_again = c->plan_again || r > 0;
        }
        if (r >= 0)
                r = table_writer_open(&s->applier, &t->writer, true, error);
        if (r < 0)
                return r;

        schema_sync_report(s, truncate.table, &report);
        if (t->repair)
                return 0;

        truncate.seq = c->seq++;
        return t->replace && (!entry || !sink_has(sink, SINK_TABLES))
                       ? applier_write(&s->applier, &t->writer, &truncate, error)
                       : 0;
}

static TableCheckpoint *record_checkpoint(Session *s, CopyTable *t, Position copied) {
        const PrepTable *prepared = t->prepared;
        TableCheckpoint *entry = checkpoints_change(&s->checkpoints, prepared->table->id);
        Table *table = table_copy(t->writer.mapping->table);

        table_free(entry->table);
        entry->table = table;
        entry->substitute_name = mfree(entry->substitute_name);
        entry->mapping = snapshot_mapping_hash(s, prepared);
        entry->copied = t->goes_on ? entry->copied : copied;
        entry->repaired = t->goes_on ? copied : 0;
        entry->state = TABLE_STREAMING;
        if (!t->only_parked)
                partition_sync_record(s, prepared, entry, copied);
        return entry;
}

/* Returns 1 if T must be copied in spite of copy = false. A new table must, because the log lacks the rows that it
 * got before it was published. */
static int must_be_copied(Session *s, const CopyTable *t, Error *error) {
        Sink *sink = s->applier.sink;
        int r;

        if (t->replace || t->takes_name || t->only_parked || t->is_ranged)
                return 1;
        if (!t->prepared->is_new || t->prepared->since <= s->record.start)
                return 0;

        r = sink->ops->inspect(sink, &t->writer.mapping->spec, server_status_init_id(s->status), error);
        return r < 0 ? r : r == 0;
}

/* The position after which a table that is not copied gets its changes. If a gap lies in a new destination's backlog,
 * it must meet that gap as any other destination does, or it would miss the changes before it in silence. */
static Position first_position(const Session *s, const PrepTable *t) {
        bool has_gap = t->gap_cause && !streq(t->gap_cause, GAP_BEFORE_JOINING) && !t->is_new;

        return has_gap && s->record.stored == 0 ? MIN(t->since, s->record.start) : t->since;
}

int snapshot_adopt_tables(Copy *c, Error *error) {
        size_t n_left = 0;

        for (size_t i = 0; i < c->n_tables; i++) {
                CopyTable t = TAKE_STRUCT(c->tables[i]);
                int r = must_be_copied(c->session, &t, error);

                if (r > 0) {
                        c->tables[n_left++] = t;
                        continue;
                }

                if (r == 0)
                        r = open_table(c, &t, error);
                if (r >= 0)
                        record_checkpoint(c->session, &t, first_position(c->session, t.prepared));
                table_writer_done(&c->session->applier, &t.writer);
                if (r < 0)
                        return r;
        }
        c->n_tables = n_left;
        return 0;
}

int snapshot_check_allowed(Copy *c) {
        _cleanup_(error_list_done) ErrorList problems = {};
        const Session *s = c->session;

        if (!wait_reload_is_pending() && !prep_is_outdated(s->config, s->prep))
                return 0;

        uint64_t stamp = file_stamp(s->config->path);
        if (stamp != c->edited_stamp) {
                c->edited_stamp = stamp;
                c->edited = config_free(c->edited);
                (void) config_load(s->config->path, &c->edited, &problems);
        }

        /* A pooled sender reloads between turns, so its turn has to end. */
        FOREACH_ARRAY(t, c->tables + c->first_uncommitted, c->current + 1 - c->first_uncommitted)
                if (c->edited && !rules_allow_table(c->edited, s->server, s->destination, t->prepared))
                        return s->pooled ? -ECANCELED : -ERESTART;
        return 0;
}

static int show_progress(void *userdata, uint64_t n_rows, Error *error) {
        Copy *c = userdata;
        uint64_t now = now_usec();
        int r = wait_check();

        c->session->record.copy_rows_done = MAX(c->session->record.copy_rows_done, c->n_rows_before + n_rows);
        if (r < 0 || now < c->shown_usec + SHOW_INTERVAL_USEC)
                return r;

        if (c->session->pooled && stop_marker_is_set(c->session->server, c->session->destination->name))
                return -ECANCELED;
        r = snapshot_check_allowed(c);
        if (r < 0)
                return r;

        c->session->record.copy_elapsed_usec += now - c->shown_usec;
        c->shown_usec = now;
        copy_progress_show(c->session);
        return session_publish(c->session, UNSYNCED, error);
}

static RowCopy row_copy_of(Copy *c, CopyTable *t) {
        Session *s = c->session;

        c->n_rows_before = s->record.copy_rows_done;
        return (RowCopy){
                .session = s,
                .applier = &s->applier,
                .source = c->source,
                .writer = &t->writer,
                .snapshot = &c->snapshot,
                .seq = &c->seq,
                .scope = {t->prepared->rule.insert_only && !t->merges, t->only_parked, t->only_filtered,
                          t->keeps_surplus},
                .n_estimated = t->n_estimated,
                .tick = show_progress,
                .userdata = c,
        };
}

static void hint_at_kept_rows(const Session *s, const CopyTable *t, Error *error) {
        _cleanup_free_ char *word = text_shell_words((char *[]){t->prepared->table->label, NULL});

        /* Where the table cannot be altered, the sink's hint says how to go on without losing a row. */
        if (error->code != MSG_DESTINATION_TABLE || !error->hint)
                error_hint(error,
                           "The table keeps the rows that the source lacks, and one of them may be in the way. Remove "
                           "the cause there, then run: hdectl start %s:%s.",
                           s->server->name, s->destination->name);
        error_hint(error, "%s Or, to give up all rows that the source lacks: hdectl resync --erase %s:%s%s",
                   error->hint, s->server->name, s->destination->name, word);
}

/* Called when the copy of T has failed with ERROR. Chooses what the next attempt does instead, if anything. ROWS is
 * NULL if the table could not even be opened. */
static void choose_another_way(Copy *c, const CopyTable *t, const RowCopy *rows, Error *error) {
        bool is_repair = rows ? rows->has_compared : t->repair;
        bool is_refused =
                error_is_refusal(error) || error->code == MSG_DESTINATION_TABLE || error->code == MSG_COMPARE_SPILL;
        Session *s = c->session;

        if (rows && rows->cannot_delete)
                log_message(MSG_REPAIR_STARTED,
                            "The surplus rows of %s at %s cannot be deleted one by one, so it is emptied and copied.",
                            t->writer.mapping->table->label, s->destination->name);

        if ((rows && rows->cannot_delete) || (is_repair && t->may_replace && is_refused)) {
                map_put(&c->copier->to_replace, t->prepared->table->id, c->copier);
                c->tries_another_way = true;
        } else if (t->may_give_up && (t->repair || s->applier.isolating_errors) && is_refused)
                c->given_up = t->prepared;
        else if (is_repair && t->keeps_surplus && is_refused)
                hint_at_kept_rows(s, t, error);
        else if (is_repair && error->code == MSG_DESTINATION_REJECTED)
                skip_offer_resync(s, t->prepared->table, error);
}

static int copy_whole_table(Copy *c, CopyTable *t, Error *error) {
        Session *s = c->session;
        Sink *sink = s->applier.sink;
        RowCopy rows = row_copy_of(c, t);
        size_t n_parked;
        int r;

        r = !t->repair       ? row_copy_load(&rows, error)
            : t->may_replace ? reconcile_or_load(&rows, /* is_empty= */ false, error)
                             : reconcile_rows(&rows, error);
        if (r >= 0 && !rows.has_compared && sink_has(sink, SINK_TABLES)) {
                sink->ops->close_table(sink, TAKE_PTR(t->writer.merge.sink_table));
                r = sink->ops->ddl->alter(sink, &(Alteration){ALTER_ANALYZE, &t->writer.mapping->spec}, error);
        }
        if (r < 0) {
                choose_another_way(c, t, &rows, error);
                return r;
        }

        (void) parking_uncommitted(s->applier.parking, &n_parked);
        if (rows.has_compared && !t->only_parked)
                reconcile_report(s, t->writer.mapping->table->label, rows.n_differences, n_parked > 0);
        (void) record_checkpoint(s, t, c->snapshot.position);
        s->record.copy_rows_done = c->n_rows_before + rows.n_rows;
        s->record.copy_tables_done++;
        return 0;
}

CopyRange *snapshot_find_own_range(const Session *s, const TableCheckpoint *entry) {
        FOREACH_ARRAY(range, entry->ranges->ranges, entry->ranges->n_ranges)
                if (range->copied == 0 && (!s->uses_jobs || entry->ranges->gets_all_changes ||
                                           (range->in_foreground && !entry->ranges->lacks_key)))
                        return range;
        return NULL;
}

static int open_ranged_table(Session *s, CopyTable *t, TableCheckpoint *entry, Error *error) {
        int r = 0;

        if (entry->ranges->lacks_key) {
                r = schema_sync_alter(s, entry, t->writer.mapping, /* whole= */ true, error);
                entry->ranges->lacks_key = false;
                if (r >= 0)
                        r = session_commit(s, error);
        }
        return r < 0 ? r : table_writer_open(&s->applier, &t->writer, /* create= */ false, error);
}

static int copy_next_range(Copy *c, CopyTable *t, Error *error) {
        Session *s = c->session;
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->prepared->table->id);
        bool is_at_least_once = sink_has(s->applier.sink, SINK_AT_LEAST_ONCE);
        CopyRanges *ranges = entry->ranges;
        RowCopy rows = row_copy_of(c, t);
        KeyRange limits;
        int r;

        r = t->writer.merge.sink_table ? 0 : open_ranged_table(s, t, entry, error);
        CopyRange *range = snapshot_find_own_range(s, entry);
        if (r >= 0 && range && is_at_least_once) {
                checkpoints_change(&s->checkpoints, entry->id)->ranges->rows_come_first = true;
                r = session_commit(s, error);
        }
        if (r < 0 || !range)
                return r;

        t->writer.copied = table_checkpoint_copied(entry);
        t->writer.may_park = !copy_ranges_may_collide(ranges);
        rows.range = copy_ranges_limits(ranges, (size_t) (range - ranges->ranges), t->prepared->table, &limits);
        rows.n_estimated = ranges->n_estimated / ranges->n_ranges;

        r = reconcile_or_load(&rows, range->is_empty || !sink_has(s->applier.sink, SINK_TABLES), error);
        if (r >= 0)
                r = s->applier.sink->ops->flush(s->applier.sink, error);
        if (r < 0 && error_is_refusal(error) && copy_ranges_may_collide(ranges)) {
                c->copier->to_merge = entry->id;
                c->tries_another_way = true;
        } else if (r < 0)
                choose_another_way(c, t, &rows, error);
        if (r < 0)
                return r;

        copy_ranges_finish(checkpoints_change(&s->checkpoints, entry->id)->ranges, range, c->snapshot.position,
                           rows.n_rows, rows.n_differences);
        ranges->rows_come_first = ranges->rows_come_first && !is_at_least_once;
        s->record.copy_rows_done = c->n_rows_before + rows.n_rows;
        return snapshot_find_own_range(s, entry) != NULL;
}

/* Returns 1 if T is large enough to be copied in ranges, or by a job. */
static int split_table(Copy *c, const CopyTable *t, TableSplit *ret, Error *error) {
        _cleanup_(table_freep) Table *sent = table_diff_sent_columns(t->writer.mapping);
        const SnapshotOps *snapshot = c->source->ops->snapshot;
        const Session *s = c->session;
        bool has_jobs = s->uses_jobs && !t->gets_all_changes;
        uint64_t range_bytes = s->destination->copy_range_bytes, n_jobs = has_jobs ? s->destination->copy_jobs : 1;
        int r;

        r = snapshot->split(c->source, sent, UINT64_MAX, ret, error);
        if (r >= 0 && ret->n_bytes > range_bytes && (!t->prepared->rule.insert_only || t->gets_all_changes)) {
                if (!has_jobs)
                        range_bytes = MAX(range_bytes / OWN_RANGE_PART, MIN(range_bytes, OWN_RANGE_BYTES_MIN));

                /* With the same number of ranges for each job, none is idle at the end. */
                uint64_t n_ranges = ((ret->n_bytes - 1) / (range_bytes * n_jobs) + 1) * n_jobs;
                uint64_t even_bytes = ret->n_bytes / n_ranges + 1;

                table_split_done(ret);
                r = snapshot->split(c->source, sent, even_bytes, ret, error);
        }
        return r < 0 ? r : ret->bounds || (has_jobs && ret->n_bytes > MAX(range_bytes / SMALL_PART, SMALL_BYTES));
}

/* Opens T as open_table() does. Returns 1 if that has created it without its key. */
static int open_table_for_jobs(Copy *c, CopyTable *t, Error *error) {
        Session *s = c->session;
        Mapping *mapping = t->writer.mapping;
        int r;

        /* Another server that writes to the table would need the key. So does an archive: the changes that find no
         * key are replaced by a comparison, which misses the rows that the source has deleted meanwhile. */
        if (t->replace || t->takes_name || mapping->table->n_keys == 0 || mapping->spec.origin ||
            t->prepared->rule.insert_only || (s->destination->mirror && t->prepared->table->partitioned))
                return open_table(c, t, error);

        ranged_table_drop_key(mapping);
        r = open_table(c, t, error);
        if (r < 0 || t->writer.merge.sink_table->was_created)
                return r < 0 ? r : 1;

        table_writer_done(&s->applier, &t->writer);
        r = mapping_of_prepared(t->prepared, s->server, s->destination, &t->writer.mapping, error);
        return r < 0 ? r : table_writer_open(&s->applier, &t->writer, /* create= */ false, error);
}

/* Puts the open table T into the state TABLE_COPYING. Returns 1 if the sender has to copy its ranges itself. */
static int begin_ranges(Copy *c, CopyTable *t, const TableSplit *split, bool lacks_key, Error *error) {
        Session *s = c->session;
        Sink *sink = s->applier.sink;
        SinkTable *table = t->writer.merge.sink_table;
        const Table *source = t->prepared->table;
        char *const *bounds = split->bounds;
        int has_rows = 0, r;

        /* The destination's column may have a type that is ordered in another way. */
        r = bounds && sink_has(sink, SINK_TABLES)
                    ? sink->ops->scan->has_rows(sink, table, &(KeyRange){split->column, bounds[0], bounds[0]}, error)
                    : 0;
        if (r == -EOPNOTSUPP) {
                error_done(error);
                bounds = NULL;
        } else if (r < 0)
                return r;
        if (t->repair)
                has_rows = sink->ops->scan->has_rows(sink, table, NULL, error);
        if (has_rows < 0)
                return has_rows;

        TableCheckpoint *entry = record_checkpoint(s, t, c->snapshot.position);
        copy_ranges_free(entry->ranges);
        entry->ranges = copy_ranges_new(bounds ? source->columns[table_find_column(source, split->column)].id : 0,
                                        bounds, /* is_empty= */ !has_rows && !t->gets_all_changes);
        entry->ranges->may_replace = t->may_replace && !t->gets_all_changes;
        entry->ranges->gets_all_changes = t->gets_all_changes;
        entry->ranges->merges = t->merges || (t->gets_all_changes && !t->repair);
        entry->ranges->lacks_key = lacks_key;
        entry->ranges->had_rows = has_rows || (!t->may_replace && sink_has(sink, SINK_TABLES));
        entry->ranges->has_other_unique = table->has_other_unique;
        entry->ranges->n_estimated = split->n_rows;
        entry->state = TABLE_COPYING;

        s->record.copy_rows = LESS_BY(s->record.copy_rows, t->n_estimated) + split->n_rows;
        t->is_ranged = true;
        t->may_replace = entry->ranges->may_replace;
        t->keeps_surplus = t->keeps_surplus || ranged_table_is_archive(s, entry);
        t->may_give_up = false;
        return snapshot_find_own_range(s, entry) != NULL;
}

static int begin_table(Copy *c, CopyTable *t, Error *error) {
        _cleanup_(table_split_done) TableSplit split = {};
        int is_large, r;

        is_large = t->may_split ? split_table(c, t, &split, error) : 0;
        if (is_large < 0)
                return is_large;

        trace_stage(STAGE_DESTINATION);
        t->writer.copied = c->snapshot.position;
        t->writer.may_park = true;
        r = is_large && c->session->uses_jobs ? open_table_for_jobs(c, t, error) : open_table(c, t, error);
        if (r < 0) {
                choose_another_way(c, t, NULL, error);
                return r;
        }
        return is_large ? begin_ranges(c, t, &split, /* lacks_key= */ r > 0, error) : copy_whole_table(c, t, error);
}

int snapshot_copy_table(Copy *c, CopyTable *t, Error *error) {
        int r = snapshot_check_allowed(c);

        if (r >= 0)
                r = t->is_ranged ? copy_next_range(c, t, error) : begin_table(c, t, error);
        if (r == -EAGAIN)
                error_table(error, t->prepared->table->label);
        if (r == 0)
                r = applier_settle(&c->session->applier, error);
        if (r == 0)
                table_writer_done(&c->session->applier, &t->writer);
        return r;
}
