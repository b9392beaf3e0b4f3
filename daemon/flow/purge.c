#include "flow/purge.h"

#include "base/strv.h"
#include "flow/renewal.h"
#include "flow/rule_change.h"
#include "flow/withdrawn.h"

void purge_done(Purge *purge) {
        free(purge->ids);
        strv_free(purge->labels);
        *purge = (Purge){};
}

int purge_find(Pairing *p, Purge *ret, Error *error) {
        _cleanup_(ledger_done) Ledger ledger = {};
        _cleanup_(purge_done) Purge purge = {};
        Position stored;
        size_t i = 0;
        int r;

        r = rules_check_prepared(p->config, p->server, p->destination, p->tables, error);
        if (r >= 0)
                r = pairing_read_ledger(p, /* only_tables= */ true, &ledger, &stored, error);
        if (r == -EOPNOTSUPP)
                return error_set(error, r, MSG_COMMAND_FAILED,
                                 "Destination %s is a log of changes, from which hde cannot remove rows.",
                                 p->destination->name);
        if (r < 0)
                return r;

        for (const LedgerEntry *entry; (entry = ledger_next(&ledger, &i));) {
                if (!withdrawn_is(entry, p->tables, p->destination))
                        continue;

                _cleanup_(withdrawn_table_done) WithdrawnTable table = {};
                r = withdrawn_table_find(entry, p->config, p->prep, p->server, p->destination, &table, error);
                if (r < 0)
                        return r;
                *ARRAY_ADD(purge.ids, purge.n_ids) = entry->id;
                strv_add(&purge.labels, table.table->label);
        }

        *ret = TAKE_STRUCT(purge);
        return 0;
}

int purge_run(Pairing *p, const Purge *purge, Error *error) {
        int r = pairing_begin_request(p, error);

        if (r >= 0)
                r = renewal_request_purge(p->server, p->destination->name, purge->ids, purge->n_ids, error);
        return r < 0 ? r : pairing_await_request(p, error);
}
