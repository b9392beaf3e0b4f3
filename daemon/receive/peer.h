#pragma once

/* One connection to the receiver, and what is known of its other end. */

#include "sink/remote/protocol.h"
#include "wire/channel.h"

typedef struct ReceivePeer {
        Channel *channel;
        Address address;
        Chain *chain; /* its certificates, once they have passed */
        char *name;   /* the common name there, if there is just one */
        Hello hello;

        /* While it is at the door. */
        uint64_t network; /* the same for those that may be one machine */
        uint64_t until_usec;
        bool leaving; /* it was turned away, and has a moment to read why */
} ReceivePeer;

void receive_peer_done(ReceivePeer *c);
/* Takes its certificates and name from the channel, if the handshake has come so far. */
void receive_peer_identify(ReceivePeer *c);
/* "head-office at 192.0.2.7" */
char *receive_peer_describe(const ReceivePeer *c);
/* Queues the last message. */
void receive_peer_dismiss(ReceivePeer *c, int r, const Error *why);
