#include "flow/applier.h"

#include "log/trace.h"

void applier_done(Applier *a) {
        merger_done(&a->merger);
        a->sink = sink_free(a->sink);
}

int lane_open(Applier *a, Lane *lane, bool create, Error *error) {
        return a->sink->ops->prepare(a->sink, &lane->route->spec, create, &lane->merge.sink_table, error);
}

void lane_done(Applier *a, Lane *lane) {
        assert(!lane->merge.listed);

        if (lane->merge.sink_table)
                a->sink->ops->free_table(a->sink, lane->merge.sink_table);
        route_free(lane->route);
        *lane = (Lane){};
}

static int conflict(const Applier *a, const Change *change, int r, Error *error) {
        static const char *const verbs[] = { [OP_INSERT] = "insert", [OP_UPDATE] = "update", [OP_DELETE] = "delete", [OP_READ] = "copy" };
        const SinkSpec *spec = &a->sink->spec;

        error_fill(error, r, MSG_CONFLICT, "Cannot %s a row of %s at destination %s: %s.", verbs[change->op], change->table->label,
                   spec->destination->name, r == -ENOENT ? "no row has its key" : "a row with its key is already there");
        error_hint(error, "Mend that row and start the sender again, or run: hdectl resync %s:%s", spec->server->name,
                   spec->destination->name);
        return r;
}

static int write_carefully(Applier *a, Lane *lane, const Change *change, Error *error) {
        int r = a->sink->ops->write(a->sink, lane->merge.sink_table, change, error);

        if (r >= 0)
                r = a->sink->ops->flush(a->sink, error);
        if (r >= 0 || r == -ENOTCONN || r == -ECANCELED)
                return r;

        if ((r == -ENOENT || r == -EEXIST) && change->op != OP_TRUNCATE)
                r = conflict(a, change, r, error);
        error_name_row(error, change);
        return r;
}

int applier_settle(Applier *a, Error *error) {
        Stage stage = trace_stage(STAGE_DESTINATION);
        int r = merger_write(&a->merger, a->sink, error);

        trace_stage(stage);
        return r;
}

int applier_write(Applier *a, Lane *lane, const Change *change, Error *error) {
        SinkTable *table = lane->merge.sink_table;
        Stage stage;
        int r;

        a->n_changes++;
        if (!a->careful && a->sink->ops->write_set && !table->ordered && merger_add(&a->merger, &lane->merge, change)) {
                if (!merger_is_full(&a->merger))
                        return 0;
                a->has_written = true;
                return applier_settle(a, error);
        }

        stage = trace_stage(STAGE_DESTINATION);
        if (a->careful)
                r = write_carefully(a, lane, change, error);
        else {
                r = table->ordered ? merger_write(&a->merger, a->sink, error) : merger_write_table(&a->merger, &lane->merge, a->sink, error);
                if (r >= 0)
                        r = a->sink->ops->write(a->sink, table, change, error);
        }
        trace_stage(stage);
        return r;
}

int applier_commit(Applier *a, const Progress *progress, Error *error) {
        Stage stage = trace_stage(STAGE_DESTINATION);
        int r = merger_write(&a->merger, a->sink, error);

        if (r >= 0)
                r = a->sink->ops->commit(a->sink, progress, error);
        trace_stage(stage);
        if (r < 0)
                return r;

        trace_count(a->n_changes, 0);
        a->n_changes = 0;
        a->has_written = false;
        return 0;
}

void applier_rollback(Applier *a) {
        merger_done(&a->merger);
        if (a->sink)
                a->sink->ops->rollback(a->sink);
        a->n_changes = 0;
        a->has_written = false;
}

