#include "receive/receiver.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/strv.h"
#include "base/wait.h"
#include "log/log.h"
#include "receive/access.h"
#include "receive/handshake.h"
#include "receive/listeners.h"
#include "receive/session.h"
#include "server/drivers.h"

#define INTRODUCTION_USEC (10 * USEC_PER_SEC)
#define ROUND_MSEC 250
#define DATE_CHECK_USEC (86400 * USEC_PER_SEC)

typedef struct Receiver {
        Config **config;
        Config **former; /* earlier configurations, which sessions from before a reload still use */
        size_t n_former;
        Listeners listeners;
        LogLimit notices;
        Handshakes door;
        SessionList list;
        uint64_t dates_due_usec;
} Receiver;

/* Warns of a sender's certificate that expires soon. The sender does not log that itself, and would only notice at a
 * reconnection after the expiry. */
static void check_sender_dates(Receiver *v, const ReceivePeer *caller) {
        _cleanup_free_ char *who = receive_peer_describe(caller);
        _cleanup_(error_done) Error warning = {};

        if (chain_expires_soon(caller->chain, who, &warning))
                log_limit_log(&v->notices, NOTICE_OF_EXPIRY, &warning);
}

static int admit(void *userdata, ReceivePeer *caller, Error *error) {
        Receiver *v = userdata;
        const Config *config = *v->config;
        const DestinationConfig *target = access_find(config, caller->name, &caller->hello, error);
        _cleanup_(error_done) Error notice = {};
        int r;

        if (!target)
                return -ENOTCONN;

        if (v->list.n_sessions >= config->receive.connections_max) {
                error_fill(error, 0, MSG_DESTINATION_UNREACHABLE, "All %u connection%s in use.",
                           config->receive.connections_max, config->receive.connections_max == 1 ? " is" : "s are");
                error_hint(error, "Raise connections at the receiver, and run hdectl reload there.");
                return -ENOTCONN;
        }

        _cleanup_free_ char *who = receive_peer_describe(caller);
        error_fill(&notice, 0, MSG_SENDER_ADMITTED, "Admitted %s, with server %s, to destination %s.", who,
                   caller->hello.server, target->name);
        check_sender_dates(v, caller);

        r = session_start(&v->list, caller, config, target);
        if (r < 0)
                return error_set(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE, "No thread can be started: %s.",
                                 strerror(-r));

        log_limit_log(&v->notices, NOTICE_OF_ARRIVAL, &notice);
        return 0;
}

static void end_session(Receiver *v, Session *s) {
        _cleanup_free_ char *who = receive_peer_describe(session_relay(s)->caller);
        const char *target = session_relay(s)->target->name;
        _cleanup_(error_done) Error error = {};

        session_free(s, &error);
        if (!error.message)
                return;

        error.code = MSG_SENDER_LOST;
        string_replace(&error.message, xasprintf("Destination %s has lost %s. %s", target, who, error.message));
        log_limit_log(&v->notices, NOTICE_OF_SENDER, &error);
}

static bool is_in_use(const Receiver *v, const Config *config) {
        FOREACH_ARRAY(s, v->list.sessions, v->list.n_sessions)
                if (session_relay(*s)->config == config)
                        return true;
        return false;
}

static void reap(Receiver *v) {
        (void) eventfd_read(v->list.ended_fd, &(eventfd_t){0});

        for (size_t i = v->list.n_sessions; i-- > 0;)
                if (session_is_over(v->list.sessions[i]))
                        end_session(v, v->list.sessions[i]);

        for (size_t i = v->n_former; i-- > 0;)
                if (!is_in_use(v, v->former[i])) {
                        config_free(v->former[i]);
                        v->former[i] = v->former[--v->n_former];
                }
}

static void check_dates(Receiver *v) {
        _cleanup_(error_list_done) ErrorList problems = {};

        certificate_check_dates(v->door.tls, &(*v->config)->receive.tls, &problems);
        log_error_list(&problems);
        FOREACH_ARRAY(s, v->list.sessions, v->list.n_sessions)
                check_sender_dates(v, session_relay(*s)->caller);
        v->dates_due_usec = now_usec() + DATE_CHECK_USEC;
}

static int take_up(Receiver *v, const Config *config, Error *error) {
        SSL_CTX *context;
        int r;

        if (!config->receives) {
                error_fill(error, -EINVAL, MSG_CONFIG, "%s has no setting receive.", config->path);
                error_hint(error, "hde.conf(5) describes a receiver's configuration.");
                return -EINVAL;
        }

        r = tls_context_new(&config->receive.tls, /* receiver= */ true, &context, error);
        if (r < 0)
                return r;

        SSL_CTX_free(v->door.tls);
        v->door.tls = context;
        v->door.patience_usec = MIN(INTRODUCTION_USEC, config->receive.silence_usec);
        v->list.commons.budget.limit_bytes = config->receive.memory_bytes;
        v->dates_due_usec = 0;
        return 0;
}

/* Returns whether a new connection would be given the same destination as this session has. */
static bool is_as_before(const Receiver *v, const Relay *s, const Config *fresh) {
        const DestinationConfig *target = access_find(fresh, s->caller->name, &s->caller->hello, NULL);

        return target && chain_is_trusted(s->caller->chain, v->door.tls) &&
               destination_connects_alike(target, s->target) && streq(fresh->state_folder, s->config->state_folder) &&
               fresh->receive.row_bytes_max == s->config->receive.row_bytes_max;
}

static void reload(Receiver *v) {
        _cleanup_(error_list_done) ErrorList problems = {};
        _cleanup_(config_freep) Config *fresh = NULL;
        _cleanup_(error_done) Error error = {};

        if (drivers_load_config((*v->config)->path, &fresh, &problems) < 0) {
                log_error_list(&problems);
                return;
        }
        if (take_up(v, fresh, &error) < 0) {
                log_error(&error);
                return;
        }

        error_fill(&error, 0, MSG_DESTINATION_UNREACHABLE, "Its configuration has changed.");
        error_hint(&error, "The sender connects again by itself.");
        FOREACH_ARRAY(s, v->list.sessions, v->list.n_sessions)
                if (!is_as_before(v, session_relay(*s), fresh))
                        session_dismiss(*s, -ENOTCONN, &error);

        v->former = xreallocarray(v->former, v->n_former + 1, sizeof(Config *));
        v->former[v->n_former++] = *v->config;
        *v->config = TAKE_PTR(fresh);
        log_message(MSG_RECEIVER_RELOADED, "The receiver has read %s and its certificates again.", (*v->config)->path);
}

static void announce(const Receiver *v) {
        _cleanup_free_ char *places = listeners_describe(&v->listeners);

        log_message(MSG_STARTED, "The receiver has started on %s.", places);
        trace_event("start", "hde %s", HDE_VERSION);
        notify_ready();
}

static void serve_round(Receiver *v) {
        struct pollfd fds[CALLERS_MAX + LISTENERS_MAX + 1], *listening = fds + CALLERS_MAX;
        bool open = now_usec() >= v->door.closed_until_usec;

        handshakes_pollfds(&v->door, fds);
        for (size_t i = 0; i < v->listeners.n_fds; i++)
                listening[i] = (struct pollfd){open ? v->listeners.fds[i] : -1, POLLIN};
        listening[v->listeners.n_fds] = (struct pollfd){v->list.ended_fd, POLLIN};
        (void) poll(fds, CALLERS_MAX + v->listeners.n_fds + 1, ROUND_MSEC);

        reap(v);
        handshakes_serve(&v->door, fds);
        FOREACH_ARRAY(p, listening, v->listeners.n_fds)
                if (p->revents != 0)
                        handshakes_accept(&v->door, p->fd);
}

/* There is one trace for all senders, so the stage is sampled, and the busiest one counts. */
static void trace_round(Receiver *v) {
        Commons *commons = &v->list.commons;
        Stage busiest = STAGE_IDLE;

        FOREACH_ARRAY(s, v->list.sessions, v->list.n_sessions) {
                Stage stage = session_relay(*s)->stage;

                busiest = MAX(busiest, stage);
        }
        trace_count(atomic_exchange(&commons->n_changes, 0), atomic_exchange(&commons->bytes, 0));
        trace_stage(busiest);
}

static void serve(Receiver *v) {
        _cleanup_(error_done) Error why = {};

        announce(v);
        while (wait_check() >= 0) {
                if (wait_take_reload())
                        reload(v);
                if (now_usec() >= v->dates_due_usec)
                        check_dates(v);
                log_limit_sum_up(&v->notices, false);
                notify_status("serving %zu sender%s", v->list.n_sessions, plural(v->list.n_sessions));
                serve_round(v);
                trace_round(v);
        }

        FOREACH_ARRAY(s, v->list.sessions, v->list.n_sessions)
                session_dismiss(*s, refuse_for_stop(&why), &why);
        while (v->list.n_sessions > 0)
                end_session(v, v->list.sessions[0]);
        reap(v);
        log_limit_sum_up(&v->notices, true);
        trace_round(v);
        trace_event("stop", "in good order");
}

/* Nothing here uses select(). Under systemd, the unit has set the limit. */
static void allow_many_files(void) {
        struct rlimit limit;

        if (getrlimit(RLIMIT_NOFILE, &limit) >= 0 && limit.rlim_cur < limit.rlim_max)
                (void) setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int receiver_run(Config **config, Error *error) {
        _cleanup_free_ Receiver *v = xnew0(Receiver, 1);
        int r;

        v->config = config;
        v->door.notices = &v->notices;
        v->door.admit = admit;
        v->door.userdata = v;
        allow_many_files();

        r = session_list_init(&v->list);
        if (r < 0)
                return error_set(error, r, MSG_COMMAND_FAILED, "Cannot make an eventfd: %m.");

        r = take_up(v, *config, error);
        if (r >= 0)
                r = listeners_open(*config, &v->listeners, error);
        if (r >= 0)
                serve(v);

        listeners_done(&v->listeners);
        handshakes_done(&v->door);
        SSL_CTX_free(v->door.tls);
        session_list_done(&v->list);
        free(v->former);
        return r;
}
