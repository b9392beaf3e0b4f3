/* Writes the differences that a comparison has found: first the deletes, then the updates, then the inserts, so that
 * a unique value is free before it is needed.
 *
 * Rows that have swapped their unique values cannot be updated in any order. Such rows are replaced: deleted along
 * with the deletes, and inserted along with the inserts. */

#include "send/copy/reconcile.h"

#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "send/session/skip.h"
#include "send/session/transaction.h"

/* Finding a row that must be replaced costs one attempt. After this many, all differing rows are replaced. */
#define REPLACED_MAX 64

typedef struct Reconciler {
        Session *session; /* NULL in a job */
        Applier *applier;
        TableWriter *writer;
        const TableDiff *comparison;
        const Transaction *snapshot;
        RepairScope scope;
        bool may_skip; /* hdectl skip can leave out missing rows, as the table may not be emptied and copied */

        /* Under rejected = "park", sets of the ids of differing rows. */
        Map update_refused, replacement_refused;

        bool one_by_one;
        bool replace_all;
        uint64_t replaced[REPLACED_MAX]; /* the ids of differing rows */
        size_t n_replaced;

        Operation failed_op; /* if one_by_one */
        uint64_t failed_id;
        bool reached_missing; /* the last row that was tried is a missing one */
} Reconciler;

static void reconciler_done(Reconciler *m) {
        map_done(&m->update_refused);
        map_done(&m->replacement_refused);
}

static bool is_replaced(const Reconciler *m, uint64_t id) {
        if (map_get(&m->update_refused, id))
                return !map_get(&m->replacement_refused, id);

        FOREACH_ARRAY(replaced, m->replaced, m->n_replaced)
                if (*replaced == id)
                        return true;
        return m->replace_all;
}

static int flush_writes(Applier *a, Error *error) {
        int r = applier_settle(a, error);

        return r < 0 ? r : a->sink->ops->flush(a->sink, error);
}

/* Writes one change at once. A conflict is returned, whatever the setting `conflict` says. */
static int write_alone(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        a->n_changes++;
        return applier_write_now(a, writer, change, error);
}

int reconcile_insert_if_missing(Applier *a, TableWriter *writer, const Change *change, Error *error) {
        int r = flush_writes(a, error);

        if (r < 0)
                return r;

        r = write_alone(a, writer, change, error);
        if (r == -EEXIST)
                error_done(error);
        else if (r < 0)
                error_name_row(error, change);
        return r == -EEXIST ? 0 : r;
}

static int write_row(Reconciler *m, DifferenceKind kind, Operation op, const Difference *difference, Error *error) {
        Change change = {op, m->writer->mapping->table, .transaction = m->snapshot,
                         .seq = difference->id * N_DIFFERENCE_KINDS + kind};
        int r;

        if (op == OP_DELETE)
                change.before = difference->rows[SIDE_DESTINATION];
        else
                change.after = difference->rows[SIDE_SOURCE];

        r = wait_check();
        if (r >= 0 && m->may_skip && kind == DIFFERENCE_MISSING)
                r = skip_missing_row(m->session, &change, error);
        if (r != 0)
                return MIN(r, 0);
        m->reached_missing = kind == DIFFERENCE_MISSING;

        /* The comparison reads the source's rows without mapping_apply(), which would have made this check. */
        r = change.after ? mapping_check_text(m->writer->mapping, &change, error) : 0;
        if (r < 0)
                return m->applier->isolating_errors
                               ? isolator_add_failure(m->applier, m->writer, &change, r, true, error)
                               : r;
        if (!m->one_by_one)
                return applier_write(m->applier, m->writer, &change, error);

        r = write_alone(m->applier, m->writer, &change, error);
        if (r < 0) {
                m->failed_op = op;
                m->failed_id = difference->id;
                error_name_row(error, &change);
        }
        return r;
}

static bool is_kept(const Reconciler *m, const Difference *surplus) {
        return m->scope.only_filtered && mapping_excludes(m->writer->mapping, surplus->rows[SIDE_DESTINATION]);
}

/* Takes the rows that will be kept off the count of surplus rows, and warns of them. */
static int discount_kept_rows(const Reconciler *m, uint64_t *n_surplus, Error *error) {
        const char *label = m->writer->mapping->table->label;
        _cleanup_(error_done) Error warning = {};
        Difference difference;
        uint64_t n = 0;
        int r;

        assert(m->session); /* Such a table is not repaired in ranges. */
        r = spill_rewind(m->comparison->spill, DIFFERENCE_SURPLUS, error);
        while (r >= 0 && (r = spill_next(m->comparison->spill, &difference, error)) > 0)
                n += is_kept(m, &difference) ? difference.n_rows : 0;
        if (r < 0 || n == 0)
                return r;

        *n_surplus -= n;
        error_fill(&warning, 0, MSG_ROWS_LEFT,
                   "Kept %" PRIu64 " row%s of %s at %s that \"where\" excludes. That database has a replication slot, "
                   "so such rows may be its own.",
                   n, plural(n), label, m->session->destination->name);
        error_hint(&warning, "If they are not, delete them there.");
        error_table(&warning, label);
        log_error(&warning);
        server_status_write_error(m->session->status, m->session->index, &warning);
        return 0;
}

/* The compared rows may have generated columns where the written ones have the origin. */
static int next_difference(const Reconciler *m, Difference *ret, Error *error) {
        const Mapping *mapping = m->writer->mapping;
        int r = spill_next(m->comparison->spill, ret, error);

        FOREACH_ARRAY(row, ret->rows, r > 0 && mapping->spec.origin ? N_SIDES : 0)
                if (*row)
                        (*row)[mapping->n_from] = (*row)[m->comparison->mapping->n_from];
        return r;
}

static int write_kind(Reconciler *m, DifferenceKind kind, Operation op, Error *error) {
        Spill *spill = m->comparison->spill;
        Difference difference;
        int r;

        if (m->comparison->counts[kind] == 0)
                return 0;

        r = spill_rewind(spill, kind, error);
        while (r >= 0 && (r = next_difference(m, &difference, error)) > 0) {
                if (kind == DIFFERENCE_DIFFERING && is_replaced(m, difference.id) == (op == OP_UPDATE))
                        continue;
                if (kind == DIFFERENCE_SURPLUS && is_kept(m, &difference))
                        continue;
                if (m->scope.only_parked &&
                    !parking_has_key(m->applier->parking, m->writer->mapping, m->writer->mapping->table,
                                     difference.rows[SIDE_SOURCE] ?: difference.rows[SIDE_DESTINATION]))
                        continue;
                for (uint64_t i = 0; r >= 0 && i < difference.n_rows; i++)
                        r = write_row(m, kind, op, &difference, error);
        }
        return r < 0 ? r : flush_writes(m->applier, error);
}

static int write_all(Reconciler *m, Error *error) {
        static const struct {
                DifferenceKind kind;
                Operation op;
        } passes[] = {
                {DIFFERENCE_SURPLUS, OP_DELETE}, {DIFFERENCE_DIFFERING, OP_DELETE}, {DIFFERENCE_DIFFERING, OP_UPDATE},
                {DIFFERENCE_DIFFERING, OP_READ}, {DIFFERENCE_MISSING, OP_READ},
        };
        int r = 0;

        FOREACH_ARRAY(pass, passes, ELEMENTSOF(passes))
                if (r >= 0)
                        r = write_kind(m, pass->kind, pass->op, error);
        return r;
}

/* Called after the destination has refused a row. Chooses another way to write the differences, or returns false if
 * none is left. */
static bool find_other_way(Reconciler *m, bool exact) {
        if (exact && !m->replace_all && m->comparison->counts[DIFFERENCE_DIFFERING] > 0)
                m->replace_all = true;
        else if (!m->one_by_one)
                m->one_by_one = true;
        else if (m->failed_op != OP_UPDATE)
                return false;
        else if (m->n_replaced < REPLACED_MAX)
                m->replaced[m->n_replaced++] = m->failed_id;
        else
                m->replace_all = true;
        return true;
}

static void roll_back_attempt(Reconciler *m) {
        Applier *a = m->applier;

        if (m->may_skip)
                skip_rollback(m->session);
        applier_rollback(a);
        a->sink->ops->close_table(a->sink, TAKE_PTR(m->writer->merge.sink_table));
}

static int start_over(Reconciler *m, Error *error) {
        roll_back_attempt(m);
        return table_writer_open(m->applier, m->writer, false, error);
}

/* An update may have been parked only because another row still had its unique value, so the next attempt replaces
 * that row. If the replacement is parked too, the attempt after that goes back to the update, which leaves the old
 * row in place. Returns whether another attempt is needed. */
static bool reconsider_parked(Reconciler *m) {
        bool changed = false;
        size_t n;

        const ParkedChange *parked = parking_uncommitted(m->applier->parking, &n);
        FOREACH_ARRAY(change, parked, n) {
                Map *refused = change->op == OP_UPDATE ? &m->update_refused : &m->replacement_refused;
                uint64_t id = change->seq / N_DIFFERENCE_KINDS;

                if (change->seq % N_DIFFERENCE_KINDS != DIFFERENCE_DIFFERING || map_get(refused, id))
                        continue;
                map_put(refused, id, m);
                changed = true;
        }
        return changed;
}

/* Writes all that the destination takes, and parks the rest. */
static int write_or_park(Reconciler *m, Error *error) {
        Applier *a = m->applier;
        int r;

        a->isolating_errors = true;
        for (;;) {
                r = write_all(m, error);
                if (r >= 0)
                        r = isolator_conclude(a, error);
                if (r < 0 ? r != -ERESTART : !reconsider_parked(m))
                        break;
                r = start_over(m, error);
                if (r < 0)
                        break;
        }
        a->isolating_errors = false;
        return r;
}

static int write_differences(Reconciler *m, bool exact, Error *error) {
        Applier *a = m->applier;

        /* A failure that cannot be parked, such as a key that two rows share, falls through to the loop below. */
        if (m->session && m->session->destination->park_rejected && m->writer->may_park) {
                int r = write_or_park(m, error);

                if (r >= 0 || r == -ECANCELED || !error_is_refusal(error))
                        return r;
                reconciler_done(m);
                error_done(error);
                r = start_over(m, error);
                if (r < 0)
                        return r;
        }

        for (;;) {
                int r = write_all(m, error);

                if (r >= 0 || r == -ECANCELED || !error_is_refusal(error))
                        return r;

                roll_back_attempt(m);
                if (!find_other_way(m, exact))
                        return r;

                error_done(error);
                r = table_writer_open(a, m->writer, false, error);
                if (r < 0)
                        return r;
        }
}

/* Called when no way has got past a missing row. Fails as a copy does, which leaves the refused rows in the isolator
 * for hdectl skip. */
static int isolate_missing_rows(Reconciler *m, Error *error) {
        int r;

        error_done(error);
        m->one_by_one = false;
        r = table_writer_open(m->applier, m->writer, false, error);
        return r < 0 ? r : write_or_park(m, error);
}

int reconcile_or_load(RowCopy *c, bool is_empty, Error *error) {
        Sink *sink = c->applier->sink;
        int r = is_empty ? 0 : sink->ops->scan->has_rows(sink, c->writer->merge.sink_table, c->range, error);

        return r < 0 ? r : r > 0 ? reconcile_rows(c, error) : row_copy_load(c, error);
}

void reconcile_report(Session *s, const char *label, const uint64_t counts[N_DIFFERENCE_KINDS], bool has_parked) {
        if (counts[DIFFERENCE_MISSING] + counts[DIFFERENCE_SURPLUS] + counts[DIFFERENCE_DIFFERING] == 0)
                return;

        Error *notice = error_list_add(&s->notices);
        error_fill(notice, 0, MSG_REPAIRED,
                   "Repaired %s of %s at %s: %" PRIu64 " missing, %" PRIu64 " surplus and %" PRIu64
                   " differing rows%s.",
                   label, s->server->name, s->destination->name, counts[DIFFERENCE_MISSING], counts[DIFFERENCE_SURPLUS],
                   counts[DIFFERENCE_DIFFERING], has_parked ? ", except for those that are parked" : "");
        error_table(notice, label);
}

static void report_replaced_rows(const Reconciler *m, bool exact) {
        const uint64_t *counts = m->comparison->counts;
        const SinkSpec *spec = &m->applier->sink->spec;
        const char *label = m->writer->mapping->table->label;
        _cleanup_(error_done) Error notice = {};

        uint64_t n = m->n_replaced + m->update_refused.n_used - m->replacement_refused.n_used;
        if (exact || n == 0)
                return;

        n = m->replace_all ? counts[DIFFERENCE_DIFFERING] : n;
        error_fill(&notice, 0, MSG_REPAIR_REPLACED,
                   "%" PRIu64
                   " row%s of %s at %s could not be updated, and had to be deleted and inserted. Columns that "
                   "only the destination has are back at their defaults there.",
                   n, plural(n), label, spec->destination->name);
        error_table(&notice, label);
        if (m->session)
                error_move(error_list_add(&m->session->notices), &notice);
        else
                log_error(&notice);
}

int reconcile_rows(RowCopy *c, Error *error) {
        TableWriter *writer = c->writer;
        Applier *a = c->applier;
        _cleanup_(table_diff_done) TableDiff comparison = {
                .source = c->source,
                .sink = a->sink,
                .table = writer->merge.sink_table,
                .mapping = writer->mapping,
                .range = c->range,
                .n_estimated = c->n_estimated,
                .tick = c->tick,
                .userdata = c->userdata,
                /* Without a key, a row whose generated value differs would be inserted beside the one that is kept. */
                .ignores_derived =
                        writer->mapping->table->n_keys == 0 && (c->scope.only_missing || c->scope.keeps_surplus),
        };
        _cleanup_(reconciler_done) Reconciler m = {c->session, a, writer, &comparison, c->snapshot, c->scope};
        bool exact = writer->merge.sink_table->exact, isolating_errors = a->isolating_errors;
        uint64_t *counts = comparison.counts;
        int r;

        m.may_skip = c->session && c->scope.keeps_surplus;
        c->has_compared = true;
        r = table_diff_run(&comparison, error);
        if (r < 0 && c->session)
                c->session->sink_is_spent = true;
        if (r < 0)
                return r;

        if (c->scope.only_missing)
                counts[DIFFERENCE_SURPLUS] = counts[DIFFERENCE_DIFFERING] = 0;
        if (c->scope.keeps_surplus)
                counts[DIFFERENCE_SURPLUS] = 0;
        if (c->scope.only_filtered && counts[DIFFERENCE_SURPLUS] > 0)
                r = discount_kept_rows(&m, &counts[DIFFERENCE_SURPLUS], error);
        c->n_rows = comparison.n_rows;
        memcpy(c->n_differences, counts, sizeof c->n_differences);
        if (r < 0 || counts[DIFFERENCE_MISSING] + counts[DIFFERENCE_SURPLUS] + counts[DIFFERENCE_DIFFERING] == 0)
                return r;

        /* Commit earlier work, so that a failed attempt rolls back nothing else. */
        r = c->session ? session_commit(c->session, error) : 0;
        if (r < 0)
                return r;

        a->isolating_errors = false;
        r = write_differences(&m, exact, error);
        if (r < 0 && isolating_errors && m.may_skip && m.reached_missing && error_is_refusal(error) &&
            !writer->merge.sink_table)
                r = isolate_missing_rows(&m, error);
        a->isolating_errors = isolating_errors;
        if (r >= 0) {
                report_replaced_rows(&m, exact);
                return 0;
        }

        /* A delete fails if no key identifies the row: the row shares its key, or has one that the source could not
         * have. */
        if (m.failed_op != OP_DELETE || !error_is_refusal(error) || c->scope.keeps_surplus)
                return r;
        c->cannot_delete = exact && !c->scope.only_parked && !c->scope.only_filtered;

        const SinkSpec *spec = &a->sink->spec;
        _cleanup_free_ char *word = text_shell_words((char *[]){writer->mapping->source->label, NULL});
        error_hint(error, "Delete that row there and try again, or run: hdectl resync %s:%s%s", spec->server->name,
                   spec->destination->name, word);
        return r;
}

void reconcile_give_up(Session *s, const PrepTable *t, Error *error) {
        _cleanup_(error_done) Error warning = {};

        error_fill(&warning, 0, MSG_REPAIR_REFUSED, "Table %s of %s at %s is not repaired: %s", t->table->label,
                   s->server->name, s->destination->name, error->message);
        warning.detail = TAKE_PTR(error->detail);
        warning.hint = TAKE_PTR(error->hint);
        error_table(&warning, t->table->label);
        error_done(error);
        log_error(&warning);
        server_status_write_error(s->status, s->index, &warning);

        session_rollback(s);
        s->record.copy_tables--;
}
