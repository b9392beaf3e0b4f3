#pragma once

/* One connection to the receiver, and what is known of its other end. */

#include "sink/remote/protocol.h"
#include "wire/channel.h"

typedef struct Caller {
        Channel *channel;
        Address address;
        Chain *chain; /* its certificates, once they have passed */
        char *name;   /* the common name there, if there is just one */
        Hello hello;

        /* While it is at the door. */
        uint64_t network; /* the same for those that may be one machine */
        uint64_t until_usec;
        bool leaving; /* it was turned away, and has a moment to read why */
} Caller;

void caller_done(Caller *c);
/* Takes its certificates and name from the channel, if the handshake has come so far. */
void caller_identify(Caller *c);
/* "head-office at 192.0.2.7" */
char *caller_describe(const Caller *c);
/* Queues the last message. */
void caller_dismiss(Caller *c, int r, const Error *why);
