#include "roles/master/master.h"

#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "roles/roles.h"
#include "server/drivers.h"
#include "state/liveness.h"

/* The bus policy decides who may call which method. */
#define BY_POLICY SD_BUS_VTABLE_UNPRIVILEGED

static const sd_bus_vtable vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_METHOD_WITH_ARGS("Status", SD_BUS_NO_ARGS, SD_BUS_RESULT("s", json), master_method_status, BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("StatusOf", SD_BUS_ARGS("s", target), SD_BUS_RESULT("s", json), master_method_status_of,
                                BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("ListNodes", SD_BUS_NO_ARGS, SD_BUS_RESULT("a(ss)", nodes), master_method_list_nodes,
                                BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("Start", SD_BUS_ARGS("s", target), SD_BUS_NO_RESULT, master_method_start, BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("Stop", SD_BUS_ARGS("s", target), SD_BUS_NO_RESULT, master_method_stop, BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("Reload", SD_BUS_NO_ARGS, SD_BUS_NO_RESULT, master_method_reload, BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("LocalStatus", SD_BUS_ARGS("s", target), SD_BUS_RESULT("s", json, "t", config_hash),
                                master_method_local_status, BY_POLICY),
        SD_BUS_METHOD_WITH_ARGS("LocalOrder", SD_BUS_ARGS("s", verb, "s", target), SD_BUS_NO_RESULT,
                                master_method_local_order, BY_POLICY),
        SD_BUS_VTABLE_END,
};

Remote *master_remote(Master *m, const NodeConfig *node) {
        const Config *config = *m->config;
        Remote *remote = &m->remotes[node - config->nodes];

        if (!remote->link)
                remote->link = remote_master_new(m->service.event, node, config->retry_interval_usec);
        return remote;
}

static void forget_config(Master *m) {
        FOREACH_ARRAY(remote, m->remotes, (*m->config)->n_nodes)
                remote->link = remote_master_free(remote->link);
        m->remotes = mfree(m->remotes);
        m->reader = status_reader_free(m->reader);
}

static void use_config(Master *m, Config *config) {
        Remote *remotes = xnew0(Remote, config->n_nodes);

        for (size_t i = 0; i < config->n_nodes; i++)
                FOREACH_ARRAY(old, m->remotes, (*m->config)->n_nodes)
                        if (old->link && remote_master_leads_to(old->link, &config->nodes[i]))
                                remotes[i] = TAKE_STRUCT(*old);

        forget_config(m);
        if (config != *m->config)
                config_free(*m->config);
        *m->config = config;
        m->remotes = remotes;
        m->reader = status_reader_new(config);
        role_open_log(config, NULL, "master", NULL, NULL);
}

int master_load_config(Master *m, ErrorList *problems) {
        Config *config;
        int r;

        m->config_stamp = file_stamp((*m->config)->path);
        r = drivers_load_config((*m->config)->path, &config, problems);
        if (r < 0)
                return r;
        use_config(m, config);
        return 0;
}

/* Reloads the configuration if the file has changed. Keeps the old configuration if the new one has mistakes. */
static void refresh_config(Master *m) {
        _cleanup_(error_list_done) ErrorList problems = {};

        if (file_stamp((*m->config)->path) != m->config_stamp && master_load_config(m, &problems) < 0)
                log_error_list(&problems);
}

int master_parse_target(Master *m, const char *text, bool only_here, Target *ret, Error *error) {
        const NodeConfig *node;
        int r;

        refresh_config(m);
        r = target_parse(*m->config, isempty(text) ? NULL : text, ret, error);
        if (r < 0 || !only_here)
                return r;

        node = target_node(ret);
        if (!node)
                return error_set(error, -EINVAL, MSG_USAGE, "This method needs a NODE, SERVER or SERVER:DEST.");
        if (!liveness_node_is_here(*m->config, node)) {
                r = error_set(error, -EREMOTE, MSG_NOT_INITIALISED, "Node %s is not set up at its host.", node->name);
                error_hint(error, "Run hdectl init --node %s there.", node->name);
        }
        return r;
}

static int on_stop(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        return sd_event_exit(sd_event_source_get_event(source), 0);
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
        refresh_config(userdata);
        return 0;
}

/* Updates the status line after every iteration of the event loop. */
static int update_status_line(sd_event_source *source, void *userdata) {
        const Master *m = userdata;
        size_t n_nodes = (*m->config)->n_nodes, n_unreachable = 0;

        FOREACH_ARRAY(remote, m->remotes, n_nodes)
                n_unreachable += remote->link && remote_master_outage(remote->link);
        notify_status("Managing %zu node%s, %zu unreachable", n_nodes, plural(n_nodes), n_unreachable);
        return 0;
}

static int master_serve(Master *m, Error *error) {
        int r;

        r = service_open(&m->service, *m->config, error);
        if (r >= 0)
                r = service_take_signals(&m->service, on_stop, on_reload, m, error);
        if (r < 0 || wait_check() < 0)
                return r;

        r = sd_bus_add_object_vtable(m->service.bus, NULL, MASTER_PATH, MASTER_INTERFACE, vtable, m);
        if (r >= 0)
                r = sd_event_add_post(m->service.event, NULL, update_status_line, m);
        if (r < 0)
                return bus_failure(error, r, "publish the master's object");

        r = bus_take_name(m->service.bus, MASTER_NAME, error);
        if (r < 0)
                return r;

        log_message(MSG_STARTED, "The master has started.");
        trace_event("start", "hde %s", HDE_VERSION);
        update_status_line(NULL, m);
        notify_ready();
        return service_run(&m->service, error);
}

static void master_done(Master *m) {
        forget_config(m);
        service_done(&m->service);
}

int role_master(Config **config, const RoleOptions *options) {
        _cleanup_(master_done) Master m = {.config = config, .config_stamp = file_stamp((*config)->path)};
        _cleanup_(error_done) Error error = {};

        use_config(&m, *config);
        if (master_serve(&m, &error) < 0)
                return log_error(&error);

        log_message(MSG_STOPPED, "The master has stopped. The nodes keep running.");
        trace_event("stop", "master");
        return EXIT_SUCCESS;
}
