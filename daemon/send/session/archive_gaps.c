#include "send/session/archive_gaps.h"

#include "apply/alter_table.h"
#include "apply/safety_checks.h"

/* Returns NULL unless the gap can be filled. With copy = false the repair would also add the rows from before hde. */
static Mapping *map_if_fillable(const Session *s, const PrepTable *t, const TableCheckpoint *entry) {
        const SendRule *send = rule_send_to(&t->rule, s->destination);
        _cleanup_(mapping_freep) Mapping *mapping = NULL;

        if (!t->rule.insert_only || t->dropped > 0 || !s->destination->copy ||
            !sink_has(s->applier.sink, SINK_TABLES) || !send || entry->copied < t->rewritten ||
            !table_checkpoint_has_gap(entry, t) ||
            entry->mapping != mapping_hash(t->table, &t->rule, send, s->destination) ||
            mapping_of_prepared(t, s->server, s->destination, &mapping, NULL) < 0 ||
            safety_check_may_empty(s->config, s->prep, s->server, s->destination, mapping, NULL) < 0)
                return NULL;
        return TAKE_PTR(mapping);
}

bool archive_gap_can_be_filled(const Session *s, const PrepTable *t, const TableCheckpoint *entry) {
        _cleanup_(mapping_freep) Mapping *mapping = map_if_fillable(s, t, entry);

        return mapping;
}

bool archive_gap_is_due(const Session *s, const PrepTable *t, const TableCheckpoint *entry) {
        _cleanup_(mapping_freep) Mapping *mapping = map_if_fillable(s, t, entry);

        return mapping && s->record.position >= t->since &&
               !alter_table_is_needed(entry, mapping->table, /* whole= */ true);
}

void archive_gaps_mark(Session *s) {
        /* A table that was dropped before its repair could begin still needs the ring's inserts. */
        FOREACH_ARRAY(t, s->tables->dropped, s->tables->n_dropped) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (entry && entry->state == TABLE_TO_CHECK && t->rule.insert_only)
                        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_STREAMING;
        }

        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                /* The table has changed again before its repair could begin. */
                if (entry && entry->state == TABLE_TO_CHECK && archive_gap_can_be_filled(s, t, entry) &&
                    !archive_gap_is_due(s, t, entry))
                        checkpoints_change(&s->checkpoints, entry->id)->state = TABLE_STREAMING;
                if (!entry || (entry->state != TABLE_STREAMING && entry->state != TABLE_TO_RETRY) ||
                    !archive_gap_is_due(s, t, entry))
                        continue;

                Error *notice = error_list_add(&s->notices);
                error_fill(notice, 0, MSG_TABLE_COPIED_AGAIN, "Table %s of %s gets the rows that it lacks at %s: %s.",
                           entry->table->label, s->server->name, s->destination->name, t->gap_cause ?: "it has a gap");
                error_table(notice, entry->table->label);
                checkpoints_change(&s->checkpoints, entry->id)->state = table_state_for_repair(t, entry);
        }
}

bool archive_gaps_await_stream(const Session *s) {
        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (entry && entry->state == TABLE_TO_FILL && table_checkpoint_has_gap(entry, t))
                        return true;
        }
        return false;
}
