#pragma once

#include <time.h>

#include "base/macro.h"

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_INFINITY UINT64_MAX

static inline uint64_t clock_usec(clockid_t clock) {
        struct timespec ts;

        (void) clock_gettime(clock, &ts);
        return (uint64_t) ts.tv_sec * USEC_PER_SEC + (uint64_t) ts.tv_nsec / 1000;
}

/* Monotonic time, for deadlines and durations. */
static inline uint64_t now_usec(void) {
        return clock_usec(CLOCK_MONOTONIC);
}

/* Wall-clock time, for times that are shown or stored. */
static inline uint64_t wall_usec(void) {
        return clock_usec(CLOCK_REALTIME);
}

static inline struct timespec timespec_of(uint64_t usec) {
        return (struct timespec){.tv_sec = (time_t) (usec / USEC_PER_SEC),
                                 .tv_nsec = (long) (usec % USEC_PER_SEC) * 1000};
}
