#include "apply/applier.h"
#include "base/wait.h"
#include "log/trace.h"

#include "base/strv.h"
#define WINDOW_CHANGES 4096
#define WINDOW_BYTES (2 * MIB)
#define N_PARTS 16

struct IsolatorItem {
        TableWriter *writer;
        Operation op;
        Transaction transaction;
        uint64_t seq;
        Position before; /* the transaction before its own, if that is not committed yet; else 0 */
        size_t offset;   /* of its rows */
        bool has_before, has_after;
};

void isolator_done(Isolator *s) {
        free(s->items);
        buffer_done(&s->rows);
        free(s->values);
        isolation_result_done(&s->result);
        error_done(&s->first_error);
        *s = (Isolator){};
}

/* The returned change is valid until the next call. */
static Change decode_item(Isolator *s, const IsolatorItem *item) {
        const Table *table = item->writer->mapping->table;
        Change change = {item->op, table, NULL, NULL, &item->transaction, item->seq};
        Cursor c = cursor_of(buffer_string(&s->rows) + item->offset, s->rows.size - item->offset);
        size_t n = table->n_columns;

        if (s->n_values <= 2 * n) {
                s->n_values = 2 * n + 1;
                s->values = xreallocarray(s->values, s->n_values, sizeof(Value));
        }
        if (item->has_before) {
                row_decode(&c, n, s->values);
                change.before = s->values;
        }
        if (item->has_after) {
                row_decode(&c, n, s->values + n);
                change.after = s->values + n;
        }
        return change;
}

static bool is_transient(int r) {
        return r == -ENOTCONN || r == -ECANCELED || r == -ERESTART;
}

static int fail_with_first_error(Isolator *s, Error *error) {
        s->result.known = s->result.skippable = true;
        error_move(error, &s->first_error);
        return s->first_result;
}

/* A row that a mirrored constraint refuses is not parked, because that constraint is dropped instead. */
static bool may_park(const Applier *a, const Change *change, const Error *error) {
        return a->parking &&
               (!a->sink->spec.destination->mirror || change->transaction->id == 0 ||
                error->code != MSG_DESTINATION_REJECTED || strv_contains(a->own_refusals, error->message));
}

/* Parks or records a change that has failed with R. Returns 0 if the next change should be tried. */
static int note_failure(Applier *a, const IsolatorItem *item, const Change *change, int r, bool can_go_on,
                        Error *error) {
        Isolator *s = &a->isolator;
        RejectedRows *refusal = &s->result.refusal;

        if (is_transient(r))
                return r;

        bool is_replayed = !can_go_on || s->n_rollbacks > 0;
        int parked = may_park(a, change, error) ? parking_add(a->parking, item->writer, change, is_replayed, error) : 0;
        if (parked > 0)
                return can_go_on ? 0 : -ERESTART;
        r = parked < 0 ? parked : r;

        if (refusal->n_rows > 0 && item->before > 0)
                return fail_with_first_error(s, error);

        if (refusal->n_rows == 0 || !error_is_refusal(error)) {
                s->result.shape = item->writer->mapping->source;
                s->result.copied = item->op == OP_READ;
                s->result.before = item->before;
        }
        if (item->before > 0 || !error_is_refusal(error)) {
                s->result.known = true;
                return r;
        }

        refusal->position = item->transaction.position;
        rejected_rows_add(refusal, change, error);
        if (refusal->n_rows == 1) {
                error_move(&s->first_error, error);
                s->first_result = r;
        }
        error_done(error);

        /* A sink that cannot roll back must not be sent further changes just to see whether they fail. */
        refusal->partial = !can_go_on || sink_has(a->sink, SINK_AT_LEAST_ONCE) || refusal->n_rows >= REFUSED_ROWS_MAX;
        return refusal->partial ? fail_with_first_error(s, error) : 0;
}

/* From now on each change is written by itself, and the first that fails is the only one found. */
static int do_without_windows(Applier *a) {
        a->one_by_one = true;
        return -ERESTART;
}

static int set_savepoint(Applier *a, Error *error) {
        return sink_has(a->sink, SINK_SAVEPOINTS) ? a->sink->ops->savepoints->set(a->sink, error) : 0;
}

static int rollback_to_savepoint(Applier *a, Error *error) {
        _cleanup_(error_done) Error failure = {};
        int r;

        compactor_done(&a->compactor);

        /* Only a change log gets here without savepoints. Whether it refuses a change does not depend on the changes
         * before it, so a full rollback will do. */
        if (!sink_has(a->sink, SINK_SAVEPOINTS)) {
                a->sink->ops->rollback(a->sink);
                a->isolator.n_rollbacks++;
                return 0;
        }

        r = a->sink->ops->savepoints->rollback_to(a->sink, &failure);
        if (is_transient(r)) {
                error_move(error, &failure);
                return r;
        }
        /* If the savepoint is gone, the failure has aborted the whole transaction. */
        return r < 0 ? do_without_windows(a) : 0;
}

static int reopen_if_void(Applier *a, TableWriter *writer, Error *error) {
        if (writer->n_rollbacks == a->isolator.n_rollbacks)
                return 0;
        a->sink->ops->close_table(a->sink, TAKE_PTR(writer->merge.sink_table));
        return table_writer_open(a, writer, false, error);
}

/* CHANGE is one of N that are tried together. */
static int write_item(Applier *a, TableWriter *writer, const Change *change, size_t n, Error *error) {
        /* An earlier change in the window may have been parked since this one was added. */
        int r = applier_holds(a, writer, change, error);

        if (r != 0)
                return MIN(r, 0);

        /* Conflicts are resolved only one by one, and a few of them can share a savepoint. */
        if (n == 1 || (n <= N_PARTS && a->sink->spec.destination->conflict != CONFLICT_STOP))
                return applier_write_singly(a, writer, change, error);

        /* The window may have failed only because its changes were merged, as when rows swap unique values. Write
         * its parts unmerged, or they would fail too, until each change had a savepoint of its own. */
        if (n < a->isolator.n_items && change->op != OP_READ)
                return sink_write_change(a->sink, writer->merge.sink_table, change, error);
        return applier_write_merged(a, writer, change, error);
}

static int write_items(Applier *a, const IsolatorItem *items, size_t n, Error *error) {
        int r = 0;

        FOREACH_ARRAY(item, items, n) {
                Change change = decode_item(&a->isolator, item);

                r = reopen_if_void(a, item->writer, error);
                if (r >= 0)
                        r = write_item(a, item->writer, &change, n, error);
                if (r < 0)
                        return r;
        }

        r = compactor_write(&a->compactor, a->sink, error);
        return r < 0 ? r : a->sink->ops->flush(a->sink, error);
}

/* Writes N items after a savepoint. Returns 1 if several have failed together, and are rolled back. */
static int try_items(Applier *a, const IsolatorItem *items, size_t n, Error *error) {
        uint64_t n_conflicts = a->n_conflicts;
        int r, failure;

        r = wait_check();
        if (r >= 0)
                r = set_savepoint(a, error);
        if (r < 0)
                return r;

        failure = write_items(a, items, n, error);
        if (failure >= 0 || is_transient(failure) || error->code == MSG_FILE_IO ||
            (!sink_has(a->sink, SINK_TABLES) && !error_is_refusal(error)))
                return MIN(failure, 0);

        a->n_conflicts = n_conflicts;
        r = rollback_to_savepoint(a, error);
        if (r < 0)
                return r;
        if (n > 1) {
                error_done(error);
                return 1;
        }

        Change change = decode_item(&a->isolator, items);
        return note_failure(a, items, &change, failure, true, error);
}

/* Each level has a sixteenth of the changes of the one above. NOLINTNEXTLINE(misc-no-recursion) */
static int try_and_split(Applier *a, const IsolatorItem *items, size_t n, Error *error) {
        size_t step = (n + N_PARTS - 1) / N_PARTS;
        /* At a sink that cannot roll back, each failed try leaves duplicates, so a small window is not tried as a
         * whole. */
        bool apart = sink_has(a->sink, SINK_AT_LEAST_ONCE) && n == a->isolator.n_items && n > 1 && n <= N_PARTS;
        int r = apart ? 1 : try_items(a, items, n, error);

        if (r <= 0)
                return r;
        for (size_t i = 0; r >= 0 && i < n; i += step)
                r = try_and_split(a, items + i, MIN(step, n - i), error);
        return r;
}

int isolator_settle(Applier *a, Error *error) {
        Isolator *s = &a->isolator;

        if (s->n_items == 0)
                return 0;

        Stage stage = trace_stage(STAGE_DESTINATION);
        int r = try_and_split(a, s->items, s->n_items, error);

        trace_stage(stage);
        /* An interrupted try leaves changes in the compactor, and their writers may be closed next. */
        if (r < 0)
                compactor_done(&a->compactor);
        s->items = mfree(s->items);
        s->n_items = 0;
        buffer_reset(&s->rows);
        return r;
}

static IsolatorItem make_item(Isolator *s, TableWriter *writer, const Change *change) {
        if (change->transaction->position != s->latest) {
                s->before_latest = s->latest;
                s->latest = change->transaction->position;
        }
        s->result.refusal.n_changes += s->before_latest == 0;
        return (IsolatorItem){writer,           change->op,   *change->transaction, change->seq,
                              s->before_latest, s->rows.size, change->before,       change->after};
}

int isolator_add(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        Isolator *s = &a->isolator;
        IsolatorItem item = make_item(s, writer, change);

        if (a->one_by_one || (sink_has(a->sink, SINK_TABLES) && !sink_has(a->sink, SINK_SAVEPOINTS))) {
                int r = applier_write_singly(a, writer, change, error);

                return r < 0 ? note_failure(a, &item, change, r, false, error) : 0;
        }

        *ARRAY_ADD(s->items, s->n_items) = item;
        if (change->before)
                row_encode(change->before, change->table->n_columns, &s->rows);
        if (change->after)
                row_encode(change->after, change->table->n_columns, &s->rows);
        return s->n_items >= WINDOW_CHANGES || s->rows.size >= WINDOW_BYTES ? isolator_settle(a, error) : 0;
}

int isolator_add_failure(Applier *a, TableWriter *writer, const Change *change, int r, bool can_go_on, Error *error) {
        _cleanup_(error_done) Error failure = TAKE_STRUCT(*error);
        int settled = isolator_settle(a, error);

        if (settled < 0)
                return settled;

        /* Count the change, because a batch without changes is not committed, and isolator_conclude() would never be
         * called. */
        a->n_changes++;

        IsolatorItem item = make_item(&a->isolator, writer, change);
        error_move(error, &failure);
        return note_failure(a, &item, change, r, can_go_on, error);
}

int isolator_conclude(Applier *a, Error *error) {
        int r = isolator_settle(a, error);

        if (r < 0)
                return r;
        if (a->isolator.result.refusal.n_rows > 0)
                return fail_with_first_error(&a->isolator, error);

        /* The sink accepted in parts what it refused together, and those parts were rolled back. Write them again
         * singly. */
        return a->isolator.n_rollbacks > 0 ? do_without_windows(a) : 0;
}

void isolator_note_commit_failure(Isolator *s, const Error *error) {
        if (s->latest == 0 || !error || error->code != MSG_DESTINATION_REJECTED)
                return;

        s->result.known = true;
        s->result.ambiguous = s->before_latest > 0;
        s->result.skippable = !s->result.ambiguous;
        s->result.refusal.position = s->latest;
}
