#pragma once

/* A peer that is away, or a full disk: one message when that begins, one when it ends, and longer and longer pauses in
 * between. */

#include "base/error.h"

/* The failure that has ended the last tries. It goes from process to process as it is. */
typedef struct Recurrence {
        uint64_t cause; /* the checksum of its message */
        uint64_t n_tries;
} Recurrence;

typedef struct Backoff {
        bool logged;
        MessageCode back; /* what ends it */
        uint64_t pause_usec;
        uint64_t retry_usec; /* when to try again, in now_usec() */
        Recurrence recurrence;
} Backoff;

static inline bool disk_is_full(int r) {
        return r == -ENOSPC || r == -EDQUOT;
}

/* Turns ERROR, which came with -ENOTCONN or a full disk, into the warning that says that hde waits, and logs that the
 * first time. */
void backoff_note(Backoff *o, Error *error, uint64_t max_pause_usec);
/* Comes after backoff_note() if the failure has thrown LOST_USEC of work away. If the same failure keeps doing that,
 * the pause grows to four times as long as the work, so that a copy that fails near its end does not run without a
 * break. Only work of over a minute makes the pause longer than MAX_PAUSE_USEC, up to an hour. */
void backoff_note_lost_work(Backoff *o, Error *error, uint64_t lost_usec, uint64_t max_pause_usec);
/* The outage whose warning, as the status file keeps it, is LAST_ERROR. */
Backoff backoff_resumed(const char *last_error);
/* Returns whether there was one. */
bool backoff_end(Backoff *o, const char *server, const char *destination);
