#include "admin/init.h"

#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "schema/prepare.h"
#include "server/provision.h"
#include "state/linkage.h"
#include "state/master_status.h"

typedef struct InitServer {
        const ServerConfig *server;
        Preparation preparation;
        bool touched;
} InitServer;

typedef struct Init {
        const Config *config;
        InitOptions options;
        MasterStatus master;
        Prep *prep;
        InitServer *servers;
        size_t n_servers;
} Init;

static void init_done(Init *init) {
        FOREACH_ARRAY(s, init->servers, init->n_servers)
                preparation_done(&s->preparation);
        free(init->servers);
        prep_free(init->prep);
        master_status_done(&init->master);
}

static void strv_remove(char **list, const char *s) {
        STRV_FOREACH(i, list)
                if (streq(*i, s)) {
                        free(*i);
                        memmove(i, i + 1, strv_length(i) * sizeof *i);
                        return;
                }
}

/* With no server left, the state folder is as it was before the first init. */
static int save_master(const Config *config, MasterStatus *master, Error *error) {
        _cleanup_free_ char *path = master_status_path(config);

        if (strv_length(master->servers) == 0)
                return file_remove(path, error);

        master->nodes = strv_free(master->nodes);
        STRV_FOREACH(name, master->servers) {
                const ServerConfig *server = config_server(config, *name);

                if (server && !strv_contains(master->nodes, server->node->name))
                        strv_add(&master->nodes, server->node->name);
        }
        return master_status_save(config, master, error);
}

static int load_state(Init *init, Error *error) {
        int r;

        r = prepare_load(init->config, &init->prep, error);
        if (r >= 0)
                r = master_status_load(init->config, &init->master, error);
        if (r < 0 && r != -ENOENT && r != -EBADMSG)
                return r;
        if (r >= 0 && !init->options.force)
                return 0;

        /* The time of init must be later than that of every earlier prep file, even if the clock was set back. */
        init->master.time_usec = wall_usec();
        FOREACH_ARRAY(server, init->prep->servers, init->prep->n_servers)
                init->master.time_usec = MAX(init->master.time_usec, server->time_usec + 1);

        string_replace(&init->master.hdeid, xstrdup(init->config->hdeid));
        r = sd_id128_randomize(&init->master.init_id);
        return r < 0 ? file_error(error, r, "draw an id for", init->config->state_folder) : 0;
}

/* Whether the server has all that init creates, apart from its entry in the master status file. */
static bool is_fully_initialised(const ServerConfig *server, const PrepServer *prepared) {
        _cleanup_(server_status_freep) ServerStatus *status = NULL;
        _cleanup_(linkage_freep) LinkageFile *linkage = NULL;

        if (!prepared || !provision_exists(server))
                return prepared && prepared->n_tables == 0;
        return server_status_open(server, false, &status, NULL) >= 0 &&
               linkage_open(server, server_status_init_id(status), false, &linkage, NULL) >= 0 &&
               streq(linkage_slot(linkage), server->slot);
}

/* Enters the initialised servers in a new master status file, after the old one was lost. Returns their number. */
static int adopt_servers(Init *init, const ServerConfig *const *servers, size_t n_servers, Buffer *report,
                         Error *error) {
        _cleanup_free_ char *path = master_status_path(init->config);
        int n = 0, r;

        FOREACH_ARRAY(server, servers, n_servers) {
                const PrepServer *prepared = prep_server(init->prep, (*server)->name);

                if (strv_contains(init->master.servers, (*server)->name) || !is_fully_initialised(*server, prepared))
                        continue;
                if (strv_length(init->master.servers) == 0)
                        init->master.time_usec = prepared->init_usec;
                strv_add(&init->master.servers, (*server)->name);
                buffer_printf(report, "Entered %s in %s again. Its slot and its other files are as they were.\n",
                              (*server)->name, path);
                n++;
        }

        r = n > 0 ? save_master(init->config, &init->master, error) : 0;
        return r < 0 ? r : n;
}

static int check_leftovers(const Init *init, const InitServer *s, Error *error) {
        Source *source = s->preparation.source;
        int attached = source_has_slot(source, error);

        if (attached < 0)
                return attached;
        if (init->options.force)
                return provision_check_idle(s->server, error);
        attached = attached && !s->server->borrows_slot;
        if (!attached && !provision_has_remains(s->server))
                return 0;

        if (attached)
                error_fill(error, -EEXIST, MSG_ALREADY_INITIALISED, "Source %s already has a slot %s.", s->server->name,
                           s->server->slot);
        else
                error_fill(error, -EEXIST, MSG_ALREADY_INITIALISED, "%s already holds the state of a server.",
                           s->server->folder);
        error_hint(
                error,
                "If another installation uses it, give this one another hdeid. If it is left over, run hdectl init --force.");
        return -EEXIST;
}

/* Changes nothing, and goes through all servers so that every problem is listed. */
static int examine_servers(Init *init, ErrorList *problems) {
        int result = 0;

        FOREACH_ARRAY(s, init->servers, init->n_servers) {
                _cleanup_(error_done) Error error = {};
                PrepareMode mode = init->options.no_prep ? PREPARE_CHECK_ONLY : PREPARE_CHECK;
                int r = prepare_compile(&s->preparation, init->config, s->server, mode, problems);

                if (r >= 0 && (r = check_leftovers(init, s, &error)) < 0 && r != -ECANCELED)
                        error_move(error_list_add(problems), &error);
                result = result < 0 ? result : r;
        }
        return result;
}

static int create_server(Init *init, InitServer *s, Buffer *report, Error *error) {
        const ServerConfig *server = s->server;
        Preparation *p = &s->preparation;
        size_t n_tables = p->tables.n_tables;
        int r = 0;

        if (init->options.force) {
                r = provision_remove(server, p->source, error);
                if (r < 0)
                        return r;
                strv_remove(init->master.servers, server->name);
        }

        s->touched = true;
        if (!init->options.no_prep && !prepare_wants_slot(init->config, &p->tables))
                buffer_printf(report, "Server %s has no table to send, and gets no slot.\n", server->name);
        else {
                r = prepare_publish(p, NULL, error);
                if (r >= 0)
                        r = provision_create(init->config, p->source, error);
                buffer_printf(report, "Initialised %s: slot %s, %zu queue files of %s", server->name, server->slot,
                              strv_length(server->queue_files), FORMAT_BYTES(server->queue_file_bytes));
                if (!init->options.no_prep)
                        buffer_printf(report, ", %zu table%s", n_tables, plural(n_tables));
                buffer_puts(report, ".\n");
        }
        if (r >= 0 && !init->options.no_prep)
                r = prepare_finish(p, init->prep, true, init->master.time_usec, error);
        if (r >= 0)
                strv_add(&init->master.servers, server->name);
        return r;
}

static void undo_init(Init *init, bool had_prep, ErrorList *problems) {
        _cleanup_free_ char *path = prep_path(init->config);
        bool touched = false;

        wait_resume();
        FOREACH_ARRAY(s, init->servers, init->n_servers) {
                _cleanup_(source_freep) Source *source = NULL;
                _cleanup_(error_done) Error error = {};
                int r;

                if (!s->touched)
                        continue;
                touched = true;

                /* The old connection may be in the middle of a statement, so a new one is opened. */
                preparation_done(&s->preparation);
                r = source_open(s->server, &source, &error);
                if (r >= 0)
                        r = source_deprovision(source, &error);
                if (r < 0) {
                        error_hint(
                                &error,
                                "Slot %s may be left at the source, and makes it keep its WAL. Remove it with: hdectl drop %s",
                                s->server->slot, s->server->name);
                        error_move(error_list_add(problems), &error);
                }
                (void) provision_remove(s->server, NULL, NULL);
                strv_remove(init->master.servers, s->server->name);
        }

        if (touched)
                (void) save_master(init->config, &init->master, NULL);
        if (!had_prep)
                (void) file_remove(path, NULL);
}

static int initialise_locked(Init *init, const ServerConfig *const *servers, size_t n_servers, Buffer *report,
                             ErrorList *problems) {
        _cleanup_(error_done) Error error = {};
        int r, n_adopted = 0;

        r = load_state(init, &error);
        if (r >= 0 && !init->options.force)
                r = n_adopted = adopt_servers(init, servers, n_servers, report, &error);
        if (r < 0) {
                error_move(error_list_add(problems), &error);
                return r;
        }

        FOREACH_ARRAY(server, servers, n_servers)
                if (init->options.force || !strv_contains(init->master.servers, (*server)->name))
                        ARRAY_ADD(init->servers, init->n_servers)->server = *server;

        r = examine_servers(init, problems);
        if (r < 0 || init->n_servers == 0)
                return r < 0 ? r : n_adopted;

        for (size_t i = 0; r >= 0 && i < init->n_servers; i++)
                r = create_server(init, &init->servers[i], report, &error);
        if (r >= 0 && !init->options.no_prep)
                r = prep_save(init->config, init->prep, &error);
        if (r >= 0)
                r = save_master(init->config, &init->master, &error);
        if (r >= 0)
                return (int) init->n_servers;

        if (r != -ECANCELED)
                error_move(error_list_add(problems), &error);
        undo_init(init, init->prep->stamp != 0, problems);
        return r;
}

int init_servers(const Config *config, const ServerConfig *const *servers, size_t n_servers, InitOptions options,
                 Buffer *report, ErrorList *problems) {
        _cleanup_(init_done) Init init = {config, options};
        _cleanup_(error_done) Error error = {};
        int created = folder_create(config->state_folder, 0750, &error), r;
        _cleanup_close_ int lock = created < 0 ? created : provision_lock(config, &error);

        if (lock < 0) {
                if (lock != -ECANCELED)
                        error_move(error_list_add(problems), &error);
                return lock;
        }

        r = initialise_locked(&init, servers, n_servers, report, problems);
        if (r < 0 && created > 0)
                (void) rmdir(config->state_folder);
        return r;
}

/* A trigger that stays does nothing once the publications are gone, so it only gets a warning. */
static int drop_trigger(Source *source, Error *error) {
        int r = source_drop_trigger(source, error);

        if (r >= 0 || error->code != MSG_SOURCE_TRIGGER)
                return r;
        log_error(error);
        error_done(error);
        return 0;
}

int drop_server_state(const Config *config, const ServerConfig *server, Error *error) {
        _cleanup_close_ int lock = file_stamp(config->state_folder) != 0 ? provision_lock(config, error) : -ENOENT;
        _cleanup_(master_status_done) MasterStatus master = {};
        _cleanup_free_ char *path = prep_path(config);
        _cleanup_(source_freep) Source *source = NULL;
        _cleanup_(prep_freep) Prep *prep = NULL;
        int r;

        if (lock < 0 && lock != -ENOENT)
                return lock;

        r = master_status_load(config, &master, error);
        if (r < 0 && r != -ENOENT && r != -EBADMSG)
                return r;

        r = provision_check_idle(server, error);
        if (r >= 0)
                r = source_open(server, &source, error);
        if (r >= 0)
                r = provision_remove(server, source, error);
        if (r >= 0)
                r = drop_trigger(source, error);
        if (r >= 0)
                r = prepare_load(config, &prep, error);
        if (r < 0)
                return r;

        prep_remove_server(prep, server->name);
        strv_remove(master.servers, server->name);
        r = prep->n_servers > 0 ? prep_save(config, prep, error) : file_remove(path, error);
        return r < 0 ? r : save_master(config, &master, error);
}
