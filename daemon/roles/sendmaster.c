/* The send master passes the scheduler's tasks to the pooled senders that are connected. Under systemd it also starts
 * and stops pooled senders to match the amount of work. */

#include <sys/socket.h>

#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"
#include "log/log.h"
#include "log/trace.h"
#include "pool/scheduler.h"
#include "roles/pooled_link.h"
#include "roles/roles.h"
#include "roles/sendmaster_units.h"
#include "server/config_reload.h"
#include "state/liveness.h"

#define IDLE_STOP_USEC (10 * USEC_PER_SEC)
#define EMPTY_WARNING_USEC (5 * USEC_PER_SEC)
#define GREETING_USEC USEC_PER_SEC
#define SHOW_INTERVAL_USEC USEC_PER_SEC

typedef struct Member {
        int fd;
        uint64_t idle_usec; /* when the sender last became idle */
} Member;

typedef struct SendMaster {
        Config **config;
        const ServerConfig *server;
        int lock, listener;
        Scheduler *schedule;
        SenderUnits *units;                     /* NULL without systemd */
        Member members[POOLED_SENDERS_MAX + 1]; /* by number */
        uint64_t available_usec;                /* the last time that a sender was available, or none was needed */
        bool logged_empty;
        uint64_t shown_usec;
} SendMaster;

static void send_master_done(SendMaster *m) {
        FOREACH_ARRAY(member, m->members, ELEMENTSOF(m->members))
                closep(&member->fd);
        sender_units_free(m->units);
        scheduler_free(m->schedule);
        closep(&m->listener);
        closep(&m->lock);
}

static bool is_usable(const SendMaster *m, unsigned number) {
        return m->members[number].fd >= 0 && number <= (*m->config)->n_pooled_senders &&
               !(m->units && sender_unit_is_stopping(m->units, number));
}

static unsigned count_usable(const SendMaster *m) {
        unsigned n = 0;

        for (unsigned number = 1; number <= (*m->config)->n_pooled_senders; number++)
                n += is_usable(m, number);
        return n;
}

static int disconnect_sender(SendMaster *m, unsigned number, bool was_at_work, Error *error) {
        const char *destination = scheduler_turn_of(m->schedule, number);
        _cleanup_close_ int fd = TAKE_FD(m->members[number].fd);

        if (!destination)
                return 0;

        if (was_at_work) {
                log_set_context(m->server->node->name, m->server->name, destination);
                log_message(MSG_POOL_SENDER_LOST,
                            "The pooled sender %s:%u ended while it served %s, which will be scheduled again.",
                            m->server->name, number, destination);
                log_set_context(m->server->node->name, m->server->name, NULL);
        }
        return scheduler_end(m->schedule, number, &(TaskReport){.outcome = TASK_MISSED}, error);
}

static int read_sender_report(SendMaster *m, unsigned number, Error *error) {
        TaskReport report;
        int r = pooled_receive_report(m->members[number].fd, &report);

        if (r == 0)
                return 0;
        if (r < 0 || !scheduler_turn_of(m->schedule, number))
                return disconnect_sender(m, number, r != -ECONNRESET, error);

        m->members[number].idle_usec = now_usec();
        return scheduler_end(m->schedule, number, &report, error);
}

/* Accepts a sender's connection. A sender that is rejected connects again. */
static int accept_sender(SendMaster *m, Error *error) {
        _cleanup_close_ int fd = accept4(m->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        unsigned number = 0;
        int r;

        if (fd < 0)
                return errno == EAGAIN || errno == EINTR || errno == ECONNABORTED
                               ? 0
                               : file_error(error, -errno, "accept a sender in", m->server->folder);

        r = wait_fd(fd, POLLIN, now_usec() + GREETING_USEC);
        if (r > 0 && pooled_receive_greeting(fd, &number) > 0 && m->members[number].fd < 0)
                m->members[number] = (Member){.fd = TAKE_FD(fd), .idle_usec = now_usec()};
        return 0;
}

static int poll_senders(SendMaster *m, Error *error) {
        struct pollfd fds[POOLED_SENDERS_MAX + 2] = {{.fd = m->listener, .events = POLLIN}};
        struct timespec timeout = timespec_of(SCHEDULER_POLL_USEC);
        int r = 0;

        for (unsigned number = 1; number <= POOLED_SENDERS_MAX; number++)
                fds[number] = (struct pollfd){.fd = m->members[number].fd, .events = POLLIN};
        fds[POOLED_SENDERS_MAX + 1] = m->units ? sender_units_poll(m->units) : (struct pollfd){.fd = -EBADF};

        if (ppoll(fds, ELEMENTSOF(fds), &timeout, NULL) < 0 && errno != EINTR)
                return file_error(error, -errno, "wait for the senders in", m->server->folder);

        for (unsigned number = 1; r >= 0 && number <= POOLED_SENDERS_MAX; number++)
                if (fds[number].revents)
                        r = read_sender_report(m, number, error);
        if (r >= 0 && fds[0].revents)
                r = accept_sender(m, error);
        if (m->units)
                sender_units_process(m->units);
        return r < 0 ? r : wait_check();
}

/* Assigns tasks to the lowest-numbered senders first, so that the others become idle when there is little work. */
static int assign_tasks(SendMaster *m, Error *error) {
        unsigned n_senders = m->units ? (*m->config)->n_pooled_senders : count_usable(m);

        for (unsigned number = 1; number <= (*m->config)->n_pooled_senders; number++) {
                Task task;
                int r;

                if (!is_usable(m, number) || scheduler_turn_of(m->schedule, number))
                        continue;

                r = scheduler_begin(m->schedule, number, n_senders, &task, error);
                if (r <= 0)
                        return r;
                r = pooled_send(m->members[number].fd, &task, sizeof task) < 0
                            ? disconnect_sender(m, number, false, error)
                            : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool is_spare(const SendMaster *m, unsigned number) {
        const Member *member = &m->members[number];

        if (member->fd < 0 || scheduler_turn_of(m->schedule, number) || sender_unit_is_changing(m->units, number))
                return false;
        if (number > (*m->config)->n_pooled_senders)
                return true;
        /* Keep sender 1 while retries are due. Otherwise every retry of an unreachable destination would start a sender
         * and log that in the journal. */
        if (number == 1 && scheduler_expects_turns(m->schedule))
                return false;
        return now_usec() >= member->idle_usec + IDLE_STOP_USEC;
}

static void resize_pool(SendMaster *m) {
        const Config *config = *m->config;
        size_t n_wanted = scheduler_demand(m->schedule, config->n_pooled_senders);

        for (unsigned number = 1; number <= config->n_pooled_senders && n_wanted > 0; number++) {
                if (m->members[number].fd >= 0 || sender_unit_is_stopping(m->units, number))
                        continue;
                if (sender_unit_is_changing(m->units, number) ||
                    sender_unit_order(m->units, config, m->server, number, JOB_START))
                        n_wanted--;
        }

        for (unsigned number = 1; number <= POOLED_SENDERS_MAX; number++)
                if (is_spare(m, number))
                        (void) sender_unit_order(m->units, config, m->server, number, JOB_STOP);
}

static void check_pool_not_empty(SendMaster *m) {
        const char *name = m->server->name;
        bool has_sender = count_usable(m) > 0;

        if (has_sender || scheduler_demand(m->schedule, 1) == 0)
                m->available_usec = now_usec();

        if (has_sender && m->logged_empty) {
                m->logged_empty = false;
                liveness_pool_set_empty(m->lock, false);
                log_message(MSG_POOL_BACK, "A pooled sender of %s is running, and its destinations get their turns.",
                            name);
        } else if (!m->logged_empty && now_usec() >= m->available_usec + EMPTY_WARNING_USEC) {
                m->logged_empty = true;
                liveness_pool_set_empty(m->lock, true);
                log_message(MSG_POOL_EMPTY, "The destinations of %s wait, but no pooled sender is running. %s%s:1",
                            name, m->units ? "See: journalctl -u hde-send@" : "Run: hded send ", name);
        }
}

static void update_status_line(SendMaster *m) {
        SchedulerTally tally;

        if (now_usec() < m->shown_usec + SHOW_INTERVAL_USEC)
                return;
        m->shown_usec = now_usec();
        tally = scheduler_tally(m->schedule);
        notify_status("%zu destination%s: %zu being served, %zu waiting, %zu unreachable, %zu failed; %u of %u "
                      "senders",
                      tally.n_destinations, plural(tally.n_destinations), tally.n_in_turn, tally.n_waiting,
                      tally.n_away, tally.n_failed, count_usable(m), (*m->config)->n_pooled_senders);
}

static int reload_config(SendMaster *m, Error *error) {
        Config *fresh = config_reload_for_worker(*m->config, m->server);
        int r;

        if (!fresh)
                return 0;

        m->server = config_server(fresh, m->server->name);
        r = scheduler_reconfigure(m->schedule, fresh, m->server, error);
        config_free(*m->config);
        *m->config = fresh;
        return r;
}

/* Returns 1 once all destinations have drained. */
static int send_master_loop(SendMaster *m, bool drain, Error *error) {
        while ((*m->config)->send_master) {
                int r;

                r = scheduler_poll(m->schedule, error);
                if (r >= 0 && drain && scheduler_tally(m->schedule).n_undrained == 0)
                        return 1;
                if (r >= 0)
                        r = assign_tasks(m, error);
                if (r < 0)
                        return r;

                if (m->units)
                        resize_pool(m);
                check_pool_not_empty(m);
                update_status_line(m);

                r = poll_senders(m, error);
                if (r >= 0 && wait_take_reload())
                        r = reload_config(m, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Returns 0 if the server has no table to send, else 1. */
static int send_master_start(SendMaster *m, bool drain, Error *error) {
        const Config *config = *m->config;
        int r;

        if (!config->send_master) {
                error_fill(error, -EINVAL, MSG_SEND_CONTROL,
                           "Server %s has no send master: sendcontrol is \"nodemst\".", m->server->name);
                error_hint(error, "Run hded send %s:DEST for each destination, or set sendcontrol = \"sendmst\".",
                           m->server->name);
                return -EINVAL;
        }

        r = role_server_is_needed(config, m->server, error);
        if (r <= 0)
                return r;

        m->lock = pooled_claim(m->server, SEND_MASTER_NUMBER, error);
        if (m->lock < 0)
                return m->lock;
        r = scheduler_new(config, m->server, drain, &m->schedule, error);
        if (r < 0)
                return r;
        m->listener = pooled_listen(m->server, error);
        if (m->listener < 0)
                return m->listener;

        m->units = sender_units_new(config);
        m->available_usec = now_usec();
        return 1;
}

/* Logs only a summary, because the senders have already logged each destination's error. */
static int finish_drain(const SendMaster *m) {
        SchedulerTally tally = scheduler_tally(m->schedule);

        if (tally.exit_status == 0)
                log_message(MSG_STOPPED, "The send master of %s has drained.", m->server->name);
        else
                log_message(MSG_COMMAND_FAILED,
                            "Not all destinations of %s have drained: %zu unreachable, %zu failed. See hdectl status "
                            "%s.",
                            m->server->name, tally.n_away, tally.n_failed, m->server->name);
        return tally.exit_status;
}

int role_sendmaster(Config **config, const RoleOptions *options) {
        _cleanup_(send_master_done) SendMaster m = {.config = config, .lock = -EBADF, .listener = -EBADF};
        _cleanup_free_ char *process = xasprintf("sendmaster %s", options->argument);
        _cleanup_(error_done) Error error = {};
        const char *name = options->argument;
        int r;

        FOREACH_ARRAY(member, m.members, ELEMENTSOF(m.members))
                member->fd = -EBADF;

        m.server = config_server(*config, name);
        if (!m.server) {
                log_message(MSG_CONFIG, "%s has no server named %s.", (*config)->path, name);
                return EXIT_CONFIG;
        }

        log_set_context(m.server->node->name, name, NULL);
        r = send_master_start(&m, options->drain, &error);
        if (r < 0)
                return r == -ECANCELED ? 0 : log_error(&error);
        if (r == 0) {
                notify_ready();
                log_message(MSG_STOPPED, "Server %s has no table to send, and needs no send master.", name);
                return 0;
        }

        role_open_log(*config, m.server->node, process, name, NULL);
        log_message(MSG_STARTED, "The send master of %s has started.", name);
        trace_event("start", "hde %s", HDE_VERSION);
        notify_ready();

        r = send_master_loop(&m, options->drain, &error);
        if (r == -ECANCELED)
                r = 0;
        trace_event("stop", "%s", r < 0 ? "failed" : "in good order");
        if (r != 0)
                return r < 0 ? log_error(&error) : finish_drain(&m);

        log_message(MSG_STOPPED, "The send master of %s has stopped%s.", name,
                    (*config)->send_master ? "" : ", since sendcontrol is now \"nodemst\"");
        return 0;
}
