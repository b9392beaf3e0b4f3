/* When a delivery alters the destination: at the first change in a new shape, and once it has passed the position of
 * a definition that no change has shown. */

#include "apply/alter_table.h"
#include "base/strv.h"
#include "log/log.h"
#include "schema/table_selection.h"
#include "send/internal.h"

static void report_later(Sender *d, MessageCode code, const char *table, char *message) {
        Error *notice = error_list_add(&d->notices);

        *notice = (Error){.code = code, .message = message, .table = xstrdup(table)};
}

void schema_sync_report(Sender *d, const Table *table, Buffer *report) {
        if (report->size > 0)
                report_later(d, MSG_DESTINATION_ALTERED, table->label,
                             xasprintf("Table %s of %s %s %s: %s.", table->label, d->server->name,
                                       d->applier.sink->ops->alter ? "was brought along at"
                                                                   : "has a new shape from here on at",
                                       d->destination->name, buffer_string(report)));
}

static void let_lapse(Sender *d, const PrepTable *dropped, TableCheckpoint *entry, bool early) {
        checkpoints_change(&d->checkpoints, entry->id)->state = TABLE_INACTIVE;
        report_later(d, MSG_TABLE_DROPPED, dropped->table->label,
                     xasprintf("Table %s was dropped at %s. It stays at %s%s%s%s.", dropped->table->label,
                               d->server->name, d->destination->name, entry->aside ? " as " : "",
                               entry->aside ? entry->aside : "",
                               early ? ", without its last changes, which do not fit the rows there" : ""));
}

bool schema_sync_may_replace_rows(const Sender *d, const PrepTable *t) {
        return !d->applier.sink->ops->clear || (d->destination->copy && !t->rule.insert_only);
}

int schema_sync_copy_again(Sender *d, TableCheckpoint *entry, Error *error) {
        const PrepTable *t = prep_table_or_dropped(d->tables, entry->id);

        if (t->dropped > 0) {
                let_lapse(d, t, entry, true);
                return 0;
        }
        if (!schema_sync_may_replace_rows(d, t)) {
                _cleanup_free_ char *why = xasprintf(LOG_DOES_NOT_TELL " %s", t->table->label);

                return sender_needs_resync(d, (char *[]){t->table->label, NULL}, why, error);
        }

        report_later(
                d, MSG_TABLE_COPIED_AGAIN, entry->table->label,
                xasprintf("The log of %s does not tell what has become of the rows of %s, so it is copied to %s again.",
                          d->server->name, entry->table->label, d->destination->name));
        checkpoints_change(&d->checkpoints, entry->id)->state = TABLE_TO_COPY;
        d->snapshot_done = false;
        return 0;
}

bool schema_sync_name_is_taken(const Sender *d, const TableCheckpoint *entry, const Table *table) {
        const TableCheckpoint *holder = checkpoints_find_place(&d->checkpoints, entry->id, table);

        return !d->applier.sink->ops->alter && holder && holder->copied > d->record.position &&
               holder->copied > entry->copied;
}

int schema_sync_alter(Sender *d, TableCheckpoint *entry, const Mapping *mapping, bool whole, Error *error) {
        _cleanup_(buffer_done) Buffer report = {};
        int r;

        r = alter_table(d->applier.sink, &d->checkpoints, entry, mapping, whole, &report, error);
        /* The shape may be one that has come and gone, or have taken another table's name. */
        if (!whole)
                d->schema_sync_at = 0;
        if (r >= 0)
                schema_sync_report(d, mapping->table, &report);
        return r;
}

static int catch_up_table(Sender *d, const PrepTable *t, TableCheckpoint *entry, Error *error) {
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        int r;

        r = mapping_of_prepared(t, d->server, d->destination, &mapping, error);
        if (r < 0 || !alter_table_is_needed(entry, mapping->table, true))
                return r;
        if (d->record.position < d->tables->position) {
                d->schema_sync_at = MIN(d->schema_sync_at, d->tables->position);
                return 0;
        }

        bindings_clear(d);
        if (!alter_table_lacks_values(entry, mapping->table, t->table))
                return schema_sync_alter(d, entry, mapping, true, error);
        return schema_sync_copy_again(d, entry, error);
}

int schema_sync_catch_up(Sender *d, Error *error) {
        size_t i = 0;
        int r = 0;

        d->schema_sync_at = UINT64_MAX;
        for (TableCheckpoint *entry; r >= 0 && (entry = checkpoints_next(&d->checkpoints, &i));) {
                const PrepTable *t = prep_table_or_dropped(d->tables, entry->id);

                if (!t || !table_state_gets_changes(entry->state))
                        continue;

                if (t->dropped == 0)
                        r = catch_up_table(d, t, entry, error);
                else if (d->record.position < t->dropped)
                        d->schema_sync_at = MIN(d->schema_sync_at, t->dropped);
                else
                        let_lapse(d, t, entry, false);
        }
        if (r >= 0 && d->checkpoints.dirty)
                r = sender_commit(d, d->record.position, error);
        if (r < 0)
                d->schema_sync_at = 0;
        return r;
}

int schema_sync_types(Sender *d, const Table *table, Error *error) {
        Sink *sink = d->applier.sink;
        int r;

        if (table->n_types == 0 || !sink->ops->alter)
                return 0;

        r = sink->ops->alter(sink, &(Alteration){ALTER_TYPES, &(SinkTableSpec){table}}, error);
        d->checkpoints.dirty = d->checkpoints.dirty || r > 0;
        return r;
}

int schema_sync_fetch_labels(Sender *d, Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        _cleanup_(source_freep) Source *source = NULL;
        bool any = false;
        int r;

        FOREACH_ARRAY(t, d->tables->tables, d->tables->n_tables)
                FOREACH_ARRAY(type, t->table->types, t->table->n_types)
                        any = any || type->labels;
        if (!any || !d->applier.sink->ops->alter)
                return 0;

        r = source_open(d->server, &source, error);
        if (r >= 0)
                r = table_selection_describe(NULL, source, d->tables, &catalogue, error);

        FOREACH_ARRAY(now, catalogue.tables, catalogue.n_tables)
                if (r >= 0 && checkpoints_find(&d->checkpoints, now->table->id))
                        r = schema_sync_types(d, now->table, error);
        if (r < 0 || !d->checkpoints.dirty)
                return r;

        r = sender_commit(d, d->record.position, error);
        return r < 0 ? r : 1;
}

bool schema_sync_may_be_past(const Sender *d, const TableCheckpoint *entry, const Table *shape, MessageCode code) {
        const PrepTable *t = prep_table_or_dropped(d->tables, shape->id);
        bool unfit = code == MSG_DESTINATION_TABLE || code == MSG_DESTINATION_REJECTED;

        /* Nothing shows any more whether it was rewritten. */
        if (!t || t->dropped > 0)
                return t && (unfit || code == MSG_CONFLICT);
        if (!unfit || !d->config->follow_schema)
                return false;

        /* A generated column that is gone at the source may be in the way. */
        FOREACH_ARRAY(old, entry->table->derived, entry->table->n_derived) {
                const DerivedColumn *new = table_derived_by_id(t->table, old->id);

                if (!new || new->version != old->version)
                        return true;
        }

        _cleanup_free_ char *difference = table_difference(shape, t->table);
        return difference;
}

int schema_sync_recover(Sender *d, const Table *shape, MessageCode code, Error *error) {
        TableCheckpoint *entry;
        int r;

        r = code == MSG_DESTINATION_REJECTED ? schema_sync_fetch_labels(d, error) : 0;
        if (r != 0)
                return r;

        entry = shape ? checkpoints_find(&d->checkpoints, shape->id) : NULL;
        if (!entry || !schema_sync_may_be_past(d, entry, shape, code))
                return 0;

        r = schema_sync_copy_again(d, entry, error);
        if (r >= 0)
                r = sender_commit(d, d->record.position, error);
        return r < 0 ? r : 1;
}
