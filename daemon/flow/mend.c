/* Writes the differences that a comparison has found: first the deletes, then the updates, then the inserts, so that a
 * unique value is free before it is needed. Rows that have each other's unique values cannot be updated in any order.
 * They are deleted with the first and inserted with the last. */

#include "flow/mend.h"

#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"

/* Each delete of a row without a key searches the whole table, so beyond this many a copy is quicker. */
#define KEYLESS_DELETES_MAX 100
/* Each row that must be singled out for replacing takes a try of its own. */
#define REPLACED_MAX 64

typedef struct Mend {
        Delivery *d;
        Lane *lane;
        const Comparison *comparison;
        const Transaction *snapshot;

        bool one_by_one;
        bool replace_all;
        uint64_t replaced[REPLACED_MAX]; /* the ids of differing rows */
        size_t n_replaced;

        Operation failed_op; /* if one_by_one */
        uint64_t failed_id;
} Mend;

static bool is_replaced(const Mend *m, uint64_t id) {
        FOREACH_ARRAY(replaced, m->replaced, m->n_replaced)
                if (*replaced == id)
                        return true;
        return m->replace_all;
}

static int flush(Applier *a, Error *error) {
        int r = applier_settle(a, error);

        return r < 0 ? r : a->sink->ops->flush(a->sink, error);
}

/* Whatever the conflict setting says. */
static int write_alone(Applier *a, Lane *lane, const Change *change, Error *error) {
        a->n_changes++;
        return applier_write_now(a, lane, change, error);
}

int mend_insert_if_missing(Applier *a, Lane *lane, const Change *change, Error *error) {
        int r = flush(a, error);

        if (r < 0)
                return r;

        r = write_alone(a, lane, change, error);
        if (r == -EEXIST)
                error_done(error);
        else if (r < 0)
                error_name_row(error, change);
        return r == -EEXIST ? 0 : r;
}

static int write_row(Mend *m, Operation op, const Difference *difference, Error *error) {
        Change change = {.op = op, .table = m->lane->route->table, .transaction = m->snapshot};
        int r;

        if (op == OP_DELETE)
                change.before = difference->rows[SIDE_DESTINATION];
        else
                change.after = difference->rows[SIDE_SOURCE];

        r = wait_check();
        if (r < 0)
                return r;
        if (!m->one_by_one)
                return applier_write(&m->d->applier, m->lane, &change, error);

        r = write_alone(&m->d->applier, m->lane, &change, error);
        if (r < 0) {
                m->failed_op = op;
                m->failed_id = difference->id;
                error_name_row(error, &change);
        }
        return r;
}

static int write_kind(Mend *m, DifferenceKind kind, Operation op, Error *error) {
        Spill *spill = m->comparison->spill;
        Difference difference;
        int r;

        if (m->comparison->counts[kind] == 0)
                return 0;

        r = spill_rewind(spill, kind, error);
        while (r >= 0 && (r = spill_next(spill, &difference, error)) > 0) {
                if (kind == DIFFERENCE_DIFFERING && is_replaced(m, difference.id) == (op == OP_UPDATE))
                        continue;
                for (uint64_t i = 0; r >= 0 && i < difference.n_rows; i++)
                        r = write_row(m, op, &difference, error);
        }
        return r < 0 ? r : flush(&m->d->applier, error);
}

static int write_all(Mend *m, Error *error) {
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

/* After a refusal: chooses another way to write the same. Returns false if there is none. */
static bool find_other_way(Mend *m, bool exact) {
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

static int write_differences(Mend *m, bool exact, Error *error) {
        Applier *a = &m->d->applier;

        for (;;) {
                int r = write_all(m, error);

                if (r >= 0 || r == -ECANCELED || !error_is_refusal(error))
                        return r;

                applier_rollback(a);
                a->sink->ops->free_table(a->sink, TAKE_PTR(m->lane->merge.sink_table));
                if (!find_other_way(m, exact))
                        return r;

                error_done(error);
                r = lane_open(a, m->lane, false, error);
                if (r < 0)
                        return r;
        }
}

static void report(const Mend *m, bool exact) {
        const uint64_t *counts = m->comparison->counts;
        const char *label = m->lane->route->table->label;
        Delivery *d = m->d;
        Error *notice = error_list_add(&d->notices);

        error_fill(notice, 0, MSG_MENDED,
                   "Repaired %s of %s at %s: %" PRIu64 " missing, %" PRIu64 " surplus and %" PRIu64 " differing rows.",
                   label, d->server->name, d->destination->name, counts[DIFFERENCE_MISSING], counts[DIFFERENCE_SURPLUS],
                   counts[DIFFERENCE_DIFFERING]);
        error_table(notice, label);
        if (exact || m->n_replaced == 0)
                return;

        uint64_t n = m->replace_all ? counts[DIFFERENCE_DIFFERING] : m->n_replaced;
        notice = error_list_add(&d->notices);
        error_fill(notice, 0, MSG_MEND_REPLACED,
                   "%" PRIu64
                   " row%s of %s at %s could not be updated, and had to be deleted and inserted. Columns that "
                   "only the destination has are back at their defaults there.",
                   n, plural(n), label, d->destination->name);
        error_table(notice, label);
}

int mend_table(Delivery *d, Lane *lane, Comparison *comparison, bool insert_only, const Transaction *snapshot,
               Error *error) {
        Mend m = {d, lane, comparison, snapshot};
        bool exact = lane->merge.sink_table->exact, careful = d->applier.careful;
        uint64_t *counts = comparison->counts;
        int r;

        r = comparison_run(comparison, error);
        if (r < 0) {
                d->sink_is_spent = true;
                return r;
        }

        if (insert_only)
                counts[DIFFERENCE_SURPLUS] = counts[DIFFERENCE_DIFFERING] = 0;
        if (counts[DIFFERENCE_MISSING] + counts[DIFFERENCE_SURPLUS] + counts[DIFFERENCE_DIFFERING] == 0)
                return 1;
        if (exact && lane->route->table->n_keys == 0 && counts[DIFFERENCE_SURPLUS] > KEYLESS_DELETES_MAX)
                return 0;

        /* So that a rollback takes back nothing else. */
        r = delivery_commit(d, d->record.position, error);
        if (r < 0)
                return r;

        d->applier.careful = false;
        r = write_differences(&m, exact, error);
        d->applier.careful = careful;
        if (r >= 0) {
                report(&m, exact);
                return 1;
        }

        /* A row that no key can single out: it shares its key, or has one that the source could not have. */
        if (m.failed_op != OP_DELETE || !error_is_refusal(error))
                return r;
        if (exact) {
                error_done(error);
                return 0;
        }

        _cleanup_free_ char *word = text_shell_words((char *[]){lane->route->source->label, NULL});
        error_hint(error, "Delete that row there and try again, or run: hdectl resync %s:%s%s", d->server->name,
                   d->destination->name, word);
        return r;
}

void mend_give_up(Delivery *d, const PrepTable *t, Error *error) {
        _cleanup_(error_done) Error warning = {};

        error_fill(&warning, 0, MSG_MEND_REFUSED, "Table %s of %s at %s is not repaired: %s", t->table->label,
                   d->server->name, d->destination->name, error->message);
        warning.detail = TAKE_PTR(error->detail);
        warning.hint = TAKE_PTR(error->hint);
        error_table(&warning, t->table->label);
        error_done(error);
        log_error(&warning);
        server_status_write_error(d->status, d->index, &warning);

        delivery_rollback(d);
        d->given_up = t->table->id;
        d->record.copy_tables--;
}
