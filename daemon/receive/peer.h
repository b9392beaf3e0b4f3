#pragma once

/* One connection to the receiver, and what is known of its other end. */

#include "sink/remote/protocol.h"
#include "wire/channel.h"

typedef struct ReceivePeer {
        Channel *channel;
        Address address;
        Chain *chain; /* its certificates, once they are accepted */
        char *name;   /* the common name there, if there is just one */
        Hello hello;

        /* These are used only until the peer is admitted. */
        uint64_t network; /* the same for all addresses that may belong to one machine */
        uint64_t until_usec;
        bool leaving; /* it was refused, and has a moment to read the reason */
} ReceivePeer;

void receive_peer_done(ReceivePeer *c);
/* Takes the peer's certificates and name from the channel, if the handshake has got that far. */
void receive_peer_identify(ReceivePeer *c);
/* "head-office at 192.0.2.7" */
char *receive_peer_describe(const ReceivePeer *c);
/* Queues the last message. */
void receive_peer_dismiss(ReceivePeer *c, int r, const Error *why);
