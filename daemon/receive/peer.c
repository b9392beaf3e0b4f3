#include "receive/peer.h"

void receive_peer_done(ReceivePeer *c) {
        channel_free(c->channel);
        chain_free(c->chain);
        free(c->name);
        hello_done(&c->hello);
        *c = (ReceivePeer){};
}

void receive_peer_identify(ReceivePeer *c) {
        if (c->chain)
                return;
        c->chain = channel_peer_chain(c->channel);
        c->name = c->chain ? chain_name(c->chain) : NULL;
}

char *receive_peer_describe(const ReceivePeer *c) {
        return c->name ? xasprintf("%.64s at %s", c->name, c->address.host)
                       : xasprintf("a peer at %s", c->address.host);
}

void receive_peer_dismiss(ReceivePeer *c, int r, const Error *why) {
        _cleanup_(buffer_done) Buffer message = {};

        buffer_putc(&message, ANSWER_DISMISSED);
        failure_encode(r, why, &message);
        channel_put(c->channel, &message);
}
