/* One table of a copy: making room for it, filling or mending it, and entering it in the ledger. */

#include "base/file.h"
#include "base/strv.h"
#include "base/terminal.h"
#include "base/wait.h"
#include "flow/copy_state.h"
#include "flow/evolve.h"
#include "flow/mend.h"
#include "flow/rule_change.h"
#include "flow/withdrawn.h"
#include "log/log.h"
#include "log/trace.h"
#include "queue/stopped.h"

#define SHOW_INTERVAL_USEC (250 * USEC_PER_MSEC)

/* Empties what the destination has of the table, unless it is mended, and gives that the present definition. */
static int clear_table(Delivery *d, const CopyTable *t, LedgerEntry *entry, Error *error) {
        _cleanup_(table_freep) Table *old = table_copy(entry->table);
        const Route *route = t->lane.route;
        Sink *sink = d->applier.sink;
        const char *origin = route->spec.origin;
        int r = 0;

        table_rename(old, old->schema, ledger_place(entry));
        if (!t->mend)
                r = sink->ops->clear(
                        sink, &(SinkTableSpec){old, origin && table_find_column(old, origin) >= 0 ? origin : NULL},
                        error);
        return r >= 0 && evolve_is_needed(entry, route->table, true) ? reshape(d, entry, route, true, error) : r;
}

/* Leaves the table open. Unless it is mended, it has none of this server's rows. */
static int open_table(Copy *c, CopyTable *t, Error *error) {
        Change truncate = {.op = OP_TRUNCATE, .table = t->lane.route->table, .transaction = &c->snapshot};
        _cleanup_(buffer_done) Buffer report = {};
        Delivery *d = c->d;
        Sink *sink = d->applier.sink;
        LedgerEntry *entry = ledger_find(&d->ledger, t->prepared->table->id);
        LedgerEntry *holder = ledger_find_place(&d->ledger, t->prepared->table->id, truncate.table);
        int r = 0;

        /* `as` has given it another table. The one that it had is left alone. */
        if (entry && entry->route != copy_route_hash(d, t->prepared) &&
            !streq(entry->table->label, truncate.table->label)) {
                if (sink->ops->clear)
                        withdrawn_mark(d, ledger_detach(&d->ledger, &d->ledger, entry));
                TAKE_PTR(entry)->gone = true;
        }
        if (!entry && holder && t->replace) {
                ledger_change(&d->ledger, holder->id)->gone = true;
                c->plan_again = c->plan_again || prep_table(d->tables, holder->id);
        }
        if (entry && sink->ops->clear)
                r = clear_table(d, t, entry, error);
        if (r >= 0)
                r = evolve_free_name(sink, &d->ledger, t->prepared->table->id, truncate.table, &report, error);
        if (r >= 0)
                r = lane_open(&d->applier, &t->lane, true, error);
        if (r < 0)
                return r;

        reshape_report(d, truncate.table, &report);
        if (t->mend)
                return 0;

        truncate.seq = c->seq++;
        return t->replace && (!entry || !sink->ops->clear) ? applier_write(&d->applier, &t->lane, &truncate, error) : 0;
}

static void enter(Delivery *d, CopyTable *t, Position copied) {
        const PrepTable *prepared = t->prepared;
        LedgerEntry *entry = ledger_change(&d->ledger, prepared->table->id);
        Table *table = table_copy(t->lane.route->table);

        table_free(entry->table);
        entry->table = table;
        entry->aside = mfree(entry->aside);
        entry->route = copy_route_hash(d, prepared);
        entry->copied = t->goes_on ? entry->copied : copied;
        entry->filled = t->goes_on ? copied : 0;
        entry->standing = STANDING_FOLLOWED;
        lane_done(&d->applier, &t->lane);
}

/* Even with copy = false: the log lacks the rows that a new table got before it was published. */
static int must_be_copied(Delivery *d, const CopyTable *t, Error *error) {
        Sink *sink = d->applier.sink;
        int r;

        if (t->replace || t->takes_name || t->only_parked)
                return 1;
        if (!t->prepared->is_new || t->prepared->since <= d->record.start)
                return 0;

        r = sink->ops->inspect(sink, &t->lane.route->spec, server_status_init_id(d->status), error);
        return r < 0 ? r : r == 0;
}

int copy_adopt(Copy *c, Error *error) {
        size_t n_left = 0;

        for (size_t i = 0; i < c->n_tables; i++) {
                CopyTable t = TAKE_STRUCT(c->tables[i]);
                int r = must_be_copied(c->d, &t, error);

                if (r > 0) {
                        c->tables[n_left++] = t;
                        continue;
                }

                if (r == 0)
                        r = open_table(c, &t, error);
                if (r >= 0)
                        enter(c->d, &t, t.prepared->since);
                lane_done(&c->d->applier, &t.lane);
                if (r < 0)
                        return r;
        }
        c->n_tables = n_left;
        return 0;
}

/* For a sender that runs in the foreground. Without statistics, the source has promised too few rows for a bar. */
static void show_bar(const Delivery *d) {
        const DestinationRecord *record = &d->record;

        progress_show(d->destination->name, record->copy_rows_done,
                      record->copy_rows > record->copy_rows_done ? record->copy_rows : 0,
                      "%" PRIu64 " rows copied, table %" PRIu64 " of %" PRIu64, record->copy_rows_done,
                      record->copy_tables_done + 1, record->copy_tables);
}

int copy_check_allowed(Copy *c) {
        _cleanup_(error_list_done) ErrorList problems = {};
        const Delivery *d = c->d;

        if (!wait_reload_is_pending() && !prep_is_outdated(d->config, d->prep))
                return 0;

        uint64_t stamp = file_stamp(d->config->path);
        if (stamp != c->edited_stamp) {
                c->edited_stamp = stamp;
                c->edited = config_free(c->edited);
                (void) config_load(d->config->path, &c->edited, &problems);
        }

        /* A pooled sender reloads between turns, so its turn has to end. */
        FOREACH_ARRAY(t, c->tables + c->n_committed, c->n_uncommitted)
                if (c->edited && !rules_allow_table(c->edited, d->server, d->destination, t->prepared))
                        return d->options.pooled ? -ECANCELED : -ERESTART;
        return 0;
}

static int show_progress(Copy *c, Error *error) {
        uint64_t now = now_usec();
        int r = wait_check();

        if (r < 0 || now < c->shown_usec + SHOW_INTERVAL_USEC)
                return r;

        if (c->d->options.pooled && stopped_is_marked(c->d->server, c->d->destination->name))
                return -ECANCELED;
        r = copy_check_allowed(c);
        if (r < 0)
                return r;

        c->d->record.copy_elapsed_usec += now - c->shown_usec;
        c->shown_usec = now;
        notify_status("copying: table %" PRIu64 " of %" PRIu64 ", %" PRIu64 " rows so far",
                      c->d->record.copy_tables_done + 1, c->d->record.copy_tables, c->d->record.copy_rows_done);
        show_bar(c->d);
        return delivery_publish(c->d, GAUGE, error);
}

static int copy_rows(Copy *c, CopyTable *t, Error *error) {
        Applier *applier = &c->d->applier;
        Change change = {.op = OP_READ, .table = t->prepared->table, .transaction = &c->snapshot}, routed;
        int r;

        trace_stage(STAGE_SOURCE);
        r = c->source->ops->scan(c->source, t->prepared->table, NULL, error);
        while (r >= 0 && (r = c->source->ops->scan_next(c->source, &change.after, error)) > 0) {
                change.seq = c->seq++;
                r = !t->only_parked || parking_has_key(applier->parking, t->lane.route, change.table, change.after)
                            ? skip_route(c->d, &t->lane, &change, &routed, error)
                            : 0;
                if (r > 0)
                        r = applier_write(applier, &t->lane, &routed, error);
                if (r >= 0 && ++c->d->record.copy_rows_done % 256 == 0)
                        r = show_progress(c, error);
        }
        if (r >= 0)
                r = sieve_conclude(applier, error);
        return r < 0 ? r : applier_settle(applier, error);
}

static int show_compared(void *userdata, uint64_t n_done, Error *error) {
        Copy *c = userdata;

        c->d->record.copy_rows_done = MAX(c->d->record.copy_rows_done, c->n_rows_before + n_done);
        return show_progress(c, error);
}

/* Leaves the table open and empty, and t->mend false, if it has to be copied after all. */
static int mend_rows(Copy *c, CopyTable *t, Error *error) {
        Sink *sink = c->d->applier.sink;
        _cleanup_(comparison_done) Comparison comparison = {
                c->source, sink, t->lane.merge.sink_table, t->lane.route, t->n_estimated, show_compared, c};
        int r;

        c->n_rows_before = c->d->record.copy_rows_done;
        r = mend_table(c->d, &t->lane, &comparison, (MendScope){t->prepared->rule.insert_only, t->only_parked},
                       &c->snapshot, error);
        c->d->record.copy_rows_done = c->n_rows_before + (r > 0 ? comparison.n_rows : 0);
        if (r != 0)
                return r;

        log_message(MSG_MEND_STARTED,
                    "The surplus rows of %s at %s cannot be deleted one by one, so it is emptied and copied.",
                    t->lane.route->table->label, c->d->destination->name);
        t->mend = false;
        r = t->lane.merge.sink_table ? 0 : lane_open(&c->d->applier, &t->lane, false, error);
        return r < 0 ? r
                     : applier_write(&c->d->applier, &t->lane,
                                     &(Change){OP_TRUNCATE, t->lane.route->table, .transaction = &c->snapshot}, error);
}

int copy_table(Copy *c, CopyTable *t, Error *error) {
        int r;

        trace_stage(STAGE_DESTINATION);
        c->n_uncommitted++;
        t->lane.copied = c->snapshot.position;
        t->lane.may_park = true;
        r = copy_check_allowed(c);
        if (r >= 0)
                r = open_table(c, t, error);
        if (r >= 0 && t->mend)
                r = mend_rows(c, t, error);
        if (r >= 0 && !t->mend)
                r = copy_rows(c, t, error);
        if (r == -EAGAIN)
                error_table(error, t->prepared->table->label);
        if (r < 0 && t->may_give_up && (t->mend || c->d->applier.careful) &&
            (error_is_refusal(error) || error->code == MSG_DESTINATION_TABLE || error->code == MSG_COMPARE_SPILL))
                c->given_up = t->prepared;
        else if (r < 0 && t->mend && error->code == MSG_DESTINATION_REJECTED)
                skip_offer_resync(c->d, t->prepared->table, error);
        if (r < 0)
                return r;

        enter(c->d, t, c->snapshot.position);
        c->d->record.copy_tables_done++;
        return 0;
}
