/* When a delivery alters the destination: at the first change in a new shape, and once it has passed the position of
 * a definition that no change has shown. */

#include "base/strv.h"
#include "flow/compile.h"
#include "flow/delivery_state.h"
#include "flow/evolve.h"
#include "log/log.h"

static void report_later(Delivery *d, MessageCode code, const char *table, char *message) {
        Error *notice = error_list_add(&d->notices);

        *notice = (Error){.code = code, .message = message, .table = xstrdup(table)};
}

void reshape_report(Delivery *d, const Table *table, Buffer *report) {
        if (report->size > 0)
                report_later(d, MSG_DESTINATION_ALTERED, table->label,
                             xasprintf("Table %s of %s %s %s: %s.", table->label, d->server->name,
                                       d->applier.sink->ops->alter ? "was brought along at"
                                                                   : "has a new shape from here on at",
                                       d->destination->name, buffer_string(report)));
}

static void let_lapse(Delivery *d, const PrepTable *dropped, LedgerEntry *entry, bool early) {
        ledger_change(&d->ledger, entry->id)->standing = STANDING_LAPSED;
        report_later(d, MSG_TABLE_DROPPED, dropped->table->label,
                     xasprintf("Table %s was dropped at %s. It stays at %s%s%s%s.", dropped->table->label,
                               d->server->name, d->destination->name, entry->aside ? " as " : "",
                               entry->aside ? entry->aside : "",
                               early ? ", without its last changes, which do not fit the rows there" : ""));
}

bool reshape_may_replace_rows(const Delivery *d, const PrepTable *t) {
        return !d->applier.sink->ops->clear || (d->destination->copy && !t->rule.insert_only);
}

int reshape_copy_again(Delivery *d, LedgerEntry *entry, Error *error) {
        const PrepTable *t = prep_table_or_dropped(d->tables, entry->id);

        if (t->dropped > 0) {
                let_lapse(d, t, entry, true);
                return 0;
        }
        if (!reshape_may_replace_rows(d, t)) {
                _cleanup_free_ char *why = xasprintf(LOG_DOES_NOT_TELL " %s", t->table->label);

                return delivery_needs_resync(d, (char *[]){t->table->label, NULL}, why, error);
        }

        report_later(
                d, MSG_TABLE_COPIED_AGAIN, entry->table->label,
                xasprintf("The log of %s does not tell what has become of the rows of %s, so it is copied to %s again.",
                          d->server->name, entry->table->label, d->destination->name));
        ledger_change(&d->ledger, entry->id)->standing = STANDING_STALE;
        d->planned = false;
        return 0;
}

bool reshape_name_is_taken(const Delivery *d, const LedgerEntry *entry, const Table *table) {
        const LedgerEntry *holder = ledger_find_place(&d->ledger, entry->id, table);

        return !d->applier.sink->ops->alter && holder && holder->copied > d->record.position &&
               holder->copied > entry->copied;
}

int reshape(Delivery *d, LedgerEntry *entry, const Route *route, bool whole, Error *error) {
        _cleanup_(buffer_done) Buffer report = {};
        int r;

        r = evolve(d->applier.sink, &d->ledger, entry, route, whole, &report, error);
        /* The shape may be one that has come and gone, or have taken another table's name. */
        if (!whole)
                d->reshape_at = 0;
        if (r >= 0)
                reshape_report(d, route->table, &report);
        return r;
}

static int catch_up_table(Delivery *d, const PrepTable *t, LedgerEntry *entry, Error *error) {
        _cleanup_(route_freep) Route *route = NULL;
        int r;

        r = route_of_prepared(t, d->server, d->destination, &route, error);
        if (r < 0 || !evolve_is_needed(entry, route->table, true))
                return r;
        if (d->record.position < d->tables->position) {
                d->reshape_at = MIN(d->reshape_at, d->tables->position);
                return 0;
        }

        bindings_clear(d);
        if (!evolve_lacks_values(entry, route->table, t->table))
                return reshape(d, entry, route, true, error);
        return reshape_copy_again(d, entry, error);
}

int reshape_catch_up(Delivery *d, Error *error) {
        size_t i = 0;
        int r = 0;

        d->reshape_at = UINT64_MAX;
        for (LedgerEntry *entry; r >= 0 && (entry = ledger_next(&d->ledger, &i));) {
                const PrepTable *t = prep_table_or_dropped(d->tables, entry->id);

                if (!t || !standing_gets_changes(entry->standing))
                        continue;

                if (t->dropped == 0)
                        r = catch_up_table(d, t, entry, error);
                else if (d->record.position < t->dropped)
                        d->reshape_at = MIN(d->reshape_at, t->dropped);
                else
                        let_lapse(d, t, entry, false);
        }
        if (r >= 0 && d->ledger.dirty)
                r = delivery_commit(d, d->record.position, error);
        if (r < 0)
                d->reshape_at = 0;
        return r;
}

int reshape_types(Delivery *d, const Table *table, Error *error) {
        Sink *sink = d->applier.sink;
        int r;

        if (table->n_types == 0 || !sink->ops->alter)
                return 0;

        r = sink->ops->alter(sink, &(Alteration){ALTER_TYPES, &(SinkTableSpec){table}}, error);
        d->ledger.dirty = d->ledger.dirty || r > 0;
        return r;
}

int reshape_fetch_labels(Delivery *d, Error *error) {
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
                r = compile_describe(NULL, source, d->tables, &catalogue, error);

        FOREACH_ARRAY(now, catalogue.tables, catalogue.n_tables)
                if (r >= 0 && ledger_find(&d->ledger, now->table->id))
                        r = reshape_types(d, now->table, error);
        if (r < 0 || !d->ledger.dirty)
                return r;

        r = delivery_commit(d, d->record.position, error);
        return r < 0 ? r : 1;
}

bool reshape_may_be_past(const Delivery *d, const LedgerEntry *entry, const Table *shape, MessageCode code) {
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

int reshape_recover(Delivery *d, const Table *shape, MessageCode code, Error *error) {
        LedgerEntry *entry;
        int r;

        r = code == MSG_DESTINATION_REJECTED ? reshape_fetch_labels(d, error) : 0;
        if (r != 0)
                return r;

        entry = shape ? ledger_find(&d->ledger, shape->id) : NULL;
        if (!entry || !reshape_may_be_past(d, entry, shape, code))
                return 0;

        r = reshape_copy_again(d, entry, error);
        if (r >= 0)
                r = delivery_commit(d, d->record.position, error);
        return r < 0 ? r : 1;
}
