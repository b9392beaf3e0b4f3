#include "receive/session.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/strv.h"
#include "base/thread.h"
#include "base/wait.h"
#include "base/watchdog.h"

/* This signal only interrupts a wait. */
#define WAKE_SIGNAL SIGURG
#define TAKE_OVER_NAP_USEC (10 * USEC_PER_MSEC)
#define LEAVE_USEC (500 * USEC_PER_MSEC)

struct Session {
        SessionList *list;
        uint64_t number;
        pthread_t thread;
        ReceivePeer caller;
        Relay relay;

        /* The list's lock protects these. */
        bool claims, joins;
        int dismissal;
        Error dismissal_error;

        atomic_bool dismissed, over;
        Error trouble;
};

static void on_wake(int number) {
}

int session_list_init(SessionList *list) {
        (void) sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake, .sa_flags = SA_RESTART}, NULL);
        *list = (SessionList){.lock = PTHREAD_MUTEX_INITIALIZER, .ended_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
        return list->ended_fd < 0 ? -errno : 0;
}

void session_list_done(SessionList *list) {
        assert(list->n_sessions == 0);

        closep(&list->ended_fd);
        list->sessions = mfree(list->sessions);
}

static void dismiss_locked(Session *s, int r, const Error *why) {
        if (s->dismissal < 0)
                return;

        s->dismissal = r;
        error_copy(&s->dismissal_error, why);
        s->dismissed = true;
        (void) pthread_kill(s->thread, WAKE_SIGNAL);
}

void session_dismiss(Session *s, int r, const Error *why) {
        LOCKED(&s->list->lock);

        dismiss_locked(s, r, why);
}

static bool share_a_position(const Hello *a, const Hello *b) {
        return streq(a->target, b->target) && streq(a->hdeid, b->hdeid) && streq(a->server, b->server) &&
               streq(a->destination, b->destination);
}

static int fenced_by(const Session *successor, Error *error) {
        const ReceivePeer *caller = &successor->caller;

        error_fill(error, -ESTALE, MSG_DESTINATION_FENCED,
                   "A later connection, of %s from %s, has claimed the position of server %s at destination %s.",
                   caller->name, caller->address.host, caller->hello.server, caller->hello.destination);
        error_hint(error, "Stop the other sender. If it belongs to another installation, give each its own hdeid.");
        return -ESTALE;
}

/* Returns how many earlier sessions still have their driver open. */
static int dismiss_predecessors(Session *s, Error *error) {
        LOCKED(&s->list->lock);
        int n = 0;

        /* A claim that the network has held up must not fence off the sender's present connections. */
        FOREACH_ARRAY(other, s->list->sessions, s->list->n_sessions)
                if ((*other)->claims && (*other)->number > s->number &&
                    share_a_position(&s->caller.hello, &(*other)->caller.hello))
                        return fenced_by(*other, error);

        s->claims = true;
        FOREACH_ARRAY(other, s->list->sessions, s->list->n_sessions) {
                _cleanup_(error_done) Error why = {};

                if (*other == s || !((*other)->claims || (*other)->joins) ||
                    !share_a_position(&s->caller.hello, &(*other)->caller.hello))
                        continue;
                dismiss_locked(*other, fenced_by(s, &why), &why);
                n++;
        }
        return n;
}

static void note_join(Session *s) {
        LOCKED(&s->list->lock);

        s->joins = true;
}

/* Ends the sender's earlier sessions. After a broken link, the sender reconnects long before its old connection is
 * known to be dead, and the old transaction still holds locks. If the old connection is alive after all, its sender is
 * told that it is fenced off, and does not reconnect in turn. */
static int take_over(void *userdata, bool joins, Error *error) {
        if (joins) {
                note_join(userdata);
                return 0;
        }

        for (;;) {
                int r = dismiss_predecessors(userdata, error);

                if (r > 0)
                        r = wait_until(now_usec() + TAKE_OVER_NAP_USEC);
                else
                        return r;
                if (r < 0)
                        return r;
        }
}

int refuse_for_stop(Error *error) {
        error_fill(error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE, "It is stopping.");
        error_hint(error, "The sender goes on once it is back.");
        return -ENOTCONN;
}

/* Returns the reason for a dismissal in place of R, if there was one. */
static int stop_claiming(Session *s, int r, Error *error) {
        LOCKED(&s->list->lock);

        s->claims = s->joins = false;
        if (r != -ECANCELED)
                return r;
        if (s->dismissal == 0)
                return refuse_for_stop(error);

        error_copy(error, &s->dismissal_error);
        return s->dismissal;
}

static void explain(const Channel *channel, Error *error) {
        const char *reason = channel_trouble(channel) ?: "it sent a malformed message";

        error_fill(error, 0, MSG_DESTINATION_UNREACHABLE, "The connection is ended: %s.", reason);
        if (channel_hint(channel))
                error_hint(error, "%s", channel_hint(channel));
}

/* Waits with poll(), because wait_fd() no longer waits once the session is dismissed. */
static void leave(Channel *channel) {
        for (uint64_t until_usec = now_usec() + LEAVE_USEC; !channel_leave(channel) && now_usec() < until_usec;) {
                struct pollfd p = channel_pollfd(channel);

                (void) poll(&p, 1, (int) (LEAVE_USEC / USEC_PER_MSEC / 5));
        }
}

static void *run(void *userdata) {
        _cleanup_(error_done) Error error = {};
        Session *s = userdata;
        Channel *channel = s->caller.channel;
        int r;

        wait_set_cancel(&s->dismissed);
        r = relay_run(&s->relay, &error);
        s->relay.stage = STAGE_IDLE;
        bool asked = r == -ECANCELED;
        r = stop_claiming(s, r, &error);

        if (r < 0 && !error.message) {
                explain(channel, &error);
                r = -ENOTCONN;
        }
        if (r < 0)
                receive_peer_dismiss(&s->caller, r, &error);
        else
                channel_put(channel, &(Buffer){(char[]){ANSWER_DONE, 0}, 2});
        leave(channel);
        s->caller.channel = channel_free(channel);

        if (!asked || error.code == MSG_DESTINATION_FENCED)
                error_move(&s->trouble, &error);
        s->over = true;
        (void) eventfd_write(s->list->ended_fd, 1);
        return NULL;
}

int session_start(SessionList *list, ReceivePeer *caller, const Config *config, const DestinationConfig *target) {
        Session *s = xnew0(Session, 1);
        LOCKED(&list->lock);
        int r;

        *s = (Session){list, ++list->n_started, .caller = *caller};
        s->relay = (Relay){&s->caller, config, target, &list->commons, take_over, s};
        r = thread_start(run, s, &s->thread);
        if (r < 0) {
                free(s);
                return r;
        }

        *caller = (ReceivePeer){};
        list->sessions = xreallocarray(list->sessions, list->n_sessions + 1, sizeof(Session *));
        list->sessions[list->n_sessions++] = s;
        return 0;
}

bool session_is_over(const Session *s) {
        return s->over;
}

static void strike_off(const Session *s) {
        SessionList *list = s->list;
        LOCKED(&list->lock);
        size_t i = 0;

        while (list->sessions[i] != s)
                i++;
        list->sessions[i] = list->sessions[--list->n_sessions];
}

void session_free(Session *s, Error *ret_trouble) {
        LONG_CALL(); /* at a stop, the thread may be in the middle of a large commit */

        (void) pthread_join(s->thread, NULL);
        strike_off(s);

        error_move(ret_trouble, &s->trouble);
        error_done(&s->trouble);
        error_done(&s->dismissal_error);
        receive_peer_done(&s->caller);
        free(s);
}

const Relay *session_relay(const Session *s) {
        return &s->relay;
}
