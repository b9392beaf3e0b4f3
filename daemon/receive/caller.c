#include "receive/caller.h"

void caller_done(Caller *c) {
        channel_free(c->channel);
        chain_free(c->chain);
        free(c->name);
        hello_done(&c->hello);
        *c = (Caller){};
}

void caller_identify(Caller *c) {
        if (c->chain)
                return;
        c->chain = channel_peer_chain(c->channel);
        c->name = c->chain ? chain_name(c->chain) : NULL;
}

char *caller_describe(const Caller *c) {
        return c->name ? xasprintf("%.64s at %s", c->name, c->address.host)
                       : xasprintf("a peer at %s", c->address.host);
}

void caller_dismiss(Caller *c, int r, const Error *why) {
        _cleanup_(buffer_done) Buffer message = {};

        buffer_putc(&message, ANSWER_DISMISSED);
        failure_encode(r, why, &message);
        channel_put(c->channel, &message);
}
