/* All servers of a machine share one prep file, so writing that file is the one step at which the edit takes effect.
 * Before it, tables are only added to the publications, which can be undone. They are taken out only after it, because
 * a table that has been unpublished for even a moment has to be copied again. */

#include "schema/reload_tables.h"

#include "base/file.h"
#include "base/wait.h"
#include "schema/prepare.h"
#include "schema/startup_check.h"
#include "server/provision.h"

typedef struct TablesReload {
        const Config *config;
        const ServerConfig **servers; /* those whose rules were edited */
        size_t n_servers;
        uint64_t init_usec;
        Preparation *preparations; /* one for each server */
} TablesReload;

static void tables_reload_done(TablesReload *t) {
        for (size_t i = 0; t->preparations && i < t->n_servers; i++)
                preparation_done(&t->preparations[i]);
        free(t->preparations);
        free(t->servers);
}

/* A server that is not initialised or has no usable prep file is left to the check at start, which says so. */
static void find_edited_servers(TablesReload *t, const NodeConfig *node) {
        FOREACH_ARRAY(server, t->config->servers, t->config->n_servers) {
                _cleanup_(prep_freep) Prep *prep = NULL;

                if (server->node != node || startup_check_prep(t->config, server, &prep, NULL) < 0)
                        continue;

                const PrepServer *prepared = prep_server(prep, server->name);
                if (prepared->rules_hash == config_rules_hash(t->config, server))
                        continue;
                t->servers[t->n_servers++] = server;
                t->init_usec = prepared->init_usec;
        }
}

static int compile_all(TablesReload *t, ErrorList *problems) {
        int result = 0;

        t->preparations = xnew0(Preparation, t->n_servers);
        for (size_t i = 0; i < t->n_servers; i++) {
                t->preparations[i].has_same_ids = true;
                int r = prepare_compile(&t->preparations[i], t->config, t->servers[i], PREPARE_PUBLISH, problems);

                result = result < 0 ? result : r;
        }
        return result;
}

static void undo_publishing(TablesReload *t, size_t n_servers, ErrorList *problems) {
        FOREACH_ARRAY(p, t->preparations, n_servers) {
                _cleanup_(error_done) Error error = {};

                if (provision_exists(p->source->server) &&
                    prepare_publish_tables(p, &(PrepServer){}, /* keep_others= */ true, NULL, &error) < 0)
                        error_move(error_list_add(problems), &error);
        }
}

static int save_all(TablesReload *t, ErrorList *problems, Error *error) {
        _cleanup_(prep_freep) Prep *prep = NULL;
        size_t n_staged = 0;
        int r;

        r = prepare_load(t->config, &prep, error);
        while (r >= 0 && n_staged < t->n_servers)
                r = prepare_stage(&t->preparations[n_staged++], t->config, prep, t->init_usec, /* keep_others= */ true,
                                  error);
        if (r >= 0)
                r = prep_save(t->config, prep, error);
        if (r < 0) {
                undo_publishing(t, n_staged, problems);
                return r;
        }

        FOREACH_ARRAY(p, t->preparations, t->n_servers) {
                const ServerConfig *server = p->source->server;
                _cleanup_(error_done) Error failure = {};

                if (!provision_exists(server) ||
                    prepare_publish_tables(p, prep_server(prep, server->name), false, NULL, &failure) >= 0)
                        continue;
                error_hint(&failure, "The edit is in effect, but tables that are no longer sent are still published. "
                                     "Run hdeprep to unpublish them.");
                error_move(error_list_add(problems), &failure);
        }
        return 0;
}

int reload_tables(const Config *config, const NodeConfig *node, ErrorList *problems) {
        _cleanup_(tables_reload_done) TablesReload t = {config, xnew0(const ServerConfig *, config->n_servers + 1)};
        _cleanup_(error_done) Error error = {};
        _cleanup_close_ int lock = -EBADF;
        int r;

        find_edited_servers(&t, node);
        if (t.n_servers == 0)
                return 0;

        r = lock = provision_lock(config, &error);
        if (r >= 0)
                r = compile_all(&t, problems);
        if (r >= 0)
                r = save_all(&t, problems, &error);
        if (r >= 0)
                return 0;

        if (error.code != MSG_NONE)
                error_move(error_list_add(problems), &error);

        Error *summary = error_list_add(problems);
        error_fill(summary, r, MSG_RELOAD_REFUSED,
                   "Node %s has applied none of the edits in %s: its tables cannot be prepared.", node->name,
                   config->path);
        error_hint(summary, "Fix the errors above, and run hdectl reload again.");
        return r;
}
