#pragma once

/* The blocking calls of workers and commands. Every wait feeds systemd's watchdog, and returns -ECANCELED once SIGTERM
 * or SIGINT has arrived. A hung peer therefore cannot trip the watchdog or delay a shutdown. Deadlines use the clock of
 * now_usec(). */

#include <poll.h>
#include <stdatomic.h>

#include "base/clock.h"

/* Catches SIGTERM, SIGINT and SIGHUP, and ignores SIGPIPE. Makes the calling thread the one that feeds the watchdog. */
void wait_setup(void);
/* Makes the calling thread's waits also return -ECANCELED once another thread has set *CANCELED. */
void wait_set_cancel(const atomic_bool *canceled);
/* Makes the calling thread's waits return -ECANCELED from UNTIL_USEC on, whatever they are waiting for. USEC_INFINITY
 * removes the limit. */
void wait_set_limit(uint64_t until_usec);

/* For long loops that never wait. Feeds the watchdog, and returns -ECANCELED if the process should stop. */
int wait_check(void);
/* Clears a pending request to stop, so that the caller can still wait while it undoes unfinished work. */
void wait_resume(void);
/* Returns whether SIGHUP has arrived since the last call, and clears that flag. */
bool wait_take_reload(void);
/* Like wait_take_reload(), but does not clear the flag. */
bool wait_reload_is_pending(void);

/* Has every wait of this thread call CHORE about twice a second, until it is set to NULL. CHORE may itself wait. */
void wait_set_chore(void (*chore)(void *userdata), void *userdata);

/* Returns how many of the N descriptors have events, or 0 at the deadline. A negative descriptor is ignored. */
int wait_fds(struct pollfd *fds, size_t n, uint64_t until_usec);
/* Returns the poll events that occurred, or 0 at the deadline. */
int wait_fd(int fd, short events, uint64_t until_usec);
int wait_until(uint64_t until_usec);

/* Notify systemd, if the process runs under it. The STATUS= line is sent only when it changes. */
void notify_ready(void);
void notify_status(const char *format, ...) _printf_(1, 2);

/* The pause before the next try: it doubles from 100 ms up to MAX_USEC. PREVIOUS_USEC is 0 the first time. */
static inline uint64_t backoff_usec(uint64_t previous_usec, uint64_t max_usec) {
        uint64_t next = previous_usec > 0 ? 2 * previous_usec : 100 * USEC_PER_MSEC;

        return MIN(next, max_usec);
}
