#pragma once

/* Limits the messages that peers can cause, so that they cannot flood the log. A message is not repeated for a while,
 * and each kind has a quota for each minute. Messages beyond the quota are counted, and the count is logged. */

#include "base/error.h"

typedef enum NoticeKind {
        NOTICE_OF_STRANGER, /* a peer without a good certificate */
        NOTICE_OF_SENDER,
        NOTICE_OF_ARRIVAL, /* not counted */
        NOTICE_OF_EXPIRY,  /* not counted, and repeated only the next day */
        N_NOTICE_KINDS,
} NoticeKind;

#define NOTICES_REMEMBERED 1024

typedef struct LogLimit {
        struct {
                uint64_t hash, until_usec;
        } recent[NOTICES_REMEMBERED];
        size_t n_logged;

        uint64_t minute_ends_usec;
        unsigned n_in_minute[N_NOTICE_KINDS];
        uint64_t n_left_out;
} LogLimit;

void log_limit_log(LogLimit *n, NoticeKind kind, const Error *error);
/* Logs the counts that are due. The caller calls it often, and with FINAL when it exits. */
void log_limit_sum_up(LogLimit *n, bool final);
