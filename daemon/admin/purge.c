#include "admin/purge.h"

#include "base/strv.h"
#include "schema/rule_change.h"
#include "send/resync_request.h"
#include "send/session/withdrawn_tables.h"

void purge_done(Purge *purge) {
        free(purge->ids);
        strv_free(purge->labels);
        *purge = (Purge){};
}

int purge_find(CatchUp *p, Purge *ret, Error *error) {
        _cleanup_(checkpoints_done) TableCheckpoints checkpoints = {};
        _cleanup_(purge_done) Purge purge = {};
        _cleanup_(prepared_destination_done) PreparedDestination prepared = {};
        Position stored;
        size_t i = 0;
        int r;

        r = rules_check_prepared(p->config, p->server, p->destination, p->waiter.tables, &prepared, error);
        if (r >= 0)
                r = catch_up_read_checkpoints(p, /* only_tables= */ true, &checkpoints, &stored, error);
        if (r == -EOPNOTSUPP)
                return error_set(error, r, MSG_COMMAND_FAILED,
                                 "Destination %s is a log of changes, from which hde cannot remove rows.",
                                 p->destination->name);
        if (r < 0)
                return r;

        for (const TableCheckpoint *entry; (entry = checkpoints_next(&checkpoints, &i));) {
                if (!withdrawn_is(entry, p->waiter.tables, p->destination))
                        continue;

                _cleanup_(withdrawn_table_done) WithdrawnTable table = {};
                r = withdrawn_table_find(entry, p->config, p->waiter.prep, p->server, p->destination, &table, error);
                if (r < 0)
                        return r;
                *ARRAY_ADD(purge.ids, purge.n_ids) = entry->id;
                strv_add(&purge.labels, table.table->label);
        }

        *ret = TAKE_STRUCT(purge);
        return 0;
}

int purge_run(CatchUp *p, const Purge *purge, Error *error) {
        _cleanup_(purge_done) Purge left = {};
        int r = catch_up_begin_request(p, error);

        if (r >= 0)
                r = resync_request_purge(p->server, p->destination->name, purge->ids, purge->n_ids, error);
        if (r >= 0)
                r = catch_up_await_request(p, error);
        if (r >= 0)
                r = purge_find(p, &left, error);
        if (r < 0 || left.n_ids == 0)
                return r;

        _cleanup_free_ char *last = server_status_read_error(p->waiter.status, p->waiter.lag.entry.index);
        error_fill(error, -EIO, MSG_COMMAND_FAILED, "Table %s at %s still has its rows.", left.labels[0],
                   p->destination->name);
        error_hint(error, "%s", last ?: "The sender's log says why.");
        return -EIO;
}
