/* A pooled sender runs the tasks that the send master assigns to it. If the send master is not running, the sender
 * waits for it. */

#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "roles/pooled_link.h"
#include "roles/roles.h"
#include "server/config_reload.h"

#define CONNECT_PAUSE_USEC (100 * USEC_PER_MSEC)
#define SHOW_INTERVAL_USEC USEC_PER_SEC

typedef struct PooledSender {
        Config **config;
        uint64_t config_usec; /* when the configuration was read */
        const ServerConfig *server;
        unsigned number;
        int fd;
        uint64_t n_turns, n_changes;
        uint64_t shown_usec;
} PooledSender;

static void reload_config(PooledSender *s) {
        Config *fresh;

        s->config_usec = now_usec();
        fresh = config_reload_for_worker(*s->config, s->server);
        if (!fresh)
                return;

        s->server = config_server(fresh, s->server->name);
        config_free(*s->config);
        *s->config = fresh;
}

static bool is_in_pool(const Config *config, unsigned long number) {
        return config->send_master && number >= 1 && number <= config->n_pooled_senders;
}

static void update_status_line(PooledSender *s, const char *destination) {
        if (now_usec() < s->shown_usec + SHOW_INTERVAL_USEC)
                return;
        s->shown_usec = now_usec();
        notify_status("%s%s: %" PRIu64 " changes in %" PRIu64 " turn%s so far", destination ? "serving " : "idle",
                      destination ?: "", s->n_changes, s->n_turns, plural(s->n_turns));
}

static int run_next_task(PooledSender *s, Error *error) {
        TaskReport report;
        Task task;
        int r;

        r = wait_fd(s->fd, POLLIN, now_usec() + SHOW_INTERVAL_USEC);
        if (r > 0)
                r = pooled_receive_task(s->fd, &task);
        if (r == -EPROTO) {
                error_fill(error, -EPROTO, MSG_POOL_RELEASE, "The send master of %s is of another release of hde.",
                           s->server->name);
                error_hint(error, "Restart the send master and its pooled senders.");
                return -EPROTO;
        }
        if (r == 0) {
                update_status_line(s, NULL);
                trace_stage(STAGE_IDLE);
        }
        if (r <= 0)
                return r;

        if (task.config_usec > s->config_usec)
                reload_config(s);

        update_status_line(s, task.destination);
        report = task_run(*s->config, s->server, &task);
        s->n_turns++;
        s->n_changes += report.n_changes;
        return pooled_send(s->fd, &report, sizeof report);
}

static int pooled_sender_loop(PooledSender *s, Error *error) {
        while (is_in_pool(*s->config, s->number)) {
                int r;

                if (s->fd < 0)
                        s->fd = pooled_connect(s->server, s->number, error);

                r = s->fd < 0 ? s->fd : run_next_task(s, error);
                if (r == -ENOTCONN || r == -ECONNRESET) {
                        closep(&s->fd);
                        notify_status("waiting for the send master");
                        r = wait_until(now_usec() + CONNECT_PAUSE_USEC);
                }
                if (r < 0)
                        return r == -ECANCELED ? 0 : r;
                if (wait_take_reload())
                        reload_config(s);
        }
        return 0;
}

static int parse_sender_argument(PooledSender *s, const RoleOptions *options, Error *error) {
        const char *argument = options->argument, *colon = strchr(argument, ':');
        _cleanup_free_ char *name = xstrndup(argument, (size_t) (colon - argument));
        const Config *config = *s->config;
        unsigned long number;
        char *end;

        s->server = config_server(config, name);
        if (!s->server)
                return error_set(error, -ENOENT, MSG_CONFIG, "%s has no server named %s.", config->path, name);

        if (!config->send_master) {
                error_fill(error, -EINVAL, MSG_SEND_CONTROL,
                           "%s would be a pooled sender, but sendcontrol is \"nodemst\".", argument);
                error_hint(error, "Run hded send %s:DEST for each destination, or set sendcontrol = \"sendmst\".",
                           name);
                return -EINVAL;
        }

        number = strtoul(colon + 1, &end, 10);
        if (*end || colon[1] == '0' || !is_in_pool(config, number)) {
                error_fill(error, -EINVAL, MSG_SEND_CONTROL, "There is no pooled sender %s: they are numbered 1 to %u.",
                           argument, config->n_pooled_senders);
                error_hint(error, "For more of them, raise sendprocnum.");
                return -EINVAL;
        }

        if (options->drain) {
                error_fill(error, -EINVAL, MSG_USAGE,
                           "A pooled sender cannot tell when all destinations have drained.");
                error_hint(error, "Run it without --drain, beside: hded sendmaster --drain %s", name);
                return -EINVAL;
        }

        s->number = (unsigned) number;
        return 0;
}

int role_pooled_send(Config **config, const RoleOptions *options) {
        _cleanup_free_ char *process = xasprintf("send %s", options->argument);
        PooledSender s = {.config = config, .config_usec = now_usec(), .fd = -EBADF};
        _cleanup_(error_done) Error error = {};
        _cleanup_close_ int lock = -EBADF;
        int r;

        if (parse_sender_argument(&s, options, &error) < 0)
                return log_error(&error);

        log_set_context(s.server->node->name, s.server->name, NULL);
        lock = pooled_claim(s.server, s.number, &error);
        if (lock < 0)
                return log_error(&error);

        role_open_log(*config, s.server->node, process, s.server->name, NULL);
        log_message(MSG_STARTED, "The pooled sender %s has started.", options->argument);
        trace_event("start", "hde %s", HDE_VERSION);
        notify_ready();

        r = pooled_sender_loop(&s, &error);
        closep(&s.fd);
        trace_event("stop", "%s", r < 0 ? "failed" : "in good order");
        if (r < 0)
                return log_error(&error);

        log_message(MSG_STOPPED, "The pooled sender %s has stopped%s.", options->argument,
                    is_in_pool(*config, s.number) ? "" : ", since the configuration no longer has it");
        return 0;
}
