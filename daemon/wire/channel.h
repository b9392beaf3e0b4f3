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
        uint64_t message_bytes; /* the largest message that may arrive */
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
/* Makes all queued messages ready to be sent. Until then, the compressor may hold some back. */
void channel_push(Channel *c);
/* Returns whether anything is ready to be sent. */
bool channel_has_output(Channel *c);

/* Waits until all that is ready has been sent, and then returns 0. If RET is not NULL, an arriving message ends the
 * wait with 1, so that two ends which both write cannot block each other. */
int channel_drain(Channel *c, Cursor *ret);
/* Pushes, and returns 1 with a message that is valid until the next one is asked for, or 0 at UNTIL_USEC. */
int channel_receive(Channel *c, uint64_t until_usec, Cursor *ret);
/* Like channel_receive(), but also returns 0 once WAKE_FD is readable. */
int channel_receive_or_wake(Channel *c, int wake_fd, uint64_t until_usec, Cursor *ret);

/* For a caller that serves many channels and must not wait in one. It calls channel_receive() with a deadline of 0, and
 * poll() on this. */
struct pollfd channel_pollfd(Channel *c);
/* Sends what is queued and then nothing more, and drops what arrives. Returns whether the peer has closed its end too;
 * closing before that could cost it the last message. Does not wait. */
bool channel_leave(Channel *c);

/* Returns why the channel has failed, as in "it sent no certificate", or NULL. */
const char *channel_trouble(const Channel *c);
const char *channel_hint(const Channel *c);
/* Returns the peer's certificates if they were accepted, else NULL. */
Chain *channel_peer_chain(Channel *c);
