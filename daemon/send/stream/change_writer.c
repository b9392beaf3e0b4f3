#include "send/stream/change_writer.h"

#include "apply/alter_table.h"
#include "apply/safety_checks.h"
#include "log/trace.h"
#include "send/copy/reconcile.h"
#include "send/session/schema_sync.h"
#include "send/session/skip.h"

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

static int close_writers(Session *s, Error *error) {
        int r = applier_settle(&s->applier, error);

        FOREACH_ARRAY(slot, s->open_bindings.entries, s->open_bindings.n_entries)
                if (slot->value)
                        table_writer_done(&s->applier, &((Binding *) slot->value)->writer);
        map_done(&s->open_bindings);
        return r;
}

/* Opens the writer of BINDING in place of any other writer for the same table, and alters the table first if needed.
 * Returns 0 if the table must be copied again instead. */
static int open_writer(Session *s, Binding *binding, TableCheckpoint *entry, Error *error) {
        TableWriter *writer = &binding->writer;
        bool differs = alter_table_is_needed(entry, writer->mapping->table, false);
        int r = 0;

        if (differs && (alter_table_lacks_values(entry, writer->mapping->table, binding->prepared->table) ||
                        schema_sync_name_is_taken(s, entry, writer->mapping->table)))
                return schema_sync_copy_again(s, entry, error);

        if (differs || map_get(&s->open_bindings, entry->id))
                r = close_writers(s, error);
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

int stream_write_change(Session *s, const Change *change, Error *error) {
        Binding *binding = find_binding(s, change->table);
        TableCheckpoint *entry = binding->prepared ? checkpoints_find(&s->checkpoints, change->table->id) : NULL;
        Change mapped;
        int r;

        if (!entry || !table_state_gets_changes(entry->state) || change->transaction->position <= entry->copied)
                return 0;

        /* hdeprep has checked that the prepared definition can be mapped. If an earlier definition cannot, it lacks
         * a column that the filter needs. */
        if (change->op == OP_RECOPY || find_mapping(s, binding) < 0) {
                r = loop_guard_admit(&s->applier, change, error);
                return r < 0 ? r : schema_sync_copy_again(s, entry, error);
        }

        if (!binding->writer.merge.sink_table) {
                binding->writer.copied = table_checkpoint_copied(entry);
                binding->writer.may_park = s->destination->park_rejected &&
                                           !schema_sync_may_be_past(s, entry, binding->shape, MSG_DESTINATION_REJECTED);
        }

        r = skip_map_change(s, &binding->writer, change, &mapped, error);
        if (r <= 0)
                return r;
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

        if (mapped.op == OP_INSERT && change->transaction->position <= entry->repaired) {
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

bool stream_wants_change(Session *s, const Change *change) {
        Binding *binding = find_binding(s, change->table);
        Change mapped;

        return binding->prepared &&
               (find_mapping(s, binding) < 0 || mapping_apply(binding->writer.mapping, change, &mapped, NULL) != 0);
}
