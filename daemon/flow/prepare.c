#include "flow/prepare.h"

#include "base/wait.h"
#include "flow/setup.h"
#include "log/message.h"

void preparation_done(Preparation *p) {
        p->source = source_free(p->source);
        catalogue_done(&p->catalogue);
        prep_server_done(&p->tables);
}

int prepare_load(const Config *config, Prep **ret, Error *error) {
        int r = prep_load(config, ret, error);

        if (r != -ENOENT && r != -EBADMSG)
                return r;
        *ret = xnew0(Prep, 1);
        return 0;
}

int prepare_compile(Preparation *p, const Config *config, const ServerConfig *server, PrepareMode mode,
                    ErrorList *problems) {
        _cleanup_(error_done) Error error = {};
        size_t first = problems->n_errors;
        int r;

        r = source_open(server, &p->source, &error);
        if (r >= 0 && mode >= PREPARE_CHECK)
                r = p->source->ops->check(p->source, problems, &error);
        if (r >= 0)
                r = compile_describe(config, p->source, NULL, &p->catalogue, &error);
        if (r < 0) {
                if (r != -ECANCELED)
                        error_move(error_list_add(problems), &error);
                return r;
        }

        if (mode != PREPARE_CHECK_ONLY)
                r = compile_tables(config, p->source, &p->catalogue, mode != PREPARE_SCRIPT, &p->tables, problems);
        for (size_t i = first; i < problems->n_errors; i++)
                if (message_get(problems->errors[i].code)->exit_status != 0)
                        r = -EINVAL;
        return r;
}

int prepare_publish(Preparation *p, Buffer *script, Error *error) {
        _cleanup_free_ PublishedTable *tables = xnew0(PublishedTable, p->tables.n_tables);

        for (size_t i = 0; i < p->tables.n_tables; i++)
                tables[i] = (PublishedTable){p->tables.tables[i].table, publication_of(&p->tables.tables[i].rule)};
        return p->source->ops->publish(p->source, tables, p->tables.n_tables, script, error);
}

int prepare_finish(Preparation *p, Prep *prep, bool afresh, uint64_t not_before_usec, Error *error) {
        const PrepServer *old = prep_server(prep, p->tables.name);
        SourceLog log;
        int r;

        r = p->source->ops->head(p->source, true, &log, error);
        if (r < 0)
                return r;

        /* The times must say which came first even if the clock was set back. */
        p->tables.position = log.head;
        p->tables.time_usec = wall_usec();
        p->tables.time_usec = MAX(p->tables.time_usec, MAX(not_before_usec, old ? old->time_usec + 1 : 0));

        FOREACH_ARRAY(t, p->tables.tables, p->tables.n_tables) {
                const PrepTable *before = old ? prep_table(old, t->table->id) : NULL;
                bool was_published = catalogue_find(&p->catalogue, t->table->id)->published >= publication_of(&t->rule);

                if (afresh)
                        t->since = 0;
                else if (!was_published || (old && !before) ||
                         (before && before->rule.insert_only && !t->rule.insert_only))
                        t->since = log.head;
                else
                        t->since = before ? before->since : 0;
        }

        prep_put_server(prep, &p->tables);
        return 0;
}

static int attach_late(Preparation *p, const Config *config, Error *error) {
        _cleanup_(source_freep) Source *again = NULL;
        const ServerConfig *server = p->source->server;
        int r;

        r = p->source->ops->is_attached(p->source, error);
        if (r > 0) {
                r = error_set(error, -EEXIST, MSG_NOT_INITIALISED,
                              "Source %s has a slot %s, but its state in %s is gone.", server->name, server->slot,
                              server->folder);
                error_hint(error, "Run hdectl init --force.");
        }
        if (r < 0)
                return r;

        r = setup_create(config, p->source, error);
        if (r < 0) {
                wait_resume();
                (void) source_open(server, &again, NULL);
                (void) setup_remove(server, again, NULL);
        }
        return r;
}

int prepare_save(Preparation *p, const Config *config, uint64_t not_before_usec, Error *error) {
        bool exists = setup_exists(p->source->server), afresh = !exists && p->tables.n_tables > 0;
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r;

        r = prepare_load(config, &prep, error);
        if (r >= 0 && (exists || afresh))
                r = prepare_publish(p, NULL, error);
        if (r >= 0 && afresh)
                r = attach_late(p, config, error);
        if (r >= 0)
                r = prepare_finish(p, prep, afresh, not_before_usec, error);
        return r < 0 ? r : prep_save(config, prep, error);
}
