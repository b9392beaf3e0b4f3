#include "send/copy/row_copy.h"

#include "log/trace.h"
#include "send/session/skip.h"

#define ROWS_PER_TICK 256

static int map_row(const RowCopy *c, const Change *change, Change *ret, Error *error) {
        if (!c->session)
                return mapping_apply(c->writer->mapping, change, ret, error);
        if (c->scope.only_parked &&
            !parking_has_key(c->applier->parking, c->writer->mapping, change->table, change->after))
                return 0;
        return skip_map_change(c->session, c->writer, change, ret, error);
}

int row_copy_load(RowCopy *c, Error *error) {
        Change change = {.op = OP_READ, .table = c->writer->mapping->source, .transaction = c->snapshot}, mapped;
        const SnapshotOps *snapshot = c->source->ops->snapshot;
        int r;

        trace_stage(STAGE_SOURCE);
        r = snapshot->scan(c->source, change.table, c->range, NULL, error);
        while (r >= 0 && (r = snapshot->scan_next(c->source, &change.after, error)) > 0) {
                change.seq = (*c->seq)++;
                r = map_row(c, &change, &mapped, error);
                c->n_differences[DIFFERENCE_MISSING] += r > 0;
                if (r > 0)
                        r = applier_write(c->applier, c->writer, &mapped, error);
                if (r >= 0 && ++c->n_rows % ROWS_PER_TICK == 0)
                        r = c->tick(c->userdata, c->n_rows, error);
        }
        if (r >= 0)
                r = isolator_conclude(c->applier, error);
        return r < 0 ? r : applier_settle(c->applier, error);
}
