#include "verify/run.h"

#include "base/strv.h"
#include "log/message.h"

void verify_run_done(VerifyRun *a) {
        catch_up_done(&a->catch_up);
        strv_free(a->labels);
        strv_free(a->known);
        strv_free(a->repairable);
        free(a->left_out);
}

bool verify_run_name_matches(const char *text, const char *label) {
        _cleanup_free_ char *schema = NULL, *name = NULL, *its_schema = NULL, *its_name = NULL;

        return table_name_parse(text, &schema, &name) >= 0 && table_name_parse(label, &its_schema, &its_name) >= 0 &&
               name && streq_ptr(name, its_name) && (!schema || streq_ptr(schema, its_schema));
}

static bool is_chosen(const VerifyRun *a, const char *label) {
        STRV_FOREACH(text, a->names)
                if (verify_run_name_matches(*text, label))
                        return true;
        return !a->names;
}

static void choose_tables(VerifyRun *a) {
        const CatchUp *p = &a->catch_up;

        FOREACH_ARRAY(t, p->waiter.tables->tables, p->waiter.tables->n_tables)
                if (rule_send_to(&t->rule, p->destination) && is_chosen(a, t->table->label))
                        strv_add(&a->labels, t->table->label);
        FOREACH_ARRAY(left, p->waiter.tables->left_out, p->waiter.tables->n_left_out)
                if (is_chosen(a, left->label))
                        *ARRAY_ADD(a->left_out, a->n_left_out) = left;
        if (a->names)
                return;

        a->known = strv_copy(a->labels);
        FOREACH_ARRAY(left, a->left_out, a->n_left_out)
                strv_add(&a->known, (*left)->label);
}

int verify_run_open(VerifyRun *a, Error *error) {
        int r = catch_up_open(&a->catch_up, error);

        if (r >= 0)
                r = catch_up_await_schema(&a->catch_up);
        if (r >= 0)
                choose_tables(a);
        return r;
}

static int count_outcome(void *userdata, const TableOutcome *outcome, Error *error) {
        VerifyRun *a = userdata;

        a->n_found[outcome->verdict]++;
        a->n_inconclusive += outcome->n_inconclusive;
        if (outcome->repairable) {
                strv_add(&a->repairable, outcome->label);
                a->n_inconclusive_in_repairable += outcome->n_inconclusive;
        }
        return a->on_table(a, outcome, error);
}

/* If the operator names a table in a repair, it is to get all missing rows, whatever its settings would explain. */
static bool wants_whole(const VerifyRun *a) {
        return a->repair && a->names;
}

static int compare_tables(VerifyRun *a, char *const *labels, Error *error) {
        const Verification v = {wants_whole(a), labels == a->labels ? a->known : NULL, count_outcome, a};

        a->catch_up.obstacle = OBSTACLE_NONE;
        return verify_tables(&a->catch_up, labels, &v, error);
}

/* A sender that has stopped on an error cannot advance to a snapshot's position, so no comparison is possible. This has
 * the sender find and repair the differences itself. Fails, with ERROR as it was, if no table may be repaired in that
 * way.
 * */
static int repair_without_comparing(VerifyRun *a, Error *error) {
        _cleanup_(strv_freep) char **labels = NULL;
        CatchUp *p = &a->catch_up;
        bool detached = p->obstacle == OBSTACLE_DETACHED;

        STRV_FOREACH(label, a->labels)
                if (verify_may_repair_without_comparing(p, *label, wants_whole(a), detached))
                        strv_add(&labels, *label);

        if (detached && a->names)
                return -EBUSY;
        if (detached && strv_length(labels) < strv_length(a->labels)) {
                error_hint(error,
                           "With copy = false or tables that other servers feed too, that takes: hdectl resync %s",
                           p->name);
                return -EBUSY;
        }
        if (!labels) {
                error_hint(error, "A table with copy = false is repaired only if it is named. One that is insertonly "
                                  "needs a key, and one that other servers feed too needs \"origin\".");
                return -EBUSY;
        }

        error_done(error);
        a->repaired_without_comparing = true;
        a->on_repair(a);
        return catch_up_repair(p, detached ? NULL : labels, error);
}

static bool is_stuck(const VerifyRun *a, int r) {
        return r < 0 && r != -ECANCELED && a->repair &&
               (a->catch_up.obstacle == OBSTACLE_FAILED || a->catch_up.obstacle == OBSTACLE_DETACHED);
}

int verify_run_execute(VerifyRun *a, Error *error) {
        _cleanup_(strv_freep) char **labels = NULL;
        CatchUp *p = &a->catch_up;
        int r;

        r = compare_tables(a, a->labels, error);
        if (is_stuck(a, r)) {
                bool was_detached = p->obstacle == OBSTACLE_DETACHED;

                r = repair_without_comparing(a, error);
                /* The sender may have learnt only during that repair how far back the destination was restored. */
                if (is_stuck(a, r) && p->obstacle == OBSTACLE_DETACHED && !was_detached)
                        r = repair_without_comparing(a, error);

                memset(a->n_found, 0, sizeof a->n_found);
                a->n_inconclusive = a->n_inconclusive_in_repairable = 0;
                a->repairable = strv_free(a->repairable);
                if (r >= 0)
                        r = compare_tables(a, a->labels, error);
        }
        if (r < 0 || !a->repair || !a->repairable)
                return r;

        labels = TAKE_PTR(a->repairable);
        a->on_repair(a);
        r = catch_up_repair(p, labels, error);
        if (r < 0)
                return r;

        /* The sender's warning is read at once, because its next turn may clear it from the status. */
        _cleanup_free_ char *last = server_status_read_error(p->waiter.status, p->waiter.lag.entry.index);
        if (!p->has_sent && error_line_code(last) == MSG_REPAIR_REFUSED)
                a->on_refusal(a, last);

        a->n_found[VERIFY_DIFFERS] -= strv_length(labels);
        a->n_inconclusive -= a->n_inconclusive_in_repairable;
        a->n_repaired = strv_length(labels);
        return compare_tables(a, labels, error);
}
