#pragma once

/* The connections that have not yet shown a certificate and said what they want. The door never waits for one of them,
 * and they take nothing that an admitted sender needs. */

#include <poll.h>

#include "receive/caller.h"
#include "receive/notices.h"

#define CALLERS_MAX 256

typedef struct Door {
        SSL_CTX *tls;
        uint64_t patience_usec;
        Notices *notices;
        /* Takes all of the caller, or fills the error with what that is told. */
        int (*admit)(void *userdata, Caller *caller, Error *error);
        void *userdata;

        Caller callers[CALLERS_MAX]; /* a free place has no channel */
        uint64_t closed_until_usec;  /* after accept() has run out of something */
} Door;

void door_done(Door *d);
/* Fills one entry for each place. */
void door_pollfds(Door *d, struct pollfd ret[CALLERS_MAX]);
/* Goes on with those that poll() has found ready, and turns away those whose time is up. */
void door_serve(Door *d, const struct pollfd polled[CALLERS_MAX]);
void door_accept(Door *d, int listener);
