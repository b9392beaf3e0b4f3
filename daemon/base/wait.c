#include "base/wait.h"

#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/strv.h"
#include "base/watchdog.h"

/* Waits are split into slices of this length, so a signal that arrives just before a wait is noticed at most this
 * late. */
#define SLICE_USEC (500 * USEC_PER_MSEC)

static volatile sig_atomic_t stop_requested, reload_requested;
static _Thread_local const atomic_bool *thread_canceled;
static _Thread_local uint64_t limit_usec = USEC_INFINITY;

static _Thread_local struct {
        void (*run)(void *userdata);
        void *userdata;
        uint64_t due_usec;
} chore;

static void on_signal(int number) {
        if (number == SIGHUP)
                reload_requested = true;
        else
                stop_requested = true;
}

void wait_setup(void) {
        const struct sigaction action = {.sa_handler = on_signal};

        (void) sigaction(SIGTERM, &action, NULL);
        (void) sigaction(SIGINT, &action, NULL);
        (void) sigaction(SIGHUP, &action, NULL);
        (void) signal(SIGPIPE, SIG_IGN);

        watchdog_setup();
}

void wait_set_cancel(const atomic_bool *canceled) {
        thread_canceled = canceled;
}

void wait_set_limit(uint64_t until_usec) {
        limit_usec = until_usec;
}

void wait_set_chore(void (*run)(void *userdata), void *userdata) {
        chore.run = run;
        chore.userdata = userdata;
        chore.due_usec = now_usec() + SLICE_USEC;
}

int wait_check(void) {
        if (chore.run && now_usec() >= chore.due_usec) {
                chore.due_usec = USEC_INFINITY;
                chore.run(chore.userdata);
                chore.due_usec = now_usec() + SLICE_USEC;
        }
        watchdog_feed();
        if (limit_usec != USEC_INFINITY && now_usec() >= limit_usec)
                return -ECANCELED;
        return stop_requested || (thread_canceled && *thread_canceled) ? -ECANCELED : 0;
}

void wait_resume(void) {
        stop_requested = false;
}

bool wait_reload_is_pending(void) {
        return reload_requested;
}

bool wait_take_reload(void) {
        if (!reload_requested)
                return false;
        reload_requested = false;
        return true;
}

int wait_fds(struct pollfd *fds, size_t n, uint64_t until_usec) {
        for (;;) {
                uint64_t now = now_usec(), left_usec = LESS_BY(until_usec, now);
                struct timespec timeout = timespec_of(MIN(left_usec, SLICE_USEC));
                int r;

                r = wait_check();
                if (r < 0)
                        return r;

                r = ppoll(fds, n, &timeout, NULL);
                if (r > 0)
                        return r;
                if (r < 0 && errno != EINTR)
                        return -errno;
                if (r == 0 && left_usec <= SLICE_USEC)
                        return 0;
        }
}

int wait_fd(int fd, short events, uint64_t until_usec) {
        struct pollfd p = {.fd = fd, .events = events};
        int r = wait_fds(&p, 1, until_usec);

        return r > 0 ? p.revents : r;
}

int wait_until(uint64_t until_usec) {
        return wait_fd(-1, 0, until_usec);
}

void notify_ready(void) {
        (void) sd_notify(false, "READY=1");
}

void notify_status(const char *format, ...) {
        static char last[256];
        char line[sizeof last];
        va_list ap;

        va_start(ap, format);
        (void) vsnprintf(line, sizeof line, format, ap);
        va_end(ap);

        /* In the sd_notify() protocol, a line break would start another assignment. */
        line[strcspn(line, "\n")] = 0;
        if (streq(line, last))
                return;
        memcpy(last, line, sizeof last);
        (void) sd_notifyf(false, "STATUS=%s", line);
}
