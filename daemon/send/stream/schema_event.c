#include "send/stream/schema_event.h"

#include "apply/alter_table.h"
#include "base/strv.h"
#include "log/trace.h"
#include "send/session/archive_gaps.h"
#include "send/session/inheritance_sync.h"
#include "send/session/partition_sync.h"
#include "send/session/schema_sync.h"
#include "send/stream/range_filter.h"

const PrepTable *schema_event_find_rule(const Session *s, const SchemaChange *schema) {
        const PrepTable *t = prep_table_or_dropped(s->tables, schema->table_id);

        return t && rule_send_to(&t->rule, s->destination) ? t : NULL;
}

static int apply_definition(Session *s, const PrepTable *t, TableCheckpoint *entry, const Table *table, Error *error) {
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        int r;

        if (table->revision <= s->refused_revision && table->revision < t->table->revision)
                return 0;

        /* The table may have been copied under a later definition. And a definition that the present rule does not fit
         * is not the last one, because hdeprep has checked the rule against that. */
        if (table->revision < entry->table->revision ||
            mapping_new(table, &t->rule, rule_send_to(&t->rule, s->destination), s->server, s->destination, &mapping,
                        NULL) < 0 ||
            !(alter_table_is_needed(entry, mapping->table, /* whole= */ true) ||
              alter_types_is_needed(s->applier.sink, &s->checkpoints, mapping->table, TYPES_OF_DEFINITION)))
                return 0;
        /* The table has lost that name again. A change that was made under it will have the table copied. */
        if (schema_sync_name_is_taken(s, entry, mapping->table))
                return 0;
        if (alter_table_lacks_values(entry, mapping->table, table) ||
            alter_types_need_copy(&s->checkpoints, mapping->table, TYPES_OF_DEFINITION))
                return schema_sync_copy_again(s, entry, NULL, error);

        Stage stage = trace_stage(STAGE_DESTINATION);
        r = session_close_writers(s, error);
        if (r >= 0)
                r = loop_guard_begin_copy(&s->applier, error);
        if (r >= 0)
                r = schema_sync_alter(s, entry, mapping, /* whole= */ true, error);
        trace_stage(stage);
        return r;
}

/* Names the other tables too whose events are still to come, so that the operator needs only one resync. */
static int ask_for_resync(const Session *s, const PrepTable *first, const char *why, Error *error) {
        _cleanup_(strv_freep) char **labels = NULL;

        strv_add(&labels, first->table->label);
        FOREACH_ARRAY(t, s->tables->tables, s->tables->n_tables) {
                const TableCheckpoint *entry = checkpoints_find(&s->checkpoints, t->table->id);

                if (t != first && entry && (entry->state == TABLE_STREAMING || ranged_table_is_archive(s, entry)) &&
                    table_checkpoint_has_gap(entry, t) && !archive_gap_can_be_filled(s, t, entry) &&
                    !schema_sync_may_replace_rows(s, t))
                        strv_add(&labels, t->table->label);
        }
        return schema_sync_needs_resync(s, labels, why, error);
}

static int apply_gap(Session *s, const PrepTable *t, TableCheckpoint *entry, const Event *event, Error *error) {
        const SchemaChange *gap = &event->schema;

        /* A change log that is about to get a new copy first gets all the changes that the ring has. */
        if (entry->copied >= gap->since || entry->state == TABLE_TO_RECOPY)
                return 0;
        /* An archive may have got the rows that it has missed, or be about to get them; see archive_gaps.h. */
        if (gap->since <= t->since && !table_checkpoint_has_gap(entry, t))
                return 0;
        if (gap->since <= t->since && archive_gap_can_be_filled(s, t, entry)) {
                s->snapshot_done = s->snapshot_done && event->position < t->since;
                return 0;
        }

        _cleanup_free_ char *why = schema_sync_describe_gap(t, gap->cause);
        return t->dropped > 0 || schema_sync_may_replace_rows(s, t) ? schema_sync_copy_again(s, entry, why, error)
                                                                    : ask_for_resync(s, t, why, error);
}

static int apply_withheld(Session *s, const PrepTable *t, TableCheckpoint *entry, const Event *event, Error *error) {
        _cleanup_free_ char *why = schema_sync_describe_gap(t, event->schema.cause);
        int r = loop_guard_admit(&s->applier, &(Change){.table = t->table, .origin = event->change.origin}, error);

        return r < 0 ? r : schema_sync_copy_again(s, entry, why, error);
}

/* A copy includes the events up to its snapshot. But an earlier event of another table may have taken the copy's name
 * since, and the definition that the table was copied under gives that name back. */
static bool is_included_in_copy(const TableCheckpoint *entry, const Event *event) {
        bool restores_name = event->schema.kind == SCHEMA_DEFINED && entry->substitute_name &&
                             event->schema.table->revision == entry->table->revision;

        return event->position <= entry->copied && !restores_name;
}

int schema_event_apply(Session *s, const Event *event, Error *error) {
        const SchemaChange *schema = &event->schema;
        const PrepTable *t = schema_event_find_rule(s, schema);
        TableCheckpoint *entry = t ? checkpoints_find(&s->checkpoints, schema->table_id) : NULL;

        if (!entry || table_state_is_unsent(entry->state))
                return 0;
        /* These may come before a copy's snapshot, and still tell of a later time. */
        if (schema->kind == SCHEMA_PARTITIONS || schema->kind == SCHEMA_PARTITIONS_AGAIN)
                return table_checkpoint_gets_all_changes(entry) && !s->is_landing
                               ? partition_sync_event(s, t, entry, event, error)
                               : 0;
        if (is_included_in_copy(entry, event))
                return 0;

        /* A copy in ranges takes its definition from the prep file, and starts over if that changes. */
        if (entry->state == TABLE_COPYING && !entry->ranges->gets_all_changes && schema->kind == SCHEMA_WITHHELD) {
                s->last_ranged_change = MAX(s->last_ranged_change, event->position);
                range_filter_redo_all(s, entry, event->position);
        }
        if (s->is_landing)
                return 0;

        if (schema->kind == SCHEMA_DROPPED) {
                schema_sync_deactivate(s, t, entry, /* early= */ !table_state_gets_changes(entry->state));
                return entry->n_parents > 0 ? inheritance_sync_all(s, error) : 0;
        }
        if (!table_checkpoint_gets_all_changes(entry))
                return 0;

        if (schema->kind == SCHEMA_DEFINED)
                return apply_definition(s, t, entry, schema->table, error);
        return schema->kind == SCHEMA_GAP ? apply_gap(s, t, entry, event, error)
                                          : apply_withheld(s, t, entry, event, error);
}
