/* Plans a copy: which tables it takes, in what way, and whether the destination can take them. */

#include "apply/alter_table.h"
#include "apply/former_names.h"
#include "apply/safety_checks.h"
#include "base/strv.h"
#include "change/table_types.h"
#include "log/log.h"
#include "log/trace.h"
#include "send/copy/internal.h"
#include "send/session/archive_gaps.h"
#include "send/session/partition_sync.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/session/withdrawn_tables.h"

static char *describe_rule_change(const PrepTable *t) {
        return xasprintf(
                "the rules for table %s now select other rows or columns, and the destination still has the rows that earlier rules sent",
                t->table->label);
}

/* Whether a repair would leave data that the rules no longer allow. A repair writes only the columns that are sent,
 * and removes no row of an insertonly table. */
static bool repair_would_leave_rows(const Session *s, const PrepTable *t, const TableCheckpoint *entry) {
        FOREACH_ARRAY(column, entry->table->columns, entry->table->n_columns) {
                const Column *at_source = column->id > 0 ? table_column_by_id(t->table, column->id) : NULL;

                if (at_source && t->rule.columns && !strv_contains(t->rule.columns, at_source->name))
                        return true;
        }
        return t->rule.insert_only && entry->mapping != 0 && entry->mapping != snapshot_mapping_hash(s, t);
}

/* Returns why the stream cannot continue the destination's copy of T, or NULL if it can. The caller frees the text. */
static char *find_gap(const Session *s, const PrepTable *t, const TableCheckpoint *entry) {
        bool goes_on = table_state_gets_changes(entry->state) && entry->state != TABLE_TO_RECOPY;

        if (entry->state == TABLE_TO_CHECK || entry->state == TABLE_TO_REPAIR)
                return repair_would_leave_rows(s, t, entry) ? describe_rule_change(t) : NULL;
        if (!goes_on && !table_state_is_unsent(entry->state))
                return NULL;
        if (entry->mapping != snapshot_mapping_hash(s, t) && t->took_entry)
                return xasprintf("a renaming has changed what the rules select of table %s", t->table->label);
        if (entry->mapping != snapshot_mapping_hash(s, t))
                return describe_rule_change(t);
        if (!goes_on)
                return xasprintf("table %s has missed changes that were not sent to this destination", t->table->label);

        /* A streaming table learns of a gap from the ring. A retry could move the checkpoint past the gap first. */
        if (entry->state == TABLE_STREAMING || !table_checkpoint_has_gap(entry, t) ||
            (entry->state == TABLE_TO_FILL && archive_gap_can_be_filled(s, t, entry)))
                return NULL;
        return schema_sync_describe_gap(t, t->gap_cause);
}

/* Marks the tables that have missed changes to be copied again. If some may be copied only at the operator's
 * request, fails with MSG_NEEDS_RESYNC and names them all. */
static int check_entries(Session *s, Error *error) {
        _cleanup_(strv_freep) char **labels = NULL;
        _cleanup_free_ char *why = NULL;

        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);
                _cleanup_free_ char *gap =
                        entry && rule_send_to(&t->rule, s->destination) ? find_gap(s, t, entry) : NULL;

                if (gap && (entry->mapping == snapshot_mapping_hash(s, t) || t->took_entry) &&
                    schema_sync_may_replace_rows(s, t))
                        (void) schema_sync_copy_again(s, entry, gap, NULL);
                else if (gap) {
                        strv_add(&labels, t->table->label);
                        why = why ? why : TAKE_PTR(gap);
                }
        }
        return labels ? schema_sync_needs_resync(s, labels, why, error) : 0;
}

/* Whether the old rows can stay while the table is altered to TABLE. If the destination then refuses them, the table
 * is emptied after all. */
static bool rows_can_be_cast(const Sink *sink, const TableCheckpoint *entry, const Table *table) {
        FOREACH_ARRAY(column, table->columns, table->n_columns) {
                const Column *old = column->id > 0 ? table_column_by_id(entry->table, column->id) : NULL;

                if (old && !streq(old->type, column->type) && !sink_has(sink, SINK_CASTS) &&
                    (old->kind != column->kind || old->kind == KIND_DECIMAL))
                        return false;
        }
        return true;
}

static void choose_repair(Copy *c, CopyTable *t, const TableCheckpoint *entry) {
        const PrepTable *prepared = t->prepared;
        const Table *table = t->writer.mapping->table;
        bool same_shape = !alter_table_is_needed(entry, table, true),
             has_gap = table_checkpoint_has_gap(entry, prepared);

        if (map_get(&c->copier->to_replace, entry->id) && !t->keeps_surplus)
                return;

        /* Only a new copy removes what other rules have sent, or what the source has deleted from an archive. */
        if (entry->state == TABLE_TO_COPY && sink_has(c->session->applier.sink, SINK_TABLES) &&
            !prepared->rule.insert_only)
                t->repair = same_shape || (entry->mapping == snapshot_mapping_hash(c->session, prepared) &&
                                           rows_can_be_cast(c->session->applier.sink, entry, table) &&
                                           !alter_table_lacks_values(entry, table, prepared->table));
        t->merges = entry->state == TABLE_TO_MERGE;
        if (entry->state != TABLE_TO_REPAIR && entry->state != TABLE_TO_CHECK && !t->merges)
                return;

        /* If the log cannot bring the old rows to the new definition, they may not fit it. Copy the table instead. */
        t->repair =
                same_shape || t->keeps_surplus || !(has_gap || alter_table_lacks_values(entry, table, prepared->table));
        t->may_give_up = entry->state == TABLE_TO_CHECK && same_shape && !has_gap &&
                         entry->mapping == snapshot_mapping_hash(c->session, prepared);
        /* Keep applying the inserts from before the snapshot, since the source may have deleted rows that an
         * insertonly table has not got yet. */
        t->goes_on = (t->may_give_up ||
                      (entry->state == TABLE_TO_CHECK && archive_gap_is_due(c->session, prepared, entry))) &&
                     prepared->rule.insert_only && table->n_keys > 0;
        c->n_to_repair += t->repair;
}

/* Two databases may send each other different rows of one table. So at a destination that is a source too, the rows
 * that the filter excludes may be its own. Such a table is never emptied, but repaired within the filter. */
static int spare_unfiltered_rows(Copy *c, CopyTable *t, Error *error) {
        const Mapping *mapping = t->writer.mapping;
        int r;

        if (!t->replace || !mapping->filter || mapping->spec.origin)
                return 0;
        r = safety_check_has_readers(c->session->applier.sink, error);
        if (r <= 0)
                return r;

        c->n_to_repair += !t->repair || t->may_replace;
        t->repair = t->only_filtered = true;
        t->may_replace = false;
        return 0;
}

/* Whether a delete or a key change of the table is parked. The parked key itself is not kept, so a change log can be
 * told of the removal only by a truncate. */
static bool has_parked_removal(const Parking *parking, uint64_t table_id) {
        const ParkedRows *parked = parking_rows(parking);

        FOREACH_ARRAY(row, parked->rows, parked->n_rows)
                if (row->table_id == table_id && row->removed)
                        return true;
        return false;
}

/* Plans a retry: the table gets the changes up to the snapshot, and then its parked or missing rows. Returns why
 * that cannot be done, or NULL. */
static const char *choose_retry(Copy *c, CopyTable *t, const TableCheckpoint *entry) {
        Session *s = c->session;
        const Mapping *mapping = t->writer.mapping;
        bool is_log = !sink_has(s->applier.sink, SINK_TABLES), has_key = mapping->table->n_keys > 0;
        bool knows_rows = parking_knows_keys(s->applier.parking, mapping);

        if (c->copier->wait.state == SNAPSHOT_WAIT_CUT_SHORT)
                return "the extractor is not reading the WAL";
        if (alter_table_is_needed(entry, mapping->table, true))
                return "its definition is changing";

        /* Repairing the whole table is more reliable than finding rows by all their values. It is allowed only if
         * every row at the destination is meant to equal the source's. */
        bool may_repair_all = s->destination->copy && !t->prepared->rule.insert_only &&
                              safety_check_may_empty(s->config, s->prep, s->server, s->destination, mapping, NULL) >= 0;
        if (entry->state == TABLE_TO_FILL)
                t->only_parked = false;
        else if (is_log)
                t->only_parked = has_key && knows_rows && !has_parked_removal(s->applier.parking, entry->id);
        else if (!knows_rows && !may_repair_all)
                return "its columns have changed since its rows were parked";
        else
                t->only_parked = knows_rows && (has_key || !may_repair_all);

        t->replace = !t->only_parked;
        t->repair = !is_log && !(may_repair_all && map_get(&c->copier->to_replace, entry->id));
        t->may_give_up = t->repair || t->only_parked;
        c->n_to_repair += t->may_give_up;
        t->may_give_up = t->may_give_up && !table_checkpoint_has_gap(entry, t->prepared);
        return NULL;
}

static void drop_last_table(Copy *c) {
        table_writer_done(&c->session->applier, &c->tables[--c->n_tables].writer);
}

static void give_up_retry(Session *s, const PrepTable *t, const char *why) {
        _cleanup_free_ char *word = text_shell_words((char *[]){t->table->label, NULL});
        _cleanup_(error_done) Error warning = {};

        error_fill(&warning, 0, MSG_REPAIR_REFUSED, "Table %s of %s at %s is not repaired: %s.", t->table->label,
                   s->server->name, s->destination->name, why);
        error_hint(&warning, "Try again, or make the whole table equal with: hdectl verify --repair %s:%s%s",
                   s->server->name, s->destination->name, word);
        error_table(&warning, t->table->label);
        log_error(&warning);
        server_status_write_error(s->status, s->index, &warning);
        checkpoints_change(&s->checkpoints, t->table->id)->state = TABLE_STREAMING;
}

static bool has_table_to_check(const Session *s) {
        size_t i = 0;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&s->checkpoints, &i));)
                if (entry->state == TABLE_TO_CHECK && prep_table(s->tables, entry->id))
                        return true;
        return false;
}

/* Whether T, if it is copied in ranges, should get all changes meanwhile. A row may then arrive both as a change and
 * from its range, so it needs a key. A change log cannot leave out the second, so its readers must expect repeats. */
static bool should_get_all_changes(const Copy *c, const CopyTable *t, const TableCheckpoint *entry) {
        const Session *s = c->session;
        bool is_archive = t->prepared->rule.insert_only;

        if (t->writer.mapping->table->n_keys == 0)
                return false;
        if (sink_has(s->applier.sink, SINK_TABLES))
                return is_archive && !(entry && table_state_gets_changes(entry->state));
        return entry && entry->state == TABLE_TO_RECOPY && sink_has(s->applier.sink, SINK_AT_LEAST_ONCE) &&
               c->copier->wait.state != SNAPSHOT_WAIT_CUT_SHORT;
}

/* A range is compared with the source after any interruption, so all of the table's rows there must be this server's
 * to delete. */
static int may_split(Copy *c, const CopyTable *t, const TableCheckpoint *entry, Error *error) {
        Session *s = c->session;
        const Mapping *mapping = t->writer.mapping;
        bool has_tables = sink_has(s->applier.sink, SINK_TABLES);

        /* An archive must also get the rows that are inserted and deleted again during its copy. Without a key it
         * cannot get them in pending ranges, so it is one range, which gains only from a job. */
        if (t->prepared->rule.insert_only && !t->gets_all_changes && (entry || t->repair || !s->uses_jobs))
                return 0;
        if ((entry && table_state_gets_changes(entry->state) && !t->gets_all_changes) ||
            skip_is_agreed(s, t->prepared->table->id))
                return 0;
        /* A change to one range may follow the rows of a later snapshot. A consumer that drops repeats goes by the last
         * position for each key, so without a key it would drop that change too. */
        if (!has_tables)
                return mapping->table->n_keys > 0 || !sink_has(s->applier.sink, SINK_AT_LEAST_ONCE);
        if ((t->replace && !t->repair) ||
            safety_check_may_empty(s->config, s->prep, s->server, s->destination, mapping, NULL) < 0)
                return 0;

        int r = mapping->filter && !mapping->spec.origin ? safety_check_has_readers(s->applier.sink, error) : 0;
        return r < 0 ? r : r == 0;
}

/* Whether rows of the prepared definition TABLE cannot be added to the archive yet. One that has lost its key is about
 * to start over. */
static bool archive_lags_prep(const Session *s, const PrepTable *t, const TableCheckpoint *entry, const Table *table) {
        return (table_checkpoint_has_gap(entry, t) && !archive_gap_can_be_filled(s, t, entry)) || table->n_keys == 0 ||
               partition_sync_is_behind(t, entry) || alter_table_is_needed(entry, table, /* whole= */ true);
}

static int choose_ranged_table(Copy *c, const PrepTable *t, const TableCheckpoint *entry, Error *error) {
        Session *s = c->session;

        if (!snapshot_find_own_range(s, entry) && (s->uses_jobs || !entry->ranges->lacks_key))
                return 0;

        CopyTable *added = ARRAY_ADD(c->tables, c->n_tables);
        *added = (CopyTable){.prepared = t, .is_ranged = true, .may_replace = entry->ranges->may_replace};
        added->keeps_surplus = !added->may_replace && !schema_sync_may_replace_rows(s, t);
        added->merges = entry->ranges->merges;
        c->follows_stream = c->follows_stream || ranged_table_follows_stream(s, entry);

        int r = mapping_of_prepared(t, s->server, s->destination, &added->writer.mapping, error);
        if (r >= 0 && ranged_table_is_archive(s, entry) &&
            archive_lags_prep(s, t, entry, added->writer.mapping->table)) {
                c->copier->awaits_prep = !session_has_passed_prep(s);
                drop_last_table(c);
        }
        return r;
}

static int choose_table(Copy *c, const PrepTable *t, Error *error) {
        Session *s = c->session;
        TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id), *holder;
        int r;

        if (entry ? entry->state == TABLE_STREAMING : partition_sync_holds(s, t))
                return 0;
        if (entry && entry->state == TABLE_COPYING)
                return choose_ranged_table(c, t, entry, error);

        /* A table in TABLE_TO_CHECK gets no changes, but must resume where it was if its repair fails. So the stream
         * must not advance yet, and tables that need the stream are planned afterwards. */
        if (entry && table_state_gets_changes(entry->state) && has_table_to_check(s)) {
                c->plan_again = true;
                return 0;
        }

        CopyTable *added = ARRAY_ADD(c->tables, c->n_tables);
        *added = (CopyTable){.prepared = t, .replace = entry, .may_replace = !entry};
        r = mapping_of_prepared(t, s->server, s->destination, &added->writer.mapping, error);
        if (r >= 0 && entry && (entry->state == TABLE_TO_RETRY || entry->state == TABLE_TO_FILL)) {
                const char *obstacle = choose_retry(c, added, entry);

                if (obstacle) {
                        give_up_retry(s, t, obstacle);
                        drop_last_table(c);
                        return 0;
                }
        }
        /* The rules have changed, so do not send the ring's earlier changes under the new ones. Copy at once. */
        if (r >= 0 && entry && entry->state == TABLE_TO_RECOPY && entry->mapping != snapshot_mapping_hash(s, t))
                checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_TO_COPY;
        if (r >= 0 && entry) {
                added->may_replace = entry->state == TABLE_TO_COPY;
                added->keeps_surplus = !added->may_replace && !added->only_parked &&
                                       (entry->state == TABLE_TO_MERGE || !schema_sync_may_replace_rows(s, t));
                added->needs_stream = entry->state == TABLE_TO_CHECK || table_state_gets_changes(entry->state);
                choose_repair(c, added, entry);
                c->follows_stream = c->follows_stream || table_state_gets_changes(entry->state);
                r = spare_unfiltered_rows(c, added, error);
        }
        if (r < 0)
                return r;

        /* If another table has this name at the destination, it is renamed. In a change log, or in a table that
         * other servers share, its rows are replaced instead, but an archive keeps them. */
        holder = entry ? NULL
                       : names_find_holder(s->applier.sink, &s->checkpoints, s->tables, t->table->id,
                                           added->writer.mapping->table);
        added->takes_name = holder;
        added->replace |= holder && (!sink_has(s->applier.sink, SINK_TABLES) || added->writer.mapping->spec.origin);
        if (holder && added->replace && !schema_sync_may_replace_rows(s, t)) {
                added->repair = added->keeps_surplus = true;
                added->may_replace = false;
        }

        added->gets_all_changes = should_get_all_changes(c, added, entry);
        r = may_split(c, added, entry, error);
        added->may_split = r > 0;
        return MIN(r, 0);
}

/* A table that is about to be copied may need another table's row type in its present form. If the stream has not
 * brought that table so far, it is repaired too. */
static void mark_tables_of_row_types(Session *s, const Table *table) {
        FOREACH_ARRAY(type, table->types, sink_has(s->applier.sink, SINK_USER_TYPES) ? table->n_types : 0) {
                const PrepTable *t = type->kind == TYPE_ROW ? prep_table(s->tables, type->table_id) : NULL;
                TableCheckpoint *entry = t ? checkpoints_find(&s->checkpoints, type->table_id) : NULL;

                if (entry && entry->state == TABLE_STREAMING && entry->table->last_id < t->table->last_id &&
                    rule_send_to(&t->rule, s->destination) && schema_sync_may_replace_rows(s, t))
                        (void) schema_sync_copy_again(s, entry, "another table needs its row type", NULL);
        }
}

/* A table comes after those whose row types it has. Each of them has fewer row types than it has itself. */
static int choose_tables(Copy *c, Error *error) {
        Session *s = c->session;
        size_t n_most = 0;
        int r = 0;

        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                n_most = MAX(n_most, table_count_types(t->table, TYPE_ROW));
                if (rule_send_to(&t->rule, s->destination) && (!entry || entry->state != TABLE_STREAMING))
                        mark_tables_of_row_types(s, t->table);
        }

        for (size_t n = 0; n <= n_most; n++)
                FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables)
                        if (r >= 0 && rule_send_to(&t->rule, s->destination) &&
                            table_count_types(t->table, TYPE_ROW) == n)
                                r = choose_table(c, t, error);
        return r;
}

static int prepare_types(Session *s, CopyTable *t, Error *error) {
        const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->prepared->table->id);
        int r = schema_sync_types(s, t->writer.mapping->table, TYPES_OF_PLANNED_COPY, error);

        /* If the old values do not fit a type that has taken the place of theirs, the table has to be emptied. */
        if (entry && t->repair && !t->keeps_surplus && !t->only_filtered && !t->only_parked &&
            alter_types_were_replaced(entry))
                t->may_replace = true;
        return r;
}

/* Checks all tables at the destination before any row is written. */
static int inspect_tables(Copy *c, Error *error) {
        _cleanup_(strv_freep) char **not_empty = NULL;
        Session *s = c->session;
        int r = c->n_tables > 0 ? safety_check_not_source(s->tables, s->applier.sink, NULL, error) : 0;

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                if (r >= 0)
                        r = prepare_types(s, t, error);

        FOREACH_ARRAY(t, c->tables, c->n_tables)
                if (r >= 0 && (t->replace || t->takes_name))
                        r = safety_check_may_empty(s->config, s->prep, s->server, s->destination, t->writer.mapping,
                                                   error);
                else if (r >= 0 && !t->only_parked && !t->is_ranged)
                        r = safety_check_inspect(s->prep, s->applier.sink, server_status_init_id(s->status),
                                                 t->writer.mapping, &not_empty, error);
        return r >= 0 && not_empty ? safety_check_not_empty(s->applier.sink, not_empty, error) : r;
}

/* A table that gets no changes does not keep the sender from skipping the ring up to a snapshot, and the event of its
 * drop may be in that part. So go by the prep file. */
static void deactivate_dropped_copies(Session *s) {
        FOREACH_ARRAY(t, s->tables->dropped, s->tables->n_dropped) {
                TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (entry && rule_send_to(&t->rule, s->destination) &&
                    (entry->state == TABLE_TO_COPY || entry->state == TABLE_TO_REPAIR ||
                     entry->state == TABLE_TO_MERGE ||
                     (entry->state == TABLE_COPYING && !entry->ranges->gets_all_changes &&
                      copy_ranges_count_pending(entry->ranges) > 0)))
                        schema_sync_deactivate(s, t, entry, /* early= */ true);
        }
}

int snapshot_plan(Copy *c, Error *error) {
        Session *s = c->session;
        int r;

        TableCheckpoint *given_up =
                c->copier->given_up > 0 ? checkpoints_find(&s->checkpoints, c->copier->given_up) : NULL;
        if (given_up && (given_up->state == TABLE_TO_CHECK || table_state_gets_changes(given_up->state)))
                checkpoints_change(&s->checkpoints, given_up->id)->state = TABLE_STREAMING;
        c->copier->given_up = 0;
        c->copier->awaits_prep = false;

        FOREACH_ARRAY(t, s->tables->tables, s->prepared.rules_are_outdated ? s->tables->n_tables : 0) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (entry && !table_state_is_unsent(entry->state) &&
                    rules_check_still_sent(s->config, s->server, s->destination, t, error) < 0)
                        return -ESTALE;
        }

        deactivate_dropped_copies(s);
        archive_gaps_mark(s);
        withdrawn_find(s);
        r = safety_check_names(s->tables, s->destination, error);
        if (r >= 0)
                r = check_entries(s, error);
        if (r >= 0)
                r = choose_tables(c, error);

        trace_stage(STAGE_DESTINATION);
        return r < 0 ? r : inspect_tables(c, error);
}
