#include "base/watchdog.h"

#include <stdatomic.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/thread.h"

/* A quarter of WatchdogSec. It is set before the feeder thread starts. */
static uint64_t interval_usec;
static _Thread_local bool is_watched;
static uint64_t due_usec;

static atomic_uint n_long_calls; /* nesting depth of LONG_CALL() in the watched thread */
static bool has_feeder;

void watchdog_setup(void) {
        uint64_t timeout_usec = 0;

        is_watched = sd_watchdog_enabled(false, &timeout_usec) > 0;
        interval_usec = timeout_usec / 4;
}

void watchdog_feed(void) {
        if (!is_watched || now_usec() < due_usec)
                return;
        (void) sd_notify(false, "WATCHDOG=1");
        due_usec = now_usec() + interval_usec;
}

static void *feed_during_long_calls(void *userdata) {
        const struct timespec interval = timespec_of(interval_usec);

        for (;;) {
                (void) nanosleep(&interval, NULL);
                if (n_long_calls > 0)
                        (void) sd_notify(false, "WATCHDOG=1");
        }
        return NULL;
}

bool watchdog_long_call_begin(void) {
        pthread_t feeder;

        if (!is_watched)
                return false;

        /* If the helper thread cannot be started, the call proceeds without it, and the next LONG_CALL() tries
         * again. */
        if (!has_feeder && thread_start(feed_during_long_calls, NULL, &feeder) >= 0) {
                (void) pthread_detach(feeder);
                has_feeder = true;
        }
        n_long_calls++;
        return true;
}

void watchdog_long_call_end(const bool *begun) {
        if (*begun)
                n_long_calls--;
}
