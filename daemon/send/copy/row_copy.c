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

static int write_raw_rows(void *userdata, const RawRows *rows, Error *error) {
        RowCopy *c = userdata;
        Sink *sink = c->applier->sink;
        int r = sink->ops->write(sink, c->writer->merge.sink_table, (SinkRows){.raw = rows}, error);

        c->n_rows += rows->n_rows;
        c->n_differences[DIFFERENCE_MISSING] += rows->n_rows;
        return r < 0 ? r : c->tick(c->userdata, c->n_rows, error);
}

/* Returns 1 if the rows have been passed on unread. Only a job does that: if the destination refuses a row, the sender
 * copies the range again, and can then name, skip or park the row. */
static int load_raw_rows(RowCopy *c, Error *error) {
        const SnapshotOps *snapshot = c->source->ops->snapshot;
        const char *format = c->writer->merge.sink_table->raw_format;
        const Mapping *mapping = c->writer->mapping;

        if (c->session || !format || !snapshot->scan_raw || mapping->filter || mapping->spec.origin)
                return 0;

        _cleanup_(table_freep) Table *sent = table_diff_sent_columns(mapping);
        return snapshot->scan_raw(c->source, format, sent, c->range, write_raw_rows, c, error);
}

int row_copy_load(RowCopy *c, Error *error) {
        Change change = {.op = OP_READ, .table = c->writer->mapping->source, .transaction = c->snapshot}, mapped;
        const SnapshotOps *snapshot = c->source->ops->snapshot;
        int r;

        trace_stage(STAGE_SOURCE);
        r = load_raw_rows(c, error);
        if (r != 0)
                return MIN(r, 0);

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
