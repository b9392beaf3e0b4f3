#include "apply/applier.h"

#include "base/clock.h"
#include "base/strv.h"
#include "log/log.h"
#include "log/trace.h"

#define CONFLICTS_LOGGED_MAX 10 /* in a minute */

void applier_done(Applier *a) {
        isolator_done(&a->isolator);
        compactor_done(&a->compactor);
        loop_guard_done(&a->loop_guard);
        a->parking = parking_free(a->parking);
        a->own_refusals = strv_free(a->own_refusals);
        a->sink = sink_free(a->sink);
}

int table_writer_open(Applier *a, TableWriter *writer, bool create, Error *error) {
        writer->n_rollbacks = a->isolator.n_rollbacks;
        return a->sink->ops->open_table(a->sink, &writer->mapping->spec, create ? OPEN_OR_CREATE : OPEN_EXISTING,
                                        &writer->merge.sink_table, error);
}

int table_writer_open_ahead(Applier *a, TableWriter *writer, Error *error) {
        /* A wrong guess means that the batch is written again, so guess only if the sink can roll back. */
        if (!sink_has(a->sink, SINK_PIPELINED) || sink_has(a->sink, SINK_AT_LEAST_ONCE) || a->isolating_errors ||
            a->wary)
                return table_writer_open(a, writer, false, error);

        a->guessed = true;
        writer->n_rollbacks = a->isolator.n_rollbacks;
        return a->sink->ops->open_table(a->sink, &writer->mapping->spec, OPEN_AHEAD, &writer->merge.sink_table, error);
}

void table_writer_done(Applier *a, TableWriter *writer) {
        assert(!writer->merge.listed);

        if (writer->merge.sink_table)
                a->sink->ops->close_table(a->sink, TAKE_PTR(writer->merge.sink_table));
        writer->mapping = mapping_free(writer->mapping);
}

static int describe_conflict(const Applier *a, const Change *change, int r, Error *error) {
        static const char *const verbs[] = {
                [OP_INSERT] = "insert", [OP_UPDATE] = "update", [OP_DELETE] = "delete", [OP_READ] = "copy"};
        const SinkSpec *spec = &a->sink->spec;

        error_fill(error, r, MSG_CONFLICT, "Cannot %s a row of %s at destination %s: %s.", verbs[change->op],
                   change->table->label, spec->destination->name,
                   r == -ENOENT              ? "no row has its key"
                   : change->op == OP_UPDATE ? "a row with its new key is already there"
                                             : "a row with its key is already there");
        error_hint(
                error,
                "Run: hdectl verify --repair %s:%s. Or set \"conflict\" and start the sender again, or run hdectl resync.",
                spec->server->name, spec->destination->name);
        return r;
}

int applier_write_now(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        int r = sink_write_change(a->sink, writer->merge.sink_table, change, error);

        return r < 0 ? r : a->sink->ops->flush(a->sink, error);
}

/* Resolves the conflict R by making the destination's row equal to the source's after CHANGE. */
static int let_source_win(Applier *a, TableWriter *writer, const Change *change, int r, Error *error) {
        Change c = {OP_INSERT, change->table, NULL, change->after, change->transaction, change->seq};

        if (change->op == OP_DELETE)
                return 0;

        /* Delete the row that already has the new key. */
        if (change->op == OP_UPDATE && r == -EEXIST) {
                r = applier_write_now(a, writer, &(Change){OP_DELETE, c.table, c.after, NULL, c.transaction, c.seq},
                                      error);
                if (r >= 0)
                        r = applier_write_now(a, writer, change, error);
        }

        if (r == -ENOENT) {
                int absent = row_find_absent(c.after, c.table->n_columns);

                if (absent >= 0) {
                        error_hint(
                                error,
                                "It cannot be inserted either, since the WAL does not contain the value of column %s. Run hdectl resync, or: hdectl verify --repair %s:%s",
                                c.table->columns[absent].name, a->sink->spec.server->name,
                                a->sink->spec.destination->name);
                        return r;
                }
                r = applier_write_now(a, writer, &c, error);
        }

        c.op = OP_UPDATE;
        return r == -EEXIST ? applier_write_now(a, writer, &c, error) : r;
}

static int resolve_conflict(Applier *a, TableWriter *writer, const Change *change, int r, Error *error) {
        ConflictPolicy policy = a->sink->spec.destination->conflict;
        _cleanup_(error_done) Error warning = {};

        if (policy == CONFLICT_STOP)
                return r;

        error_fill(&warning, r, MSG_CONFLICT_RESOLVED, "%s %s", error->message,
                   policy == CONFLICT_SKIP ? "The change is skipped." : "The source's row wins.");
        r = policy == CONFLICT_SKIP ? 0 : let_source_win(a, writer, change, r, error);
        if (r < 0)
                return r;

        if (now_usec() >= a->logged_usec + 60 * USEC_PER_SEC || a->logged_usec == 0) {
                a->logged_usec = now_usec();
                a->n_logged = 0;
        }
        if (a->n_logged++ < CONFLICTS_LOGGED_MAX) {
                error_name_row(&warning, change);
                log_error(&warning);
        }
        a->n_conflicts++;
        error_done(error);
        return 0;
}

/* Whether equal values of COLUMN always have the same text. 1.0 and 1.00 are one key, and a type that hde does not
 * know may have such pairs too. */
static bool has_one_spelling(const Column *column) {
        switch (column->kind) {
        case KIND_FLOAT:
        case KIND_DECIMAL:
        case KIND_INTERVAL:
        case KIND_PADDED_TEXT:
                return false;
        case KIND_OTHER:
                return column->details.is_uuid;
        default:
                return true;
        }
}

/* Returns -EEXIST if an update moves its row to a key that another row has. A sink would report that as a refused
 * value, not as a conflict. */
static int check_new_key(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        const Table *table = change->table;
        _cleanup_free_ Value *key = NULL;
        bool moves = false;
        int r;

        if (change->op != OP_UPDATE || !change->before || !sink_has(a->sink, SINK_TABLES))
                return 0;

        key = xnew0(Value, table->n_columns);
        for (size_t i = 0; i < table->n_columns; i++) {
                const Column *column = &table->columns[i];

                key[i] = column->key > 0 ? change->after[i] : (Value){.state = VALUE_ABSENT};
                if (column->key > 0 && key[i].state != VALUE_PRESENT)
                        return 0;
                moves = moves ||
                        (column->key > 0 && has_one_spelling(column) && !value_equal(&change->before[i], &key[i]));
        }
        if (!moves)
                return 0;

        r = applier_write_now(a, writer, &(Change){OP_UPDATE, table, NULL, key, change->transaction, change->seq},
                              error);
        if (r != -ENOENT)
                return r < 0 ? r : -EEXIST;
        error_done(error);
        return 0;
}

int applier_write_singly(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        int r = a->sink->spec.destination->conflict == CONFLICT_STOP ? 0 : check_new_key(a, writer, change, error);

        if (r >= 0)
                r = applier_write_now(a, writer, change, error);
        if ((r == -ENOENT || r == -EEXIST) && change->op != OP_TRUNCATE)
                r = resolve_conflict(a, writer, change, describe_conflict(a, change, r, error), error);
        if (r < 0 && r != -ENOTCONN && r != -ECANCELED)
                error_name_row(error, change);
        return r;
}

static int write_compactor(Applier *a, Error *error) {
        Stage stage = trace_stage(STAGE_DESTINATION);
        int r = compactor_write(&a->compactor, a->sink, error);

        trace_stage(stage);
        return r;
}

int applier_settle(Applier *a, Error *error) {
        int r = isolator_settle(a, error);

        return r < 0 ? r : write_compactor(a, error);
}

static int write_what_is_due(Applier *a, TableWriter *writer, Error *error) {
        if (compactor_is_full(&a->compactor)) {
                a->has_written = true;
                return write_compactor(a, error);
        }
        if (!compactor_has_a_set(&a->compactor, &writer->merge))
                return 0;

        Stage stage = trace_stage(STAGE_DESTINATION);
        int r = compactor_write_table(&a->compactor, &writer->merge, a->sink, error);

        trace_stage(stage);
        return r;
}

int applier_write_merged(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        SinkTable *table = writer->merge.sink_table;
        Stage stage;
        int r;

        if (sink_has(a->sink, SINK_SETS) && !table->ordered &&
            (change->op == OP_READ || a->sink->spec.destination->merge) &&
            compactor_add(&a->compactor, &writer->merge, change))
                return write_what_is_due(a, writer, error);

        stage = trace_stage(STAGE_DESTINATION);
        r = table->ordered ? compactor_write(&a->compactor, a->sink, error)
                           : compactor_write_table(&a->compactor, &writer->merge, a->sink, error);
        if (r >= 0)
                r = sink_write_change(a->sink, table, change, error);
        trace_stage(stage);
        return r;
}

int applier_holds(Applier *a, const TableWriter *writer, const Change *change, Error *error) {
        return a->parking ? parking_holds(a->parking, writer, change, error) : 0;
}

int applier_write(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        int r = applier_holds(a, writer, change, error);

        a->n_changes++;
        if (r != 0)
                return MIN(r, 0);
        return a->isolating_errors ? isolator_add(a, writer, change, error)
                                   : applier_write_merged(a, writer, change, error);
}

int applier_commit(Applier *a, const Progress *progress, bool wait, Error *error) {
        Stage stage = trace_stage(STAGE_DESTINATION);
        int r = isolator_conclude(a, error);

        if (r >= 0)
                r = compactor_write(&a->compactor, a->sink, error);
        if (r >= 0) {
                r = (wait ? sink_commit_and_wait : a->sink->ops->commit)(a->sink, progress, error);
                if (r < 0)
                        isolator_note_commit_failure(&a->isolator, error);
        }
        trace_stage(stage);
        if (r < 0)
                return r;

        isolator_done(&a->isolator);
        a->n_changes = a->n_conflicts = 0;
        a->has_written = a->one_by_one = false;
        return 0;
}

void applier_rollback(Applier *a) {
        isolator_done(&a->isolator);
        compactor_done(&a->compactor);
        parking_rollback(a->parking);
        if (a->sink) {
                a->sink->ops->rollback(a->sink);
                a->sink->warnings = strv_free(a->sink->warnings);
        }
        a->n_changes = a->n_conflicts = 0;
        a->has_written = false;
}
