#include "schema/startup_check.h"

#include "base/strv.h"
#include "log/log.h"
#include "schema/diff.h"
#include "schema/table_selection.h"
#include "schema/unpublish.h"
#include "server/provision.h"
#include "state/linkage.h"
#include "state/master_status.h"

int startup_check_prep(const Config *config, const ServerConfig *server, Prep **ret, Error *error) {
        _cleanup_(master_status_done) MasterStatus master = {};
        _cleanup_free_ char *path = prep_path(config), *master_path = master_status_path(config);
        _cleanup_(prep_freep) Prep *prep = NULL;
        const PrepServer *prepared;
        int r;

        r = master_status_load(config, &master, error);
        if (r < 0)
                return r;
        if (!strv_contains(master.servers, server->name)) {
                error_fill(error, -ENOENT, MSG_NOT_INITIALISED,
                           "Server %s is not initialised on this machine, according to %s.", server->name, master_path);
                error_hint(error, "Run hdectl init.");
                return -ENOENT;
        }

        if (provision_is_reattaching(server)) {
                error_fill(error, -ESTALE, MSG_REATTACH_UNFINISHED, "Server %s is only half reattached.", server->name);
                error_hint(error, "Finish that with: hdectl reattach %s", server->name);
                return -ESTALE;
        }

        /* Read the linkage file before the prep file, since running workers may update both. */
        uint64_t used_usec = linkage_prep_usec(server);
        r = prep_load(config, &prep, error);
        if (r < 0)
                return r;

        prepared = prep_server(prep, server->name);
        if (!prepared)
                r = error_set(error, -ENOENT, MSG_PREP_MISSING, "The prep file %s has no entry for server %s.", path,
                              server->name);
        else if (prepared->time_usec < master.time_usec)
                r = error_set(error, -EINVAL, MSG_PREP_OLD,
                              "The prep file %s (%s) is older than the master status file %s (%s).", path,
                              FORMAT_TIME(prepared->time_usec), master_path, FORMAT_TIME(master.time_usec));
        else if (prepared->init_usec != master.time_usec)
                r = error_set(error, -EINVAL, MSG_PREP_MISSING,
                              "The prep file %s belongs to another initialisation than %s.", path, master_path);
        else if (prepared->time_usec < used_usec)
                r = error_set(error, -EINVAL, MSG_PREP_MISSING,
                              "The prep file %s (%s) is older than the one that %s has run on (%s).", path,
                              FORMAT_TIME(prepared->time_usec), server->name, FORMAT_TIME(used_usec));
        if (r < 0) {
                error_hint(error, "Run hdeprep.");
                return r;
        }

        *ret = TAKE_PTR(prep);
        return 0;
}

int startup_check_definitions(const Config *config, Source *source, const PrepServer *prep, Error *error) {
        _cleanup_(catalogue_done) Catalogue catalogue = {};
        int r;

        if (config->follow_schema)
                return 0;

        r = table_selection_describe(NULL, source, prep, &catalogue, error);
        FOREACH_ARRAY(t, prep->tables, prep->n_tables)
                if (r >= 0 &&
                    schema_diff_compare(source, t, catalogue_find(&catalogue, t->table->id), error) >= VERDICT_CHANGED)
                        r = -EPROTO;
        return r;
}

void startup_check_stale(const Config *config, const ServerConfig *server, Error *ret) {
        error_fill(ret, -EINVAL, MSG_PREP_STALE,
                   "The tables setting in %s was edited after hdeprep, and %s has not applied that edit.", config->path,
                   server->name);
        error_hint(ret, "Run hdectl reload or hdeprep. Until then, added tables are not replicated, and a destination "
                        "whose tables were restricted gets nothing.");
}

void startup_check_warn(const Config *config, const ServerConfig *server, const PrepServer *prep) {
        _cleanup_(error_done) Error warning = {};

        if (prep->rules_hash != config_rules_hash(config, server)) {
                startup_check_stale(config, server, &warning);
                log_error(&warning);
        }

        FOREACH_ARRAY(left, prep->left_out, prep->n_left_out) {
                left_out_to_error(server->name, left, &warning);
                log_error(&warning);
        }
}

void startup_check_unchecked(const ServerConfig *server, Error *error) {
        error->code = MSG_DEFINITION_UNCHECKED;
        string_replace(&error->message, xasprintf("The tables of %s will be checked once it can be reached. %s",
                                                  server->name, error->message));
}

int startup_check(const Config *config, const ServerConfig *server, Error *error) {
        _cleanup_(source_freep) Source *source = NULL;
        _cleanup_(prep_freep) Prep *prep = NULL;
        const PrepServer *prepared;
        int r;

        r = startup_check_prep(config, server, &prep, error);
        if (r < 0)
                return r;

        prepared = prep_server(prep, server->name);
        startup_check_warn(config, server, prepared);
        if (prepared->n_tables == 0 && !provision_exists(server))
                return 0;

        r = source_open(server, &source, error);
        if (r >= 0)
                r = startup_check_definitions(config, source, prepared, error);
        /* The extractor would unpublish tables that have lost their key, but it will not start now. */
        if (r == -EPROTO && error->code == MSG_DEFINITION_CHANGED)
                (void) unpublish_keyless_tables(source, prepared, error, NULL);
        if (r == -ENOTCONN) {
                startup_check_unchecked(server, error);
                log_error(error);
                error_done(error);
        } else if (r < 0)
                return r;
        return 1;
}
