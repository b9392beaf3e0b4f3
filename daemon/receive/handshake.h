#pragma once

/* Serves the connections that have not yet shown a certificate and sent their hello. The receiver never waits for one
 * of them, and they use no resource that an admitted sender needs. */

#include <poll.h>

#include "receive/log_limit.h"
#include "receive/peer.h"

#define CALLERS_MAX 256

typedef struct Handshakes {
        SSL_CTX *tls;
        uint64_t patience_usec;
        LogLimit *notices;
        /* Takes ownership of the connection, or fills the error with the refusal to send. */
        int (*admit)(void *userdata, ReceivePeer *caller, Error *error);
        void *userdata;

        ReceivePeer callers[CALLERS_MAX]; /* a free slot has no channel */
        uint64_t closed_until_usec; /* no connection is accepted until then, because accept() ran out of a resource */
} Handshakes;

void handshakes_done(Handshakes *d);
/* Fills one entry for each slot. */
void handshakes_pollfds(Handshakes *d, struct pollfd ret[CALLERS_MAX]);
/* Serves the connections that poll() has found ready, and closes those whose time is up. */
void handshakes_serve(Handshakes *d, const struct pollfd polled[CALLERS_MAX]);
void handshakes_accept(Handshakes *d, int listener);
