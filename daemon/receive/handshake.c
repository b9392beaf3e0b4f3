#include "receive/handshake.h"

#include <arpa/inet.h>

#include "base/checksum.h"
#include "base/strv.h"
#include "wire/socket.h"

#define LEAVE_USEC USEC_PER_SEC
#define PAUSE_USEC (500 * USEC_PER_MSEC)
/* Accepting is limited so that handshakes make progress during a flood of connections. */
#define ACCEPTS_PER_ROUND 16

void handshakes_done(Handshakes *d) {
        FOREACH_ARRAY(c, d->callers, CALLERS_MAX)
                receive_peer_done(c);
}

static void note_refusal(Handshakes *d, ReceivePeer *c, const char *reason, const char *hint) {
        _cleanup_(error_done) Error error = {.hint = xstrdup(hint)};

        receive_peer_identify(c);

        _cleanup_free_ char *who = receive_peer_describe(c);
        error.code = MSG_PEER_REFUSED;
        error.message = xasprintf("Turned away %s: %s%s", who, reason, reason[strlen(reason) - 1] == '.' ? "" : ".");
        log_limit_log(d->notices, c->name ? NOTICE_OF_SENDER : NOTICE_OF_STRANGER, &error);
}

static void turn_away(Handshakes *d, ReceivePeer *c, const char *reason, const char *hint) {
        note_refusal(d, c, reason, hint);
        c->leaving = true;
        c->until_usec = now_usec() + LEAVE_USEC;
        if (channel_leave(c->channel))
                receive_peer_done(c);
}

static void hear(Handshakes *d, ReceivePeer *c) {
        _cleanup_(error_done) Error error = {};
        Cursor message;
        int r;

        r = channel_receive(c->channel, 0, &message);
        if (r < 0)
                turn_away(d, c, channel_trouble(c->channel), channel_hint(c->channel));
        if (r <= 0)
                return;

        message.bad = cursor_u8(&message) != CALL_HELLO;
        hello_decode(&message, &c->hello);
        if (!cursor_is_done(&message)) {
                turn_away(d, c, "it sent a malformed message", NULL);
                return;
        }

        receive_peer_identify(c);
        r = d->admit(d->userdata, c, &error);
        if (r < 0) {
                receive_peer_dismiss(c, r, &error);
                turn_away(d, c, error.message, error.hint);
        }
}

void handshakes_pollfds(Handshakes *d, struct pollfd ret[CALLERS_MAX]) {
        for (size_t i = 0; i < CALLERS_MAX; i++)
                ret[i] = d->callers[i].channel ? channel_pollfd(d->callers[i].channel) : (struct pollfd){.fd = -1};
}

void handshakes_serve(Handshakes *d, const struct pollfd polled[CALLERS_MAX]) {
        FOREACH_ARRAY(c, d->callers, CALLERS_MAX) {
                bool ready = polled[c - d->callers].revents != 0;

                if (c->channel && ready && !c->leaving)
                        hear(d, c);
                else if (c->channel && ready && channel_leave(c->channel))
                        receive_peer_done(c);

                if (!c->channel || now_usec() < c->until_usec)
                        continue;
                if (!c->leaving) {
                        _cleanup_free_ char *reason =
                                xasprintf("it has not introduced itself within %s", FORMAT_DURATION(d->patience_usec));

                        note_refusal(d, c, reason, NULL);
                }
                receive_peer_done(c);
        }
}

/* One machine may have all addresses of an IPv6 network. */
static uint64_t network_of(const Address *address) {
        struct in6_addr ipv6;

        if (inet_pton(AF_INET6, address->host, &ipv6) == 1)
                return load_u64(&ipv6);
        return checksum(address->host, strlen(address->host), 0);
}

/* When all slots are taken, closes the oldest connection from the network that has the most. */
static ReceivePeer *make_room(Handshakes *d) {
        ReceivePeer *victim = NULL;
        size_t most = 0;

        FOREACH_ARRAY(c, d->callers, CALLERS_MAX)
                if (!c->channel)
                        return c;

        FOREACH_ARRAY(c, d->callers, CALLERS_MAX) {
                size_t n = 0;

                FOREACH_ARRAY(other, d->callers, CALLERS_MAX)
                        n += other->network == c->network;
                if (!victim || n > most || (n == most && c->until_usec < victim->until_usec)) {
                        victim = c;
                        most = n;
                }
        }

        if (!victim->leaving)
                note_refusal(d, victim, "it has made way, as too many connections have not introduced themselves",
                             NULL);
        receive_peer_done(victim);
        return victim;
}

void handshakes_accept(Handshakes *d, int listener) {
        for (unsigned n = 0; n < ACCEPTS_PER_ROUND; n++) {
                _cleanup_(error_done) Error error = {};
                Address address;
                int fd = socket_accept(listener, &address);

                if (fd == -EMFILE || fd == -ENFILE || fd == -ENOBUFS || fd == -ENOMEM) {
                        error_fill(&error, fd, MSG_PEER_REFUSED, "Cannot take a connection: %m.");
                        error_hint(&error, "Raise the receiver's limit on open files, or lower connections.");
                        log_limit_log(d->notices, NOTICE_OF_SENDER, &error);
                        d->closed_until_usec = now_usec() + PAUSE_USEC;
                }
                if (fd < 0)
                        return;

                *make_room(d) = (ReceivePeer){
                        .channel = channel_new(d->tls, fd, NULL, (ChannelLimits){HELLO_BYTES_MAX, d->patience_usec}),
                        .address = address,
                        .network = network_of(&address),
                        .until_usec = now_usec() + d->patience_usec,
                };
        }
}
