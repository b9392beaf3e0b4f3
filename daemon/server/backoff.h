#pragma once

/* Retry delays for an outage: an unreachable source or destination, or a full disk. One message is logged when the
 * outage begins and one when it ends, and the pauses in between grow. */

#include "base/error.h"

/* The failure that has ended the latest tries, and how many in a row. It is passed between processes as raw bytes. */
typedef struct Recurrence {
        uint64_t cause; /* the checksum of its message */
        uint64_t n_tries;
} Recurrence;

typedef struct Backoff {
        bool logged;
        MessageCode back; /* the message that reports the end of the outage */
        uint64_t pause_usec;
        uint64_t retry_usec; /* when to try again, in now_usec() */
        Recurrence recurrence;
} Backoff;

static inline bool disk_is_full(int r) {
        return r == -ENOSPC || r == -EDQUOT;
}

/* Whether a sender should wait and try again after the failure R. */
bool backoff_may_help(int r, const Error *error);

/* Turns ERROR, which came with -ENOTCONN or a full disk, into a warning that hde keeps trying. Logs it the first
 * time, and schedules the next try. */
void backoff_note(Backoff *o, Error *error, uint64_t max_pause_usec);
/* Called after backoff_note() if the failure has wasted LOST_USEC of work. If the same failure recurs, the pause
 * grows to four times as long as that work, so that a copy which fails near its end does not run continuously. Only
 * work of over a minute makes the pause longer than MAX_PAUSE_USEC, up to an hour. */
void backoff_note_lost_work(Backoff *o, Error *error, uint64_t lost_usec, uint64_t max_pause_usec);
/* Reconstructs an outage from its warning LAST_ERROR, as the status file keeps it. */
Backoff backoff_resumed(const char *last_error);
/* Ends the outage and logs that. Returns whether there was an outage. */
bool backoff_end(Backoff *o, const char *server, const char *destination);
