/* An argument is a label, for a table to copy, or MEND and a label. MEND alone stands for all tables, and MEND_KNOWN
 * for all that are in the ledger. No label is like those, since a space in a name is quoted. A request without
 * arguments copies all. */

#include "flow/renewal.h"

#include "base/strv.h"
#include "flow/delivery_state.h"
#include "queue/request.h"

#define MEND "mend "
#define MEND_KNOWN "known tables"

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

bool renewal_is_of_all(char *const *arguments) {
        return !arguments || strv_contains(arguments, MEND) || strv_contains(arguments, MEND_KNOWN);
}

static Standing standing_to_mend(const Delivery *d, const LedgerEntry *entry, bool afresh) {
        if (!d->applier.sink->ops->scan || (entry && entry->standing == STANDING_STALE))
                return STANDING_STALE;
        if (!afresh && entry && (entry->standing == STANDING_FOLLOWED || entry->standing == STANDING_SUSPECT))
                return STANDING_SUSPECT;
        return STANDING_TO_MEND;
}

int renewal_mark(Delivery *d, char *const *arguments, Error *error) {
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

                Standing standing = copy ? STANDING_STALE : standing_to_mend(d, entry, all);
                entry = ledger_change(&d->ledger, t->table->id);
                entry->standing = standing;
                if (!entry->table)
                        entry->table = table_copy(route->table);
        }
        return 0;
}
