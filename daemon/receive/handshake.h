#pragma once

/* The connections that have not yet shown a certificate and said what they want. The door never waits for one of them,
 * and they take nothing that an admitted sender needs. */

#include <poll.h>

#include "receive/log_limit.h"
#include "receive/peer.h"

#define CALLERS_MAX 256

typedef struct Handshakes {
        SSL_CTX *tls;
        uint64_t patience_usec;
        LogLimit *notices;
        /* Takes all of the caller, or fills the error with what that is told. */
        int (*admit)(void *userdata, ReceivePeer *caller, Error *error);
        void *userdata;

        ReceivePeer callers[CALLERS_MAX]; /* a free place has no channel */
        uint64_t closed_until_usec;       /* after accept() has run out of something */
} Handshakes;

void handshakes_done(Handshakes *d);
/* Fills one entry for each place. */
void handshakes_pollfds(Handshakes *d, struct pollfd ret[CALLERS_MAX]);
/* Goes on with those that poll() has found ready, and turns away those whose time is up. */
void handshakes_serve(Handshakes *d, const struct pollfd polled[CALLERS_MAX]);
void handshakes_accept(Handshakes *d, int listener);
