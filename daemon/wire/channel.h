#pragma once

/* Messages over one TLS connection, at either end. One thread at a time uses a channel.
 *
 * Calls that wait do so as base/wait.h does. Any other failure is -ENOTCONN, is final, and has its cause in
 * channel_trouble(). Messages that had arrived before it are still handed out. */

#include "base/buffer.h"
#include "wire/certificate.h"
#include "wire/memory_budget.h"
#include "wire/tls.h"

typedef struct Channel Channel;

typedef struct ChannelLimits {
        uint64_t message_bytes; /* of those that arrive */
        uint64_t silence_usec;  /* a peer that sends nothing for so long is gone */
        MemoryBudget *budget;   /* for large messages, once it is established; may be NULL */
} ChannelLimits;

/* Takes FD. HOST is as for tls_new(). The handshake happens in the course of the calls below. */
Channel *channel_new(SSL_CTX *context, int fd, const char *host, ChannelLimits limits);
Channel *channel_free(Channel *c);
DEFINE_CLEANUP(Channel *, channel_free)

/* Sets the limits that both ends have agreed on, and has a thread send signs of life from now on, so that an end that
 * is busy for minutes is not taken for a silent one. */
int channel_establish(Channel *c, ChannelLimits limits);

/* Queues a message, or the pieces of one, and does not wait. */
void channel_put(Channel *c, const Buffer *message);
void channel_put_size(Channel *c, size_t message_bytes);
void channel_put_piece(Channel *c, const void *data, size_t size);
/* Makes all that is queued ready to leave. Until then, the compressor may keep some of it. */
void channel_push(Channel *c);
/* Whether anything is ready to leave. */
bool channel_has_output(Channel *c);

/* Waits until all that is ready has left, and then returns 0. If RET is not NULL, a message that arrives ends the wait
 * with 1, so that two ends which both write cannot block each other. */
int channel_drain(Channel *c, Cursor *ret);
/* Pushes, and returns 1 with a message that is valid until the next one is asked for, or 0 at UNTIL_USEC. */
int channel_receive(Channel *c, uint64_t until_usec, Cursor *ret);

/* For one who serves many channels, and so never waits in one: channel_receive() with 0, and poll() on this. */
struct pollfd channel_pollfd(Channel *c);
/* Sends what is queued and then nothing more, and drops what arrives. Returns whether the peer has closed its end too;
 * closing before that could cost it the last message. Does not wait. */
bool channel_leave(Channel *c);

/* As in "it sent no certificate"; NULL while all is well. */
const char *channel_trouble(const Channel *c);
const char *channel_hint(const Channel *c);
/* The certificates of a peer that has passed, or NULL. */
Chain *channel_peer_chain(Channel *c);
