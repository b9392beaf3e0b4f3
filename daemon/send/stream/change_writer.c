#include "send/stream/change_writer.h"

#include "apply/alter_table.h"
#include "apply/safety_checks.h"
#include "log/trace.h"
#include "send/copy/reconcile.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"
#include "send/stream/range_filter.h"
#include "send/stream/schema_event.h"

static Binding *find_binding(Session *s, const Table *shape) {
        Binding *binding = map_get(&s->bindings, (uintptr_t) shape);

        if (binding)
                return binding;

        binding = xnew0(Binding, 1);
        binding->shape = shape;
        binding->prepared = prep_table_or_dropped(s->tables, shape->id);
        if (binding->prepared && !rule_send_to(&binding->prepared->rule, s->destination))
                binding->prepared = NULL;
        map_put(&s->bindings, (uintptr_t) shape, binding);
        return binding;
}

static int find_mapping(Session *s, Binding *binding) {
        const TableRule *rule = &binding->prepared->rule;

        if (binding->writer.mapping)
                return 0;
        return mapping_new(binding->shape, rule, rule_send_to(rule, s->destination), s->server, s->destination,
                           &binding->writer.mapping, NULL);
}

/* With copy = false, a destination starts with the prepared definition, and the ring may have changes from before it.
 * A table then takes them in its own form. A change log takes each as it is, and so goes back to its definition. */
static void meet_later_definition(Session *s, const Binding *binding, TableCheckpoint *entry, Position position) {
        const PrepTable *t = binding->prepared;
        Mapping *mapping = binding->writer.mapping;

        if (s->destination->copy || position > t->at || t->table->revision == 0 ||
            entry->table->revision != t->table->revision || !alter_table_is_needed(entry, mapping->table, false))
                return;

        if (sink_has(s->applier.sink, SINK_TABLES)) {
                mapping_advance(mapping, entry->table);
                return;
        }
        table_free(checkpoints_change(&s->checkpoints, entry->id)->table);
        entry->table = table_copy(mapping->table);
}

/* Opens the writer of BINDING in place of any other writer for the same table, and alters the table first if needed.
 * Returns 0 if the table must be copied again instead. */
static int open_writer(Session *s, Binding *binding, TableCheckpoint *entry, Error *error) {
        TableWriter *writer = &binding->writer;
        bool differs = alter_table_is_needed(entry, writer->mapping->table, false);
        int r = 0;

        if (alter_types_need_copy(&s->checkpoints, binding->shape, TYPES_OF_CHANGE))
                return schema_sync_copy_again(s, entry, NULL, error);
        if (differs && (alter_table_lacks_values(entry, writer->mapping->table, binding->prepared->table) ||
                        schema_sync_name_is_taken(s, entry, writer->mapping->table)))
                return schema_sync_copy_again(s, entry, NULL, error);

        if (differs || map_get(&s->open_bindings, entry->id))
                r = session_close_writers(s, error);
        if (r >= 0 && differs)
                r = schema_sync_alter(s, entry, writer->mapping, false, error);
        if (r < 0)
                return r;

        if (entry->substitute_name)
                table_rename(writer->mapping->table, entry->table->schema, entry->substitute_name);
        map_put(&s->open_bindings, entry->id, binding);
        r = table_writer_open_ahead(&s->applier, writer, error);
        return r < 0 ? r : 1;
}

/* Whether a repair may already have written the rows that the transaction at POSITION inserts. */
static bool may_be_repaired(const Session *s, const TableCheckpoint *entry, Position position) {
        if (position <= entry->repaired || !ranged_table_is_archive(s, entry))
                return position <= entry->repaired;

        /* Ranges that have been merged into one have left their rows, and no record of their snapshots. */
        Position newest = copy_ranges_newest(entry->ranges);
        return position <= newest || (newest == 0 && entry->ranges->n_ranges == 1);
}

int stream_write_change(Session *s, const Change *change, Error *error) {
        Binding *binding = find_binding(s, change->table);
        TableCheckpoint *entry = binding->prepared ? checkpoints_find(&s->checkpoints, change->table->id) : NULL;
        Change mapped;
        int r;

        if (!entry || change->transaction->position <= entry->copied)
                return 0;

        bool is_ranged = entry->state == TABLE_COPYING;
        if (table_checkpoint_gets_all_changes(entry) ? s->is_landing : !is_ranged)
                return 0;
        if (is_ranged)
                s->last_ranged_change = MAX(s->last_ranged_change, change->transaction->position);
        if (is_ranged && !entry->ranges->gets_all_changes && find_mapping(s, binding) < 0) {
                range_filter_redo_all(s, entry, change->transaction->position);
                return 0;
        }

        /* hdeprep has checked that the prepared definition can be mapped. If an earlier definition cannot, it lacks
         * a column that the filter needs. */
        if (find_mapping(s, binding) < 0) {
                r = loop_guard_admit(&s->applier, change, error);
                return r < 0 ? r : schema_sync_copy_again(s, entry, NULL, error);
        }

        if (!binding->writer.merge.sink_table) {
                meet_later_definition(s, binding, entry, change->transaction->position);
                binding->writer.copied = table_checkpoint_copied(entry);
                binding->writer.may_park = s->destination->park_rejected &&
                                           !alter_types_lack_labels(&s->checkpoints, binding->writer.mapping->table) &&
                                           !schema_sync_may_be_past(s, entry, binding->shape, MSG_DESTINATION_REJECTED);
        }

        r = skip_map_change(s, &binding->writer, change, &mapped, error);
        if (r <= 0 || (is_ranged && !range_filter_change(s, entry, &binding->writer, &mapped)))
                return MIN(r, 0);
        r = loop_guard_admit(&s->applier, change, error);
        if (r < 0)
                return r;

        if (!binding->writer.merge.sink_table) {
                Stage stage = trace_stage(STAGE_DESTINATION);

                r = open_writer(s, binding, entry, error);
                trace_stage(stage);
                if (r <= 0)
                        return r;
        }

        if (mapped.op == OP_INSERT && may_be_repaired(s, entry, change->transaction->position)) {
                r = applier_holds(&s->applier, &binding->writer, &mapped, error);
                if (r != 0)
                        return MIN(r, 0);
                r = reconcile_insert_if_missing(&s->applier, &binding->writer, &mapped, error);
                if (r < 0 && s->applier.isolating_errors && !s->applier.isolator.result.known)
                        r = isolator_add_failure(&s->applier, &binding->writer, &mapped, r, false, error);
                return r;
        }
        if (mapped.op == OP_TRUNCATE)
                r = safety_check_may_empty(s->config, s->prep, s->server, s->destination, binding->writer.mapping,
                                           error);
        return r < 0 ? r : applier_write(&s->applier, &binding->writer, &mapped, error);
}

bool stream_wants_event(Session *s, const Event *event) {
        const Change *change = &event->change;
        Change mapped;

        if (event->type != EVENT_CHANGE)
                return event->type == EVENT_SCHEMA && schema_event_find_rule(s, &event->schema);

        Binding *binding = find_binding(s, change->table);
        return binding->prepared &&
               (find_mapping(s, binding) < 0 || mapping_apply(binding->writer.mapping, change, &mapped, NULL) != 0);
}
