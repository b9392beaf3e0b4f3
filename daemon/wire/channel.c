#include "wire/channel.h"

#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "base/thread.h"
#include "base/wait.h"
#include "wire/frames.h"

#define READ_BYTES (16 * KIB)
#define UNREAD_BYTES_MAX MIB
#define HEARTBEATS_PER_SILENCE 6

struct Channel {
        int fd;
        uint64_t silence_usec;
        uint64_t heard_usec;
        FrameEncoder encoder;
        FrameDecoder decoder;
        Buffer framed; /* on its way from the encoder to `out` */
        char *trouble;
        const char *hint;
        bool secured; /* the handshake is over */
        bool leaving;

        pthread_t heart;
        bool beating;

        /* The members below are shared with the heartbeat thread. */
        pthread_mutex_t lock;
        pthread_cond_t wake;
        SSL *ssl;
        Buffer out;
        size_t out_used;
        bool wants_to_write; /* TLS needs to write before it can go on */
        bool mute;           /* nothing more can or may be sent */
};

Channel *channel_new(SSL_CTX *context, int fd, const char *host, ChannelLimits limits) {
        Channel *c = xnew0(Channel, 1);

        *c = (Channel){
                .fd = fd,
                .silence_usec = limits.silence_usec,
                .heard_usec = now_usec(),
                .decoder.message_bytes_max = limits.message_bytes,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .wake = PTHREAD_COND_INITIALIZER,
                .ssl = tls_new(context, fd, host),
        };
        frames_put_greeting(&c->out);
        return c;
}

static void fall_mute(Channel *c) {
        LOCKED(&c->lock);

        c->mute = true;
        (void) pthread_cond_signal(&c->wake);
}

Channel *channel_free(Channel *c) {
        if (!c)
                return NULL;

        fall_mute(c);
        if (c->beating)
                (void) pthread_join(c->heart, NULL);

        /* Reset the connection, or the kernel would go on trying to deliver data that this end has given up on. */
        if (c->trouble && !c->leaving)
                (void) setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true},
                                  sizeof(struct linger));

        SSL_free(c->ssl);
        (void) close(c->fd);
        frame_encoder_done(&c->encoder);
        frame_decoder_done(&c->decoder);
        buffer_done(&c->framed);
        buffer_done(&c->out);
        free(c->trouble);
        return mfree(c);
}

static int fail(Channel *c, char *trouble) {
        if (c->trouble)
                free(trouble);
        else
                c->trouble = trouble;
        return -ENOTCONN;
}

/* The caller holds the lock. A failed write is left for the next read to report, because that first gets the peer's
 * last message. */
static bool write_some(Channel *c) {
        size_t before = c->out_used, size;

        while (!c->mute && c->out_used < c->out.size) {
                ERR_clear_error();
                if (!SSL_write_ex(c->ssl, c->out.data + c->out_used, c->out.size - c->out_used, &size)) {
                        int kind = SSL_get_error(c->ssl, 0);

                        c->mute = kind != SSL_ERROR_WANT_WRITE && kind != SSL_ERROR_WANT_READ;
                        break;
                }
                c->out_used += size;
        }

        bool wrote = c->out_used > before;
        if (c->out_used == c->out.size) {
                buffer_reset(&c->out);
                c->out_used = 0;
        }
        return wrote;
}

static void *beat(void *userdata) {
        Channel *c = userdata;
        LOCKED(&c->lock);

        while (!c->mute) {
                struct timespec due = timespec_of(now_usec() + c->silence_usec / HEARTBEATS_PER_SILENCE);

                (void) pthread_cond_clockwait(&c->wake, &c->lock, CLOCK_MONOTONIC, &due);
                if (c->out.size == 0)
                        frames_put_heartbeat(&c->out);
                (void) write_some(c);
        }
        return NULL;
}

int channel_establish(Channel *c, ChannelLimits limits) {
        int r;

        assert(c->secured && !c->beating);

        c->decoder.message_bytes_max = limits.message_bytes;
        c->decoder.share.budget = limits.budget;
        c->silence_usec = limits.silence_usec;
        r = thread_start(beat, c, &c->heart);
        c->beating = r >= 0;
        return r < 0 ? fail(c, xasprintf("no thread could be started for it (%s)", strerror(-r))) : 0;
}

static void hand_over(Channel *c) {
        if (c->framed.size == 0)
                return;

        LOCKED(&c->lock);
        buffer_put(&c->out, c->framed.data, c->framed.size);
        buffer_reset(&c->framed);
}

void channel_put_size(Channel *c, size_t message_bytes) {
        assert(message_bytes <= UINT32_MAX);

        frame_encoder_begin(&c->encoder, (uint32_t) message_bytes, &c->framed);
}

void channel_put_piece(Channel *c, const void *data, size_t size) {
        frame_encoder_put(&c->encoder, data, size, &c->framed);
        hand_over(c);
}

void channel_put(Channel *c, const Buffer *message) {
        channel_put_size(c, message->size);
        channel_put_piece(c, message->data, message->size);
}

void channel_push(Channel *c) {
        frame_encoder_flush(&c->encoder, &c->framed);
        hand_over(c);
}

bool channel_has_output(Channel *c) {
        LOCKED(&c->lock);

        return c->out.size > 0;
}

/* The caller holds the lock. Called after a handshake or a read that has returned RESULT without succeeding. */
static void note_outcome(Channel *c, int result) {
        int cause = errno, kind = SSL_get_error(c->ssl, result);

        c->wants_to_write = kind == SSL_ERROR_WANT_WRITE;
        if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
                return;

        c->mute = true;
        if (kind == SSL_ERROR_SSL)
                (void) fail(c, tls_explain(c->ssl, &c->hint));
        else if (kind == SSL_ERROR_SYSCALL && cause != 0 && cause != ECONNRESET && cause != EPIPE)
                (void) fail(c, xasprintf("the connection has failed (%s)", strerror(cause)));
        else
                (void) fail(c, xstrdup("it has closed the connection"));
}

/* Sends and receives as much as is possible without waiting. Returns whether anything was sent. */
static bool transfer(Channel *c) {
        Buffer *in = &c->decoder.in;
        LOCKED(&c->lock);

        if (!c->secured && !c->trouble) {
                ERR_clear_error();
                errno = 0;
                int result = SSL_do_handshake(c->ssl);

                c->secured = result == 1;
                if (!c->secured)
                        note_outcome(c, result);
        }
        if (!c->secured)
                return false;

        while (!c->trouble && in->size < UNREAD_BYTES_MAX) {
                char *room = buffer_reserve(in, READ_BYTES);
                size_t size;

                ERR_clear_error();
                errno = 0;
                if (!SSL_read_ex(c->ssl, room, READ_BYTES, &size)) {
                        note_outcome(c, 0);
                        break;
                }
                in->size += size;
                c->heard_usec = now_usec();
        }
        return write_some(c);
}

struct pollfd channel_pollfd(Channel *c) {
        LOCKED(&c->lock);
        bool reads = c->leaving || c->decoder.in.size < UNREAD_BYTES_MAX;
        bool writes = !c->mute && (c->wants_to_write || (c->secured && c->out.size > 0));

        return (struct pollfd){c->fd, (short) ((reads ? POLLIN : 0) | (writes ? POLLOUT : 0))};
}

static int next_message(Channel *c, Cursor *ret) {
        int r = frame_decoder_next(&c->decoder, ret);

        if (r >= 0)
                return r;

        /* The peer may have disconnected since, but the malformed data is the cause to report. */
        string_replace(&c->trouble, xstrdup(c->decoder.fault));
        c->hint = c->decoder.hint;
        return -ENOTCONN;
}

/* Called after transfer(), so that data which arrived while this end was busy counts as a sign of life. Returns 1 if
 * WAKE_FD is readable. */
static int wait_for_peer(Channel *c, uint64_t alive_usec, int wake_fd, uint64_t until_usec) {
        uint64_t gone_usec = alive_usec + c->silence_usec;
        struct pollfd fds[] = {channel_pollfd(c), {wake_fd, POLLIN}};
        int r;

        if (now_usec() >= gone_usec)
                return fail(c, xasprintf("it has been silent for %s", FORMAT_DURATION(c->silence_usec)));

        r = wait_fds(fds, ELEMENTSOF(fds), MIN(gone_usec, until_usec));
        if (r >= 0)
                return fds[1].revents != 0;
        return r == -ECANCELED ? r : fail(c, xasprintf("it cannot be waited for (%s)", strerror(-r)));
}

int channel_drain(Channel *c, Cursor *ret) {
        for (uint64_t wrote_usec = 0;;) {
                int r;

                if (transfer(c))
                        wrote_usec = now_usec();
                r = ret ? next_message(c, ret) : 0;
                if (r != 0)
                        return r;
                if (c->trouble)
                        return -ENOTCONN;
                if (!channel_has_output(c))
                        return 0;

                /* An end that has stopped reading gets no heartbeats, so it judges the peer by whether that still
                 * accepts data. */
                if (wrote_usec == 0)
                        wrote_usec = now_usec();
                r = wait_for_peer(c, c->decoder.in.size < UNREAD_BYTES_MAX ? c->heard_usec : wrote_usec, -1,
                                  USEC_INFINITY);
                if (r < 0)
                        return r;
        }
}

int channel_receive_or_wake(Channel *c, int wake_fd, uint64_t until_usec, Cursor *ret) {
        int r;

        channel_push(c);
        r = next_message(c, ret);
        while (r == 0) {
                (void) transfer(c);
                bool has_more = c->decoder.in.size >= UNREAD_BYTES_MAX;

                r = next_message(c, ret);
                if (r != 0)
                        break;
                if (c->trouble)
                        return -ENOTCONN;
                if (now_usec() >= until_usec && (until_usec == 0 || now_usec() < c->heard_usec + c->silence_usec))
                        return 0;
                r = has_more ? wait_check() : wait_for_peer(c, c->heard_usec, wake_fd, until_usec);
                if (r > 0)
                        return 0;
        }
        return r;
}

int channel_receive(Channel *c, uint64_t until_usec, Cursor *ret) {
        return channel_receive_or_wake(c, -1, until_usec, ret);
}

bool channel_leave(Channel *c) {
        char dropped[READ_BYTES];
        ssize_t size = 1;

        channel_push(c);
        c->leaving = true;

        LOCKED(&c->lock);
        if (c->secured)
                (void) write_some(c);
        if (c->mute || !c->secured || c->out.size == 0) {
                c->mute = true;
                (void) shutdown(c->fd, SHUT_WR);
        }

        for (size_t total = 0; size > 0 && total < UNREAD_BYTES_MAX; total += sizeof dropped)
                size = read(c->fd, dropped, sizeof dropped);
        return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

const char *channel_trouble(const Channel *c) {
        return c->trouble;
}

const char *channel_hint(const Channel *c) {
        return c->hint;
}

Chain *channel_peer_chain(Channel *c) {
        LOCKED(&c->lock);

        return c->secured ? chain_of_peer(c->ssl) : NULL;
}
