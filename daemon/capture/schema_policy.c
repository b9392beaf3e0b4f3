#include "capture/schema_policy.h"

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "change/partition.h"
#include "change/table_types.h"
#include "log/log.h"
#include "schema/diff.h"
#include "schema/former_partitions.h"
#include "schema/inherited_rule.h"
#include "schema/partition_history.h"
#include "schema/prepare.h"
#include "schema/startup_check.h"
#include "schema/unpublish.h"
#include "server/provision.h"

/* Postponed tables are tried again after a pause within these bounds, which is this many times as long as the try. */
#define PAUSE_MIN_USEC USEC_PER_SEC
#define PAUSE_MAX_USEC (30 * USEC_PER_SEC)
#define PAUSE_FACTOR 4
/* The extractor reads no log while it repeats a poll. The first limit is for polls that fail, and the second for polls
 * that keep finding more DDL. */
#define FAILING_MAX_USEC (10 * USEC_PER_SEC)
#define CHANGING_MAX_USEC (60 * USEC_PER_SEC)
#define RETRY_PAUSE_USEC (10 * USEC_PER_MSEC)
#define LOCK_WAIT_USEC (500 * USEC_PER_MSEC)

static const char not_prepared[] = "it came after hdeprep. Run hdeprep, or set schemachange = \"follow\".";

void schema_policy_done(SchemaPolicy *policy) {
        error_done(&policy->finding);
        map_done(&policy->hidden);
        policy->stop_at = 0;
}

bool schema_policy_table_is_unchanged(const Source *source, const PrepTable *prepared, const SourceTable *present) {
        /* The prep file must list a partition before its rows are sent, or hde would not notice when it is dropped. A
         * new parent may bring another rule. The prep file must also have a label before a row with it is sent. */
        bool must_be_same = prepared->table->partitioned || table_count_types(prepared->table, TYPE_ENUM) > 0;

        return schema_diff_compare(source, prepared, present, NULL) <=
                       (must_be_same ? VERDICT_SAME : VERDICT_TOUCHED) &&
               table_same_parents(prepared->table, present->table);
}

/* Whether a table's partitions or parents have changed, or an enum has gained a label. That need not stop the
 * extractor, but destinations must hear of it. */
static bool has_news_for_destinations(const PrepServer *prep, const Catalogue *catalogue) {
        FOREACH_ARRAY(t, prep->tables, prep->n_tables) {
                const SourceTable *now = catalogue_find(catalogue, t->table->id);

                if (now &&
                    (!table_same_parents(t->table, now->table) || table_types_gain_labels(t->table, now->table) ||
                     !partition_tree_same_members(t->table->partitions, now->table->partitions)))
                        return true;
        }
        return false;
}

/* Compiles the catalogue as hdeprep would, using the entries of `tables` that were last prepared. */
static int compile_again(const Config *config, Preparation *p, const PrepServer *prep, ErrorList *problems) {
        return table_selection_compile(config, p->source, &p->catalogue,
                                       &(SelectionOptions){.need_rights = true, .following = prep}, &p->tables,
                                       problems);
}

/* Returns whether any table that is not replicated yet has been created or dropped. */
static bool others_differ(const PrepServer *prep, const PrepServer *fresh, bool follow) {
        size_t n = fresh->n_left_out;

        FOREACH_ARRAY(t, fresh->tables, fresh->n_tables) {
                if (prep_table(prep, t->table->id))
                        continue;
                if (follow || !prep_left_out(prep, t->table->label))
                        return true;
                n++;
        }
        FOREACH_ARRAY(left, fresh->left_out, fresh->n_left_out)
                if (!prep_left_out(prep, left->label))
                        return true;
        FOREACH_ARRAY(id, fresh->excluded, fresh->n_excluded)
                if (!prep_excludes(prep, *id))
                        return true;
        return n != prep->n_left_out || former_partitions_have_news(prep, fresh);
}

static SchemaVerdict compare_prepared_tables(SchemaPolicy *policy, const Preparation *p, const PrepServer *prep) {
        SchemaVerdict worst = VERDICT_SAME;

        schema_policy_done(policy);
        FOREACH_ARRAY(t, prep->tables, prep->n_tables) {
                _cleanup_(error_done) Error error = {};
                SchemaVerdict verdict =
                        schema_diff_compare(p->source, t, catalogue_find(&p->catalogue, t->table->id), &error);

                if (verdict == VERDICT_DOUBTFUL || verdict >= VERDICT_HIDDEN)
                        map_put(&policy->hidden, t->table->id, policy);
                if (verdict >= VERDICT_DOUBTFUL && verdict > worst && worst < VERDICT_CHANGED)
                        error_move(&policy->finding, &error);
                worst = MAX(worst, verdict);
        }
        return worst;
}

/* A table that has got or lost a parent may have to be sent by another rule, or not at all. P has been compiled. */
static SchemaVerdict compare_inherited_rules(SchemaPolicy *policy, const Preparation *p, const PrepServer *prep,
                                             SchemaVerdict worst) {
        FOREACH_ARRAY(t, prep->tables, prep->n_tables) {
                const SourceTable *now = catalogue_find(&p->catalogue, t->table->id);
                const PrepTable *fresh = prep_table(&p->tables, t->table->id);

                if (!now || (now->table->n_parents == 0 && t->table->n_parents == 0) ||
                    (fresh ? rules_send_alike(&t->rule, &fresh->rule)
                           : worst >= VERDICT_CHANGED && table_same_parents(t->table, now->table)))
                        continue;

                map_put(&policy->hidden, t->table->id, policy);
                if (worst < VERDICT_CHANGED)
                        definition_changed(prep->name, t->table,
                                           "the entry of \"tables\" that it inherits is another one", &policy->finding);
                worst = MAX(worst, VERDICT_HIDDEN);
        }
        return worst;
}

static void warn_of_newly_left_out(const PrepServer *before, const PrepServer *now) {
        FOREACH_ARRAY(left, now->left_out, now->n_left_out) {
                _cleanup_(error_done) Error warning = {};

                if (prep_left_out(before, left->label))
                        continue;
                left_out_to_error(now->name, left, &warning);
                log_error(&warning);
        }
}

/* Rewrites the prep file with the same replicated tables. Only their details and the list of tables that are left out
 * change. */
static int refresh(const Config *config, Preparation *p, const PrepServer *prep, Error *error) {
        _cleanup_(prep_freep) Prep *file = NULL;
        int r;

        r = prep_load(config, &file, error);
        if (r < 0)
                return r;

        PrepServer *server = (PrepServer *) prep_server(file, prep->name);
        assert(server);

        SourceLog log = {};
        if (has_news_for_destinations(server, &p->catalogue)) {
                r = p->source->ops->head(p->source, /* settled= */ true, 0, &log, error);
                if (r < 0)
                        return r;
                server->revision = MAX(server->revision, server->time_usec) + 1;
        }

        FOREACH_ARRAY(t, server->tables, server->n_tables) {
                const SourceTable *now = catalogue_find(&p->catalogue, t->table->id);
                Table *renewed = schema_diff_renew(t->table, now->table);

                partition_history_continue(renewed, t->table, &p->catalogue, server->revision, log.head);
                table_free(t->table);
                t->table = renewed;
                string_replace(&t->fingerprint, xstrdup(now->fingerprint));
        }

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables)
                if (!prep_table(prep, t->table->id))
                        *ARRAY_ADD(p->tables.left_out, p->tables.n_left_out) =
                                (LeftOut){xstrdup(t->table->label), xstrdup(not_prepared)};

        PrepServer replaced = {.left_out = server->left_out,
                               .n_left_out = server->n_left_out,
                               .excluded = server->excluded,
                               .withheld = server->withheld};
        server->withheld = TAKE_PTR(p->tables.withheld);
        server->n_withheld = p->tables.n_withheld;
        p->tables.n_withheld = 0;
        server->excluded = TAKE_PTR(p->tables.excluded);
        server->n_excluded = p->tables.n_excluded;
        p->tables.n_excluded = 0;
        server->left_out = TAKE_PTR(p->tables.left_out);
        server->n_left_out = p->tables.n_left_out;
        p->tables.n_left_out = 0;
        prep_server_done(&replaced);

        warn_of_newly_left_out(prep, server);
        r = prepare_keep_copy(p->source->server, server, error);
        return r < 0 ? r : prep_save(config, file, error);
}

static int follow(SchemaPolicy *policy, const Config *config, Preparation *p, const PrepServer *prep, Error *error) {
        _cleanup_(prep_server_done) PrepServer warnings = {.name = xstrdup(prep->name)};
        size_t n_tables = p->tables.n_tables;
        int r;

        FOREACH_ARRAY(left, p->tables.left_out, p->tables.n_left_out)
                *ARRAY_ADD(warnings.left_out, warnings.n_left_out) =
                        (LeftOut){xstrdup(left->label), xstrdup(left->reason)};

        /* Under "stop", the owner of a new table may have published it for an hdeprep that is still to come. */
        r = prepare_save(p, config, prep->init_usec, /* keep_others= */ !config->follow_schema, error);
        if (r < 0)
                return r;

        warn_of_newly_left_out(prep, &warnings);
        log_message(MSG_DEFINITION_FOLLOWED, "Following a schema change of %s, which now has %zu table%s.%s%s",
                    prep->name, n_tables, plural(n_tables), policy->finding.message ? " " : "",
                    policy->finding.message ? policy->finding.message : "");
        schema_policy_done(policy);
        return 0;
}

static void leave_out_new_tables(Preparation *p, const PrepServer *prep, const char *reason, bool is_postponed) {
        _cleanup_(prep_server_done) PrepServer removed = {};
        size_t n_kept = 0;

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables) {
                if (prep_table(prep, t->table->id) && !prepare_makes_full(p, t)) {
                        p->tables.tables[n_kept++] = *t;
                        continue;
                }
                *ARRAY_ADD(p->tables.left_out, p->tables.n_left_out) =
                        (LeftOut){xstrdup(t->table->label), xstrdup(reason), is_postponed};
                *ARRAY_ADD(removed.tables, removed.n_tables) = *t;
        }
        p->tables.n_tables = n_kept;
}

/* Maintenance such as pg_repack changes no definition, so even under "stop" it needs no operator. */
static int repair_without_stop(SchemaPolicy *policy, const Config *config, Preparation *p, const PrepServer *prep,
                               Error *error) {
        leave_out_new_tables(p, prep, not_prepared, /* is_postponed= */ false);
        return follow(policy, config, p, prep, error);
}

/* Follows the schema change. A new table that is held up by a lock, an open transaction or a trigger is left for a
 * later poll, so that changes to the other tables keep flowing. */
static int follow_what_is_free(SchemaPolicy *policy, const Config *config, Preparation *p, const PrepServer *prep,
                               SchemaVerdict verdict, Error *error) {
        int r;

        r = follow(policy, config, p, prep, error);
        if (r != -EBUSY && r != -EPERM) {
                policy->may_have_strays = policy->may_have_strays && r < 0;
                return r < 0 ? r : 1;
        }
        policy->refused = r == -EPERM;
        policy->may_have_strays = true;

        _cleanup_free_ char *reason = xasprintf("it has to wait. %s %s%shde keeps trying.", error->message,
                                                error->hint ?: "", error->hint ? " " : "");
        error_done(error);

        leave_out_new_tables(p, prep, reason, /* is_postponed= */ true);
        policy->postponed = verdict == VERDICT_SAME && !others_differ(prep, &p->tables, true);
        if (policy->postponed)
                return 0;
        r = follow(policy, config, p, prep, error);
        return r < 0 ? r : 1;
}

/* Which tables a poll has found a difference in. */
enum {
        FOUND_NOTHING,
        FOUND_OTHERS,
        FOUND_PREPARED,
};

/* Compares the catalogue in P with PREP. Without ACT, it changes nothing and returns one of the FOUND_ values. */
static int compare_catalogue(SchemaPolicy *policy, const Config *config, Preparation *p, const PrepServer *prep,
                             bool act, Error *error) {
        _cleanup_(error_list_done) ErrorList problems = {};
        SchemaVerdict verdict;
        bool others;
        int r, compiled;

        prep_server_done(&p->tables);
        verdict = compare_prepared_tables(policy, p, prep);
        compiled = compile_again(config, p, prep, &problems);
        verdict = compare_inherited_rules(policy, p, prep, verdict);
        others = compiled >= 0 && (others_differ(prep, &p->tables, config->follow_schema) ||
                                   (config->follow_schema && policy->may_have_strays));
        if (!act || (verdict == VERDICT_SAME && !others))
                return verdict != VERDICT_SAME ? FOUND_PREPARED : others ? FOUND_OTHERS : FOUND_NOTHING;

        if (config->follow_schema && compiled >= 0 && (verdict >= VERDICT_DOUBTFUL || others)) {
                r = follow_what_is_free(policy, config, p, prep, verdict, error);

                /* While a table without a key stays published, the application cannot update it. The code below reports
                 * that. */
                if (r != -EPERM || verdict != VERDICT_KEYLESS)
                        return r;
                error_done(error);
        }
        if (verdict == VERDICT_DOUBTFUL && compiled >= 0)
                r = repair_without_stop(policy, config, p, prep, error);
        else if (verdict <= VERDICT_TOUCHED)
                r = refresh(config, p, prep, error);
        else {
                SourceLog log = {};

                /* The reason why the change could not be followed helps the operator more than the change itself. */
                for (size_t i = problems.n_errors; config->follow_schema && i-- > 0;)
                        if (problems.errors[i].code == MSG_TABLE_UNKNOWN ||
                            problems.errors[i].code == MSG_TABLE_UNUSABLE || problems.errors[i].code == MSG_CONFIG)
                                error_hint(&policy->finding, "%s Correct \"tables\", run hdeprep, then start again.",
                                           problems.errors[i].message);

                r = verdict == VERDICT_KEYLESS ? unpublish_keyless_tables(p->source, prep, &policy->finding, error) : 0;
                if (r >= 0)
                        r = p->source->ops->head(p->source, /* settled= */ false, 0, &log, error);
                policy->stop_at = log.head;
                return r < 0 ? r : 0;
        }
        return r < 0 ? r : 1;
}

static int poll_and_act(SchemaPolicy *policy, const Config *config, Preparation *p, const PrepServer *prep,
                        Error *error) {
        _cleanup_(prep_freep) Prep *file = NULL;
        _cleanup_close_ int lock = -EBADF;
        int r, found;

        found = p->source->ops->poll(p->source, &p->catalogue, error);
        if (found > 0)
                found = compare_catalogue(policy, config, p, prep, /* act= */ false, error);
        if (found <= 0)
                return found;

        /* Whatever comes of this, the next poll must give the catalogue again. */
        p->source->ops->expect(p->source, prep);

        /* hdeprep may be running, and may have changed the publication but not yet the prep file. Take its lock, and
         * compare again. */
        schema_policy_done(policy);
        r = lock = setup_lock_within(
                config, found == FOUND_OTHERS && p->source->impatient ? RETRY_PAUSE_USEC : LOCK_WAIT_USEC, error);
        if (r == -EBUSY && found == FOUND_OTHERS && p->source->impatient) {
                error_done(error);
                policy->postponed = true;
                return 0;
        }
        if (r >= 0)
                r = startup_check_prep(config, p->source->server, &file, error);
        if (r < 0)
                return r;

        const PrepServer *current = prep_server(file, prep->name);
        if (current->time_usec != prep->time_usec)
                return 1;

        catalogue_done(&p->catalogue);
        r = table_selection_describe(NULL, p->source, current, &p->catalogue, error);
        return r < 0 ? r : compare_catalogue(policy, config, p, current, /* act= */ true, error);
}

int schema_policy_while_stopping(SchemaPolicy *policy, Source *source, const PrepServer *prep, Error *error) {
        if (now_usec() < policy->retry_usec)
                return 0;
        policy->retry_usec = now_usec() + PAUSE_MIN_USEC;
        return unpublish_keyless_tables(source, prep, &policy->finding, error);
}

/* Takes the result R of a poll, and returns 1 if another poll has to follow at once. */
static int limit_repeats(SchemaPolicy *policy, const Source *source, int r, Error *error) {
        bool failed = r == -EAGAIN || r == -EBUSY || r == -EPERM;

        if (r == 0)
                policy->stuck = false;
        if (r <= 0 && !failed) {
                policy->unsettled_usec = 0;
                return r;
        }
        if (policy->unsettled_usec == 0)
                policy->unsettled_usec = now_usec();

        /* A trigger that has failed would only fail again. */
        if (r != -EPERM && now_usec() - policy->unsettled_usec < (failed ? FAILING_MAX_USEC : CHANGING_MAX_USEC)) {
                error_done(error);
                r = failed ? wait_until(now_usec() + RETRY_PAUSE_USEC) : 0;
                return r < 0 ? r : 1;
        }

        _cleanup_free_ char *cause = xstrdup(failed ? error->message : "Its tables keep changing."),
                            *hint = failed && r != -EAGAIN ? xstrdup(error->hint) : NULL;
        policy->unsettled_usec = 0;
        policy->stuck = true;
        error_fill(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE,
                   "The extractor of %s cannot follow a schema change, and reads no log meanwhile. %s",
                   source->server->name, cause);
        if (hint)
                error_hint(error, "%s", hint);
        return -ENOTCONN;
}

int schema_policy_poll(SchemaPolicy *policy, const Config *config, Source *source, const PrepServer *prep,
                       Error *error) {
        _cleanup_(preparation_done) Preparation p = {.source = source};
        uint64_t begun_usec = now_usec();
        int r;

        policy->postponed = policy->refused = false;
        r = limit_repeats(policy, source, poll_and_act(policy, config, &p, prep, error), error);
        p.source = NULL;
        if (r < 0) {
                schema_policy_done(policy);
                return r;
        }

        uint64_t now = now_usec(), pause_usec = MAX(PAUSE_MIN_USEC, PAUSE_FACTOR * (now - begun_usec));
        if (policy->refused)
                pause_usec = MAX(pause_usec, config->retry_interval_usec);
        policy->retry_usec = r == 0 && policy->postponed ? now + MIN(pause_usec, PAUSE_MAX_USEC) : 0;
        policy->has_settled = policy->has_settled || r == 0;
        return r;
}

static int try_to_follow(SchemaPolicy *policy, const Config *config, Source *source, const PrepServer *prep,
                         Error *error) {
        _cleanup_(preparation_done) Preparation p = {.source = source};
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_close_ int lock = setup_lock_within(config, LOCK_WAIT_USEC, error);
        _cleanup_(prep_freep) Prep *file = NULL;
        int r;

        r = lock < 0 ? lock : startup_check_prep(config, source->server, &file, error);
        if (r >= 0) {
                prep = prep_server(file, prep->name);
                r = table_selection_describe(NULL, source, prep, &p.catalogue, error);
        }
        if (r >= 0 && compile_again(config, &p, prep, &problems) >= 0)
                r = follow_what_is_free(policy, config, &p, prep, VERDICT_CHANGED, error);
        p.source = NULL;
        return r;
}

int schema_policy_follow(SchemaPolicy *policy, const Config *config, Source *source, const PrepServer *prep,
                         Error *error) {
        int r;

        do {
                r = try_to_follow(policy, config, source, prep, error);
                r = limit_repeats(policy, source, MIN(r, 0), error);
        } while (r > 0);
        return r;
}

int schema_policy_is_behind(const Config *config, Source *source, const PrepServer *prep, bool with_others,
                            Error *error) {
        _cleanup_(preparation_done) Preparation p = {.source = source};
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(schema_policy_done) SchemaPolicy policy = {};
        int r;

        r = table_selection_describe(NULL, source, prep, &p.catalogue, error);
        if (r >= 0)
                r = compare_prepared_tables(&policy, &p, prep) >= VERDICT_DOUBTFUL ||
                    has_news_for_destinations(prep, &p.catalogue) ||
                    (with_others && compile_again(config, &p, prep, &problems) >= 0 &&
                     others_differ(prep, &p.tables, config->follow_schema));
        p.source = NULL;
        return r;
}
