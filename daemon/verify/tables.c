#include "verify/tables.h"

#include "apply/alter_table.h"
#include "apply/safety_checks.h"
#include "base/strv.h"
#include "base/terminal.h"
#include "base/wait.h"
#include "change/partition.h"
#include "log/message.h"
#include "schema/diff.h"
#include "schema/table_selection.h"
#include "verify/jobs.h"

/* A table is tried with this many pairs of snapshots, since DDL on either side can make a pair unusable. */
#define TRIES_MAX 4
#define RETRY_USEC (100 * USEC_PER_MSEC)
#define REDRAW_USEC (100 * USEC_PER_MSEC)
/* The bar counts fractions of a row, since a table may have no estimate. */
#define STEPS_PER_ROW 1000

typedef struct Run {
        CatchUp *p;
        const Verification *v;
        AlignedSnapshot snapshots;
        VerifyJobs *jobs;  /* for the tables from `label` on; NULL until they are started */
        ParkedRows parked; /* as of those snapshots */
        char **unknown;    /* tables that the source has and the caller did not know of */

        const char *label;
        uint64_t n_done, n_estimated; /* in rows, counting one more for each table */
} Run;

static void drop_snapshots(Run *run) {
        run->jobs = verify_jobs_free(run->jobs);
        aligned_snapshot_done(&run->snapshots);
}

static void run_done(Run *run) {
        drop_snapshots(run);
        parked_rows_done(&run->parked);
        strv_free(run->unknown);
}

static void outcome_done(TableOutcome *o) {
        free(o->note);
}

/* The prepared table with LABEL, or NULL unless the destination gets it. */
static const PrepTable *find_table(const CatchUp *p, const char *label) {
        FOREACH_ARRAY(t, p->waiter.tables->tables, p->waiter.tables->n_tables)
                if (streq(t->table->label, label))
                        return rule_send_to(&t->rule, p->destination) ? t : NULL;
        return NULL;
}

static int find_mapping(const CatchUp *p, const PrepTable *t, Mapping **ret, Error *error) {
        return mapping_of_prepared(t, p->server, p->destination, ret, error);
}

static bool is_shared(const CatchUp *p, const Mapping *mapping) {
        return safety_check_may_empty(p->config, p->waiter.prep, p->server, p->destination, mapping, NULL) < 0;
}

bool verify_may_repair_without_comparing(const CatchUp *p, const char *label, bool whole, bool detached) {
        const PrepTable *t = find_table(p, label);
        _cleanup_(mapping_freep) Mapping *mapping = NULL;

        return t && find_mapping(p, t, &mapping, NULL) >= 0 && !is_shared(p, mapping) &&
               (whole || p->destination->copy) && (detached || !t->rule.insert_only || mapping->table->n_keys > 0);
}

/* Without a key, each update at the source leaves one row missing and one in surplus, and each delete one in surplus.
 * So if more are missing than in surplus, inserts have been lost. Otherwise they may or may not have been. */
static bool updates_may_explain_missing(const PrepTable *t, const TableDiff *c) {
        return t->rule.insert_only && c->mapping->table->n_keys == 0 &&
               c->counts[DIFFERENCE_MISSING] <= c->counts[DIFFERENCE_SURPLUS];
}

static char *describe_inconclusive(const Run *run, const PrepTable *t, const TableOutcome *o, bool shared,
                                   bool partial) {
        _cleanup_free_ char *word = text_shell_words((char *[]){t->table->label, NULL});
        const uint64_t *counts = o->comparison->counts;
        const char *pair = run->p->name;

        if (shared && counts[DIFFERENCE_MISSING] + counts[DIFFERENCE_SURPLUS] + counts[DIFFERENCE_DIFFERING] > 0)
                return xstrdup("Other servers feed it too. Set \"origin\" for it, so that surplus rows can be told "
                               "from theirs and it can be repaired.");
        if (o->n_inconclusive == 0)
                return NULL;
        if (partial && counts[DIFFERENCE_MISSING] > 0)
                return xasprintf(
                        "With copy = false, rows from before hde may be missing or surplus. To add the missing "
                        "ones all the same, run: hdectl verify --repair %s%s",
                        pair, word);
        if (!run->p->destination->copy && !t->rule.insert_only)
                return xstrdup("With copy = false, rows that the source lacks are kept.");
        if (o->explained[DIFFERENCE_MISSING] && counts[DIFFERENCE_MISSING] > 0)
                return xasprintf(
                        "It is insertonly and has no key, so a missing row may have been lost, or only updated "
                        "at the source. To insert the missing rows, run: hdectl verify --repair %s%s",
                        pair, word);
        return xstrdup("It is insertonly, so the source's updates and deletes are not sent.");
}

/* Each table is compared without its children, so a parent that lacks a child's rows would pass for equal. Returns NULL
 * if T has the source's parents, as far as the destination gets them. */
static char *describe_wrong_parent(const Run *run, const PrepTable *t) {
        const TableCheckpoints *checkpoints = &run->snapshots.checkpoints;
        const TableCheckpoint *child = checkpoints_find(checkpoints, t->table->id);
        size_t i = 0;

        if (!sink_has(run->snapshots.sinks[0], SINK_INHERITANCE) || t->table->n_parents + child->n_parents == 0)
                return NULL;

        for (const TableCheckpoint *parent; (parent = checkpoints_next(checkpoints, &i));) {
                bool inherits = false;

                FOREACH_ARRAY(id, child->parents, child->n_parents)
                        inherits = inherits || *id == parent->id;
                if (parent->state == TABLE_STREAMING && inherits != table_inherits_from(t->table, parent->id))
                        return xasprintf("At the destination it %s from %s, so that table %s its rows. Give both "
                                         "tables to hde's user there, or run ALTER TABLE %s %sINHERIT %s; then restart "
                                         "the sender.",
                                         inherits ? "still inherits" : "does not inherit", parent->table->label,
                                         inherits ? "has" : "lacks", child->table->label, inherits ? "NO " : "",
                                         parent->table->label);
        }
        return NULL;
}

static void classify_table(const Run *run, const PrepTable *t, const TableDiff *c, TableOutcome *o) {
        const CatchUp *p = run->p;
        bool shared = is_shared(p, c->mapping), partial = !p->destination->copy && !run->v->whole;
        uint64_t n_all = 0;

        o->comparison = c;
        o->n_parked = parked_rows_count(&run->parked, t->table->id);
        o->explained[DIFFERENCE_DIFFERING] = t->rule.insert_only;
        o->explained[DIFFERENCE_SURPLUS] = t->rule.insert_only || !p->destination->copy || shared;
        o->explained[DIFFERENCE_MISSING] = partial || (!run->v->whole && updates_may_explain_missing(t, c));

        for (int kind = 0; kind < N_DIFFERENCE_KINDS; kind++) {
                n_all += c->counts[kind];
                o->n_inconclusive += o->explained[kind] ? c->counts[kind] : 0;
        }

        /* A parked row is a difference whatever the table's settings are. */
        o->verdict = n_all == 0 && o->n_parked == 0                 ? VERIFY_EQUAL
                     : n_all > o->n_inconclusive || o->n_parked > 0 ? VERIFY_DIFFERS
                     : shared                                       ? VERIFY_UNVERIFIED
                                                                    : VERIFY_EXPLAINED;
        o->repairable = o->verdict == VERIFY_DIFFERS && !shared && !(partial && c->counts[DIFFERENCE_MISSING] > 0);

        o->note = describe_inconclusive(run, t, o, shared, partial);
        if (o->n_parked > 0)
                string_replace(&o->note,
                               xasprintf("%s%sIt has %" PRIu64 " parked row%s. Once the destination would take "
                                         "them, run: hdectl retry %s",
                                         o->note ?: "", o->note ? " " : "", o->n_parked, plural(o->n_parked), p->name));

        _cleanup_free_ char *wrong_parent = describe_wrong_parent(run, t);
        if (wrong_parent) {
                o->verdict = VERIFY_DIFFERS;
                string_replace(&o->note, xasprintf("%s%s%s", o->note ?: "", o->note ? " " : "", wrong_parent));
        }
}

/* -EAGAIN unless both sides have the table as it is prepared. */
static int check_definitions(const Run *run, const PrepTable *t, const SourceTable *now, const Mapping *mapping,
                             Error *error) {
        const TableCheckpoint *entry = checkpoints_find(&run->snapshots.checkpoints, t->table->id);
        const DestinationConfig *destination = run->p->destination;

        if (schema_diff_compare(run->snapshots.sources[0], t, now, error) >= VERDICT_CHANGED) {
                if (run->p->config->follow_schema)
                        error_hint(error, "hde follows that by itself. Try again after: hdectl wait %s", run->p->name);
                return -EAGAIN;
        }
        error_done(error);

        if (entry && entry->state == TABLE_STREAMING && !table_checkpoint_has_gap(entry, t) &&
            MAX(entry->copied, entry->repaired) <= run->snapshots.position &&
            (t->rule.insert_only || !partition_tree_has_lost(entry->partitions, t->table->partitions)) &&
            !alter_table_is_needed(entry, mapping->table, true) &&
            entry->mapping == mapping_hash(t->table, &t->rule, rule_send_to(&t->rule, destination), destination))
                return 0;

        error_fill(error, -EAGAIN, MSG_VERIFY_NOT_NOW,
                   "The sender has not yet applied the table's present settings at the destination.");
        error_hint(error, "Try again after hdectl reload and hdectl wait.");
        return -EAGAIN;
}

static int report_absent(const Run *run, const Mapping *mapping, Error *error) {
        _cleanup_(outcome_done) TableOutcome o = {run->label, VERIFY_DIFFERS};

        o.repairable = !is_shared(run->p, mapping) && (run->p->destination->copy || run->v->whole);
        o.note = xasprintf("The destination has no table %s.", mapping->table->label);
        return run->v->report(run->v->userdata, &o, error);
}

/* Fails unless the table with LABEL can be compared in the present snapshots. */
static int find_comparable(const Run *run, const char *label, const PrepTable **ret, Mapping **ret_mapping,
                           Error *error) {
        const PrepTable *t = find_table(run->p, label);
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        int r;

        if (!t)
                return error_set(error, -ENOENT, MSG_VERIFY_NOT_NOW, "It is no longer sent under this name.");

        r = find_mapping(run->p, t, &mapping, error);
        if (r >= 0)
                r = check_definitions(run, t, catalogue_find(&run->snapshots.catalogue, t->table->id), mapping, error);
        if (r < 0)
                return r;

        *ret = t;
        *ret_mapping = TAKE_PTR(mapping);
        return 0;
}

/* The jobs get the tables up to the first that cannot be compared. That one and the rest get new snapshots. */
static int start_jobs(Run *run, char *const *labels, Error *error) {
        _cleanup_free_ const PrepTable **tables = xnew0(const PrepTable *, strv_length(labels));
        size_t n = 0;

        STRV_FOREACH(label, labels) {
                _cleanup_(mapping_freep) Mapping *mapping = NULL;
                _cleanup_(error_done) Error ignored = {};

                if (find_comparable(run, *label, &tables[n], &mapping, &ignored) < 0)
                        break;
                n++;
        }
        return verify_jobs_start(run->p, &run->snapshots, tables, n, &run->jobs, error);
}

/* Returns a JobsResult other than JOBS_BUSY. */
static int await_table(const Run *run, TableDiff *ret, Error *error) {
        int r;

        progress_clear();
        do {
                double done = (double) run->n_done + verify_jobs_progress(run->jobs);

                progress_show(run->p->name, (uint64_t) (done * STEPS_PER_ROW), run->n_estimated * STEPS_PER_ROW,
                              "comparing %s", run->label);
                r = verify_jobs_take(run->jobs, now_usec() + REDRAW_USEC, ret, error);
        } while (r == JOBS_BUSY);
        return r;
}

/* Verifies the first of LABELS. *RET_REPORTED tells whether v->report() was called. */
static int verify_table(Run *run, char *const *labels, bool *ret_reported, Error *error) {
        _cleanup_(outcome_done) TableOutcome o = {run->label};
        _cleanup_(mapping_freep) Mapping *mapping = NULL;
        const PrepTable *t = NULL;
        int r;

        r = find_comparable(run, run->label, &t, &mapping, error);
        if (r >= 0 && !run->jobs)
                r = start_jobs(run, labels, error);
        if (r < 0)
                return r;

        _cleanup_(table_diff_done) TableDiff c = {.mapping = mapping};
        r = await_table(run, &c, error);
        if (r < 0)
                return r;

        run->n_done += catalogue_find(&run->snapshots.catalogue, t->table->id)->n_rows + 1;
        *ret_reported = true;
        if (r == JOBS_NO_TABLE)
                return report_absent(run, mapping, error);

        classify_table(run, t, &c, &o);
        return run->v->report(run->v->userdata, &o, error);
}

static int report_failure(const Run *run, int r, Error *error) {
        _cleanup_(outcome_done) TableOutcome o = {run->label, r == -EPROTOTYPE ? VERIFY_DIFFERS : VERIFY_UNVERIFIED};

        o.note =
                error->code != MSG_NONE
                        ? error_to_line(error, true)
                        : xstrdup("DDL, TRUNCATE or an exclusive lock has cut each try short. Try again without them.");
        error_done(error);
        return run->v->report(run->v->userdata, &o, error);
}

static void estimate_rows(Run *run, char *const *labels) {
        run->n_estimated = run->n_done;
        STRV_FOREACH(label, labels) {
                const PrepTable *t = find_table(run->p, *label);
                const SourceTable *now = t ? catalogue_find(&run->snapshots.catalogue, t->table->id) : NULL;

                run->n_estimated += now ? now->n_rows + 1 : 1;
        }
}

/* The extractor takes a while to notice a new table, and until then the prep file lists it neither as replicated nor as
 * left out. */
static void find_unknown(Run *run) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(prep_server_done) PrepServer now = {};
        const CatchUp *p = run->p;

        (void) table_selection_compile(p->config, run->snapshots.sources[0], &run->snapshots.catalogue,
                                       &(SelectionOptions){.following = p->waiter.tables}, &now, &problems);
        FOREACH_ARRAY(t, now.tables, now.n_tables)
                if (rule_send_to(&t->rule, p->destination) && !strv_contains(run->v->known, t->table->label))
                        strv_add(&run->unknown, t->table->label);
        FOREACH_ARRAY(left, now.left_out, now.n_left_out)
                if (!strv_contains(run->v->known, left->label))
                        strv_add(&run->unknown, left->label);
}

static int report_unknown(const Run *run, Error *error) {
        int r = 0;

        STRV_FOREACH(label, run->unknown) {
                _cleanup_(outcome_done) TableOutcome o = {*label, VERIFY_UNVERIFIED};

                o.note = xasprintf("It is new at the source. Try again after: hdectl wait %s", run->p->name);
                r = r < 0 ? r : run->v->report(run->v->userdata, &o, error);
        }
        return r;
}

static int take_snapshots(Run *run, Error *error) {
        CatchUp *p = run->p;
        int r = aligned_snapshot_take(p, &run->snapshots, error);

        parked_rows_done(&run->parked);
        return r < 0 ? r
                     : parked_rows_load(p->server, p->destination->name, server_status_init_id(p->waiter.status),
                                        &run->snapshots.checkpoints, run->snapshots.position, &run->parked, error);
}

int verify_tables(CatchUp *p, char *const *labels, const Verification *v, Error *error) {
        _cleanup_(run_done) Run run = {p, v};

        STRV_FOREACH(label, labels) {
                bool reported = false;

                run.label = *label;
                for (unsigned n_tries = 1; !reported; n_tries++) {
                        int r = 0;

                        if (run.snapshots.n_pairs == 0) {
                                r = take_snapshots(&run, error);
                                if (r < 0)
                                        return r;
                                estimate_rows(&run, label);
                                if (v->known && label == labels && n_tries == 1)
                                        find_unknown(&run);
                        }

                        r = verify_table(&run, label, &reported, error);
                        if (r >= 0)
                                continue;
                        if (reported || r == -ECANCELED || r == -ENOTCONN)
                                return r;

                        drop_snapshots(&run);
                        reported = r != -EAGAIN || n_tries == TRIES_MAX;
                        if (!reported && error->code == MSG_DEFINITION_CHANGED && catch_up_await_schema(p) < 0)
                                return -ECANCELED;
                        if (!reported)
                                error_done(error);
                        r = reported ? report_failure(&run, r, error) : wait_until(now_usec() + n_tries * RETRY_USEC);
                        if (r < 0)
                                return r;
                }
        }
        return report_unknown(&run, error);
}
