#include "capture/schema_monitor.h"

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "schema/diff.h"
#include "schema/prepare.h"
#include "schema/startup_check.h"
#include "schema/unpublish.h"
#include "server/provision.h"

#define INTERVAL_USEC USEC_PER_SEC
/* However large the catalogue is, polling it takes at most one part in this many of the extractor's time. */
#define TIME_SHARE 50
#define INTERVAL_MAX_USEC (30 * USEC_PER_SEC)
/* DDL comes in bursts, and often around a start. For this long after either, polling may take a larger share of the
 * time. */
#define ALERT_USEC (30 * USEC_PER_SEC)
#define TIME_SHARE_ALERT 4
/* The extractor reads no log while it repeats a poll. The first limit is for polls that fail, and the second for polls
 * that keep finding more DDL. */
#define FAILING_MAX_USEC (10 * USEC_PER_SEC)
#define CHANGING_MAX_USEC (60 * USEC_PER_SEC)
#define RETRY_PAUSE_USEC (10 * USEC_PER_MSEC)
#define LOCK_WAIT_USEC (500 * USEC_PER_MSEC)

static const char not_prepared[] = "it came after hdeprep. Run hdeprep, or set schemachange = \"follow\".";

void schema_monitor_done(SchemaMonitor *w) {
        error_done(&w->finding);
        map_done(&w->hidden);
        w->stop_at = 0;
}

int schema_monitor_table_is_unchanged(Source *source, const PrepTable *prepared, const Transaction *transaction,
                                      Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        int r;

        r = source->ops->await(source, transaction, error);
        if (r >= 0)
                r = source->ops->describe(source, NULL, prepared->table->id, &catalogue, error);
        if (r < 0)
                return r;

        /* The prep file must list a partition before its rows are sent, or hde would not notice when it is dropped. */
        return schema_diff_compare(source, prepared, catalogue_find(&catalogue, prepared->table->id), NULL) <=
               (prepared->table->partitioned ? VERDICT_SAME : VERDICT_TOUCHED);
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
        return n != prep->n_left_out;
}

static SchemaVerdict judge(SchemaMonitor *w, const Preparation *p, const PrepServer *prep) {
        SchemaVerdict worst = VERDICT_SAME;

        schema_monitor_done(w);
        FOREACH_ARRAY(t, prep->tables, prep->n_tables) {
                _cleanup_(error_done) Error error = {};
                SchemaVerdict verdict =
                        schema_diff_compare(p->source, t, catalogue_find(&p->catalogue, t->table->id), &error);

                if (verdict >= VERDICT_HIDDEN)
                        map_put(&w->hidden, t->table->id, w);
                if (verdict >= VERDICT_CHANGED && worst < VERDICT_CHANGED)
                        error_move(&w->finding, &error);
                worst = MAX(worst, verdict);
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

        FOREACH_ARRAY(t, server->tables, server->n_tables) {
                const SourceTable *now = catalogue_find(&p->catalogue, t->table->id);
                Table *renewed = schema_diff_renew(t->table, now->table);

                table_free(t->table);
                t->table = renewed;
                string_replace(&t->fingerprint, xstrdup(now->fingerprint));
        }

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables)
                if (!prep_table(prep, t->table->id))
                        *ARRAY_ADD(p->tables.left_out, p->tables.n_left_out) =
                                (LeftOut){xstrdup(t->table->label), xstrdup(not_prepared)};

        PrepServer replaced = {
                .left_out = server->left_out, .n_left_out = server->n_left_out, .excluded = server->excluded};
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

static int follow(SchemaMonitor *w, const Config *config, Preparation *p, const PrepServer *prep, Error *error) {
        _cleanup_(prep_server_done) PrepServer warnings = {.name = xstrdup(prep->name)};
        size_t n_tables = p->tables.n_tables;
        int r;

        FOREACH_ARRAY(left, p->tables.left_out, p->tables.n_left_out)
                *ARRAY_ADD(warnings.left_out, warnings.n_left_out) =
                        (LeftOut){xstrdup(left->label), xstrdup(left->reason)};

        r = prepare_save(p, config, prep->init_usec, error);
        if (r < 0)
                return r;

        warn_of_newly_left_out(prep, &warnings);
        log_message(MSG_DEFINITION_FOLLOWED, "Following a schema change of %s, which now has %zu table%s.%s%s",
                    prep->name, n_tables, plural(n_tables), w->finding.message ? " " : "",
                    w->finding.message ? w->finding.message : "");
        schema_monitor_done(w);
        return 0;
}

/* Follows the schema change. A new table that is held up by a lock, an open transaction or a trigger is left for a
 * later poll, so that changes to the other tables keep flowing. */
static int follow_what_is_free(SchemaMonitor *w, const Config *config, Preparation *p, const PrepServer *prep,
                               SchemaVerdict verdict, Error *error) {
        _cleanup_(prep_server_done) PrepServer deferred = {};
        size_t n_kept = 0;
        int r;

        r = follow(w, config, p, prep, error);
        if (r != -EBUSY && r != -EPERM) {
                w->may_have_strays = w->may_have_strays && r < 0;
                return r < 0 ? r : 1;
        }
        w->refused = r == -EPERM;
        w->may_have_strays = true;

        _cleanup_free_ char *reason = xasprintf(WATCH_DEFERRED " %s %s%shde keeps trying.", error->message,
                                                error->hint ?: "", error->hint ? " " : "");
        error_done(error);

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables) {
                if (prep_table(prep, t->table->id)) {
                        p->tables.tables[n_kept++] = *t;
                        continue;
                }
                *ARRAY_ADD(p->tables.left_out, p->tables.n_left_out) =
                        (LeftOut){xstrdup(t->table->label), xstrdup(reason)};
                *ARRAY_ADD(deferred.tables, deferred.n_tables) = *t;
        }
        p->tables.n_tables = n_kept;

        w->deferred = verdict == VERDICT_SAME && !others_differ(prep, &p->tables, true);
        if (w->deferred)
                return 0;
        r = follow(w, config, p, prep, error);
        return r < 0 ? r : 1;
}

/* Which tables a poll has found a difference in. */
enum {
        FOUND_NOTHING,
        FOUND_OTHERS,
        FOUND_PREPARED,
};

/* Compares the catalogue with PREP once. Without ACT, it changes nothing and returns one of the FOUND_ values. */
static int compare_catalogue(SchemaMonitor *w, const Config *config, Preparation *p, const PrepServer *prep, bool act,
                             Error *error) {
        _cleanup_(error_list_done) ErrorList problems = {};
        SchemaVerdict verdict;
        bool others;
        int r, compiled;

        catalogue_done(&p->catalogue);
        prep_server_done(&p->tables);
        r = table_selection_describe(NULL, p->source, prep, &p->catalogue, error);
        if (r < 0)
                return r;

        verdict = judge(w, p, prep);
        compiled = compile_again(config, p, prep, &problems);
        others = compiled >= 0 && (others_differ(prep, &p->tables, config->follow_schema) ||
                                   (config->follow_schema && w->may_have_strays));
        if (!act || (verdict == VERDICT_SAME && !others))
                return verdict != VERDICT_SAME ? FOUND_PREPARED : others ? FOUND_OTHERS : FOUND_NOTHING;

        if (config->follow_schema && compiled >= 0 && (verdict >= VERDICT_CHANGED || others)) {
                r = follow_what_is_free(w, config, p, prep, verdict, error);

                /* While a table without a key stays published, the application cannot update it. The code below reports
                 * that. */
                if (r != -EPERM || verdict != VERDICT_KEYLESS)
                        return r;
                error_done(error);
        }
        if (verdict <= VERDICT_TOUCHED)
                r = refresh(config, p, prep, error);
        else {
                SourceLog log = {};

                /* The reason why the change could not be followed helps the operator more than the change itself. */
                for (size_t i = problems.n_errors; config->follow_schema && i-- > 0;)
                        if (problems.errors[i].code == MSG_TABLE_UNKNOWN ||
                            problems.errors[i].code == MSG_TABLE_UNUSABLE || problems.errors[i].code == MSG_CONFIG)
                                error_hint(&w->finding, "%s Correct \"tables\", run hdeprep, then start again.",
                                           problems.errors[i].message);

                r = verdict == VERDICT_KEYLESS ? unpublish_keyless_tables(p->source, prep, &w->finding, error) : 0;
                if (r >= 0)
                        r = p->source->ops->head(p->source, false, &log, error);
                w->stop_at = log.head;
                return r < 0 ? r : 0;
        }
        return r < 0 ? r : 1;
}

static int poll_and_act(SchemaMonitor *w, const Config *config, Preparation *p, const PrepServer *prep, Error *error) {
        _cleanup_(prep_freep) Prep *file = NULL;
        _cleanup_close_ int lock = -EBADF;
        int r, found;

        found = compare_catalogue(w, config, p, prep, false, error);
        if (found <= 0)
                return found;

        /* hdeprep may be running, and may have changed the publication but not yet the prep file. Take its lock, and
         * compare again. */
        schema_monitor_done(w);
        r = lock = setup_lock_within(
                config, found == FOUND_OTHERS && p->source->impatient ? RETRY_PAUSE_USEC : LOCK_WAIT_USEC, error);
        if (r == -EBUSY && found == FOUND_OTHERS && p->source->impatient) {
                error_done(error);
                w->deferred = true;
                return 0;
        }
        if (r >= 0)
                r = startup_check_prep(config, p->source->server, &file, error);
        if (r < 0)
                return r;

        const PrepServer *current = prep_server(file, prep->name);
        return current->time_usec != prep->time_usec ? 1 : compare_catalogue(w, config, p, current, true, error);
}

int schema_monitor_while_stopping(SchemaMonitor *w, Source *source, const PrepServer *prep, Error *error) {
        if (now_usec() < w->due_usec)
                return 0;
        w->due_usec = now_usec() + INTERVAL_USEC;
        return unpublish_keyless_tables(source, prep, &w->finding, error);
}

/* Takes the result R of a poll, and returns 1 if another poll has to follow at once. */
static int limit_repeats(SchemaMonitor *w, const Source *source, int r, Error *error) {
        bool failed = r == -EAGAIN || r == -EBUSY || r == -EPERM;

        if (r == 0)
                w->stuck = false;
        if (r <= 0 && !failed) {
                w->unsettled_usec = 0;
                return r;
        }
        if (w->unsettled_usec == 0)
                w->unsettled_usec = now_usec();

        /* A trigger that has failed would only fail again. */
        if (r != -EPERM && now_usec() - w->unsettled_usec < (failed ? FAILING_MAX_USEC : CHANGING_MAX_USEC)) {
                error_done(error);
                r = failed ? wait_until(now_usec() + RETRY_PAUSE_USEC) : 0;
                return r < 0 ? r : 1;
        }

        _cleanup_free_ char *cause = xstrdup(failed ? error->message : "Its tables keep changing."),
                            *hint = failed && r != -EAGAIN ? xstrdup(error->hint) : NULL;
        w->unsettled_usec = 0;
        w->stuck = true;
        error_fill(error, -ENOTCONN, MSG_SOURCE_UNREACHABLE,
                   "The extractor of %s cannot follow a schema change, and reads no log meanwhile. %s",
                   source->server->name, cause);
        if (hint)
                error_hint(error, "%s", hint);
        return -ENOTCONN;
}

int schema_monitor_poll(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep, Position head,
                        Error *error) {
        _cleanup_(preparation_done) Preparation p = {.source = source};
        uint64_t begun_usec = now_usec(), now, pause_usec;
        int r;

        w->deferred = w->refused = false;
        r = limit_repeats(w, source, poll_and_act(w, config, &p, prep, error), error);
        p.source = NULL;
        if (r < 0) {
                schema_monitor_done(w);
                return r;
        }

        now = now_usec();
        if (r > 0 || w->alert_until_usec == 0)
                w->alert_until_usec = now + ALERT_USEC;
        pause_usec = (now < w->alert_until_usec ? TIME_SHARE_ALERT : TIME_SHARE) * (now - begun_usec);
        w->due_usec = now + (r > 0 ? 0 : MAX(INTERVAL_USEC, MIN(pause_usec, INTERVAL_MAX_USEC)));
        if (r == 0 && w->refused)
                w->due_usec = MAX(w->due_usec, now + MIN(config->retry_interval_usec, INTERVAL_MAX_USEC));
        if (r == 0)
                w->covers = head;
        if (r == 0 && !w->deferred)
                w->polled = head;
        return r;
}

static int try_to_follow(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep, Error *error) {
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
                r = follow_what_is_free(w, config, &p, prep, VERDICT_CHANGED, error);
        p.source = NULL;
        return r;
}

int schema_monitor_follow(SchemaMonitor *w, const Config *config, Source *source, const PrepServer *prep,
                          Error *error) {
        int r;

        do {
                r = try_to_follow(w, config, source, prep, error);
                r = limit_repeats(w, source, MIN(r, 0), error);
        } while (r > 0);
        return r;
}

int schema_monitor_is_behind(const Config *config, Source *source, const PrepServer *prep, Error *error) {
        _cleanup_(preparation_done) Preparation p = {.source = source};
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(schema_monitor_done) SchemaMonitor w = {};
        int r;

        r = table_selection_describe(NULL, source, prep, &p.catalogue, error);
        if (r >= 0)
                r = judge(&w, &p, prep) >= VERDICT_CHANGED || (compile_again(config, &p, prep, &problems) >= 0 &&
                                                               others_differ(prep, &p.tables, config->follow_schema));
        p.source = NULL;
        return r;
}
