/* An argument is a label, for a table to copy, or MEND and a label. MEND alone stands for all tables, and MEND_KNOWN
 * for all that are in the ledger. RETRY stands for the tables that have parked rows, and PURGE is followed by the id of
 * an entry of the ledger. No label is like those, since a space in a name is quoted. A request without arguments copies
 * all. */

#include "flow/renewal.h"

#include "base/strv.h"
#include "flow/delivery_state.h"
#include "flow/withdrawn.h"
#include "queue/request.h"

#define MEND "mend "
#define MEND_KNOWN "known tables"
#define RETRY "parked rows"
#define PURGE "purge "

int renewal_request_mend(const ServerConfig *server, const char *destination, char *const *labels, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;

        STRV_FOREACH(label, labels) {
                _cleanup_free_ char *argument = xasprintf(MEND "%s", *label);

                strv_add(&arguments, argument);
        }
        if (!arguments)
                strv_add(&arguments, MEND);
        return request_put(server, destination, REQUEST_RESYNC, arguments, error);
}

int renewal_request_mend_known(const ServerConfig *server, const char *destination, Error *error) {
        return request_put(server, destination, REQUEST_RESYNC, (char *[]){MEND_KNOWN, NULL}, error);
}

int renewal_request_retry(const ServerConfig *server, const char *destination, Error *error) {
        return request_put(server, destination, REQUEST_RESYNC, (char *[]){RETRY, NULL}, error);
}

int renewal_request_purge(const ServerConfig *server, const char *destination, const uint64_t *ids, size_t n_ids,
                          Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;

        assert(n_ids > 0);

        FOREACH_ARRAY(id, ids, n_ids) {
                _cleanup_free_ char *argument = xasprintf(PURGE "%" PRIu64, *id);

                strv_add(&arguments, argument);
        }
        return request_put(server, destination, REQUEST_RESYNC, arguments, error);
}

bool renewal_is_of_all(char *const *arguments) {
        return !arguments || strv_contains(arguments, MEND) || strv_contains(arguments, MEND_KNOWN);
}

static Standing standing_to_mend(const Delivery *d, const PrepTable *t, const LedgerEntry *entry, bool afresh) {
        if (!d->applier.sink->ops->scan || (entry && entry->standing == STANDING_STALE))
                return STANDING_STALE;
        if (!afresh && entry && (standing_gets_changes(entry->standing) || entry->standing == STANDING_SUSPECT))
                return standing_for_repair(t, entry);
        return STANDING_TO_MEND;
}

/* Whether the destination is a log of changes, and the ring has all that it lacks. */
static bool log_can_catch_up(Delivery *d) {
        if (d->applier.sink->ops->alter || !d->record.holding)
                return false;

        d->placed = false;
        return ring_reader_seek(d->reader, d->record.position, d->record.address, NULL) >= 0;
}

static void mark_tables_to_retry(Delivery *d) {
        const ParkedRows *parked = parking_rows(d->applier.parking);

        FOREACH_ARRAY(row, parked->rows, parked->n_rows) {
                const LedgerEntry *entry = ledger_find(&d->ledger, row->table_id);

                if (entry && entry->standing == STANDING_FOLLOWED && prep_table(d->tables, entry->id))
                        ledger_change(&d->ledger, entry->id)->standing = STANDING_TO_RETRY;
        }
}

/* Marks the tables that the ARGUMENTS of a REQUEST_RESYNC name, for first_copy(). */
static int renewal_mark(Delivery *d, char *const *arguments, bool catches_up, Error *error) {
        bool all = renewal_is_of_all(arguments);

        FOREACH_ARRAY(t, d->tables->tables, d->tables->n_tables) {
                const SendRule *send = rule_send_to(&t->rule, d->destination);
                _cleanup_free_ char *mend = xasprintf(MEND "%s", t->table->label);
                bool copy = !arguments || strv_contains(arguments, t->table->label);
                LedgerEntry *entry = ledger_find(&d->ledger, t->table->id);
                _cleanup_(route_freep) Route *route = NULL;
                bool named = copy || strv_contains(arguments, mend) || strv_contains(arguments, MEND);
                int r;

                /* A log loses nothing by getting a truncate. */
                if (!send || !(named || (all && (entry || !d->applier.sink->ops->scan))))
                        continue;

                r = route_of_prepared(t, d->server, d->destination, &route, error);
                if (r < 0)
                        return r;

                /* first_copy() treats one that takes another's name as new. */
                if (!entry && ledger_find_place(&d->ledger, t->table->id, route->table))
                        continue;

                Standing standing = copy ? STANDING_STALE : standing_to_mend(d, t, entry, all);
                if (catches_up && entry && standing_gets_changes(entry->standing))
                        standing = STANDING_TO_RECOPY;
                entry = ledger_change(&d->ledger, t->table->id);
                entry->standing = standing;
                if (!entry->table)
                        entry->table = table_copy(route->table);
        }
        return 0;
}

int renewal_take_requests(Delivery *d, Error *error) {
        _cleanup_(strv_freep) char **arguments = NULL;
        const char *name = d->destination->name;
        uint64_t stamp = 0;
        int r;

        if (request_is_pending(d->server, name, REQUEST_DETACH)) {
                d->record.holding = false;
                r = delivery_publish(d, DURABLE, error);
                if (r >= 0)
                        r = request_finish(d->server, name, REQUEST_DETACH, 0, error);
                if (r < 0)
                        return r;
        }

        r = request_get(d->server, name, REQUEST_RESYNC, &arguments, &stamp, error);
        if (r < 0)
                return r;

        bool all = r > 0 && renewal_is_of_all(arguments);
        if (!d->record.holding && !all)
                return delivery_needs_resync(d, NULL, "the ring has gone on without it", error);
        if (r == 0)
                return 0;

        delivery_disconnect(d);
        r = delivery_connect(d, all, error);
        if (r >= 0 && all)
                r = skip_forget(d, error);
        if (r < 0)
                return r;

        /* All tables will be taken from a snapshot that is later than the ring's present end. What was stored may be
         * further on, in a history that the source has left. */
        bool catches_up = log_can_catch_up(d);
        if (all && !catches_up) {
                r = server_status_read_extractor(d->status, &d->ring, NULL, error);
                if (r < 0)
                        return r;
                d->record.position = d->ring.position;
        }

        r = renewal_mark(d, arguments, catches_up, error);
        if (strv_contains(arguments, RETRY))
                mark_tables_to_retry(d);
        if (r >= 0)
                r = delivery_commit(d, d->record.position, error);
        if (r < 0)
                return r;

        delivery_clear_error(d);
        d->record.holding = true;
        d->record.prep_usec = 0;
        d->record.state = WORKER_COPYING;
        STRV_FOREACH(argument, arguments)
                if (r >= 0 && startswith(*argument, PURGE))
                        r = withdrawn_purge(d, strtoull(*argument + strlen(PURGE), NULL, 10), error);
        if (r >= 0)
                r = delivery_publish(d, DURABLE, error);
        return r < 0 ? r : request_finish(d->server, name, REQUEST_RESYNC, stamp, error);
}
