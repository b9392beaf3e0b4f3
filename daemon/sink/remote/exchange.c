#include "sink/remote/exchange.h"

#include "base/wait.h"
#include "wire/socket.h"

#define CONNECT_USEC (10 * USEC_PER_SEC)
#define GOODBYE_USEC USEC_PER_SEC
#define PIECE_BYTES MIB

static int repeat(int r, const Error *kept, Error *error) {
        if (r != -ECANCELED)
                error_copy(error, kept);
        return r;
}

static int lose(Exchange *x, const char *reason, const char *hint, Error *error) {
        const DestinationConfig *destination = x->spec->destination;

        if (x->ended < 0)
                return repeat(x->ended, &x->ended_error, error);

        x->ended = error_set(&x->ended_error, -ENOTCONN, MSG_DESTINATION_UNREACHABLE,
                             "%s the receiver of destination %s at %s: %s.", x->welcomed ? "Lost" : "Cannot use",
                             destination->name, x->receiver, reason);
        if (hint)
                error_hint(&x->ended_error, "%s", hint);
        else
                error_hint(&x->ended_error, "Check hde-receive.socket there, the network, and the url at %s.",
                           destination->endpoint.location);
        return repeat(x->ended, &x->ended_error, error);
}

/* An interruption ends the connection too, because a request may be half sent or its answer unread. */
static int channel_failed(Exchange *x, int r, Error *error) {
        if (r == -ECANCELED)
                return x->ended = r;
        return lose(x, channel_trouble(x->channel), channel_hint(x->channel), error);
}

static int malformed(Exchange *x, Error *error) {
        return lose(x, "it sent a malformed message", NULL, error);
}

int exchange_check_answer(Exchange *x, const Cursor *answer, Error *error) {
        return cursor_is_done(answer) ? 0 : malformed(x, error);
}

/* The message's paths and line numbers are those of the receiver's machine, so the message is prefixed with the
 * receiver's address. */
static int take_failure(Exchange *x, Cursor *message, Error *ret) {
        int r = failure_decode(message, ret);

        string_replace(&ret->message, xasprintf("Receiver %s: %s", x->receiver, ret->message));
        return cursor_is_done(message) ? r : 0;
}

/* Handles messages that were not asked for, and the answers to commits that were sent ahead. Returns 1, without
 * consuming it, for the answer to a call. */
static int absorb(Exchange *x, Cursor message, Error *error) {
        _cleanup_(error_done) Error failure = {};
        uint8_t type = cursor_u8(&message);
        int r;

        if (type != ANSWER_SPOILED && type != ANSWER_DISMISSED && x->n_ahead == 0)
                return 1;

        if (type == ANSWER_DONE) {
                if (cursor_varint(&message) != 0 || !cursor_is_done(&message) || x->spoiled < 0)
                        return malformed(x, error);
                x->n_ahead--;
                x->n_durable++;
                return 0;
        }

        r = type == ANSWER_WELCOME || type > ANSWER_DISMISSED ? 0 : take_failure(x, &message, &failure);
        if (r == 0)
                return malformed(x, error);

        if (type == ANSWER_DISMISSED) {
                error_move(&x->ended_error, &failure);
                x->ended = r;
                return repeat(x->ended, &x->ended_error, error);
        }

        x->n_ahead -= type == ANSWER_FAILED;
        x->commit_failed |= type == ANSWER_FAILED;
        if (x->spoiled == 0) {
                error_move(&x->spoiled_error, &failure);
                x->spoiled = r;
        }
        return 0;
}

static int absorb_unasked(Exchange *x, Cursor message, Error *error) {
        int r = absorb(x, message, error);

        return r > 0 ? malformed(x, error) : r;
}

static int drain(Exchange *x, Error *error) {
        while (channel_has_output(x->channel)) {
                Cursor message;
                int r = channel_drain(x->channel, &message);

                if (r < 0)
                        return channel_failed(x, r, error);
                r = r > 0 ? absorb_unasked(x, message, error) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

Buffer *exchange_begin(Exchange *x, CallType type) {
        buffer_reset(&x->request);
        buffer_putc(&x->request, (char) type);
        return &x->request;
}

/* The last piece is only queued, since an answer may come as soon as it has left. */
static int put_request(Exchange *x, Error *error) {
        const Buffer *request = &x->request;

        if (x->ended < 0)
                return repeat(x->ended, &x->ended_error, error);

        if (request->size > x->request_bytes_max) {
                error_fill(
                        error, -EMSGSIZE, MSG_DESTINATION_REJECTED,
                        "The receiver of destination %s takes at most %s at once, and a row or the list of tables has %s.",
                        x->spec->destination->name, FORMAT_BYTES(x->request_bytes_max), FORMAT_BYTES(request->size));
                error_hint(error, "Raise maxrow at %s, and start the sender again.", x->receiver);
                return -EMSGSIZE;
        }

        channel_put_size(x->channel, request->size);
        for (size_t done = 0; done < request->size; done += PIECE_BYTES) {
                int r = done > 0 ? wait_check() : 0;

                if (r < 0)
                        return channel_failed(x, r, error);
                r = done > 0 ? drain(x, error) : 0;
                if (r < 0)
                        return r;
                channel_put_piece(x->channel, request->data + done, MIN(request->size - done, PIECE_BYTES));
        }

        /* The receiver holds a large request in memory that all senders share, until it has the whole. */
        if (request->size > PIECE_BYTES)
                channel_push(x->channel);
        buffer_reset(&x->request);
        return 0;
}

/* Returns 1 with the answer, or 0 at UNTIL_USEC. */
static int await_answer(Exchange *x, uint64_t until_usec, Cursor *ret, Error *error) {
        for (;;) {
                int r = channel_receive(x->channel, until_usec, ret);

                if (r <= 0)
                        return r < 0 ? channel_failed(x, r, error) : 0;
                r = absorb(x, *ret, error);
                if (r != 0)
                        return r;
        }
}

static int await_result(Exchange *x, Cursor *ret, Error *error) {
        _cleanup_(error_done) Error failure = {};
        Cursor answer;
        int r;

        r = await_answer(x, USEC_INFINITY, &answer, error);
        if (r < 0)
                return r;

        uint8_t type = cursor_u8(&answer);
        if (type == ANSWER_FAILED) {
                r = take_failure(x, &answer, &failure);
                return r < 0 ? repeat(r, &failure, error) : malformed(x, error);
        }

        uint64_t result = cursor_varint(&answer);
        if (type != ANSWER_DONE || result > INT32_MAX || answer.bad || (!ret && !cursor_is_done(&answer)))
                return malformed(x, error);
        if (ret)
                *ret = answer;
        return (int) result;
}

int exchange_call(Exchange *x, Cursor *ret, Error *error) {
        int r = put_request(x, error);

        return r < 0 ? r : await_result(x, ret, error);
}

int exchange_stream(Exchange *x, Error *error) {
        /* The failure of this very request is left for the flush, after which the transaction may go on. */
        bool was_spoiled = x->spoiled < 0;
        int r;

        r = put_request(x, error);
        if (r >= 0)
                r = drain(x, error);
        return r >= 0 && was_spoiled ? repeat(x->spoiled, &x->spoiled_error, error) : r;
}

int exchange_stream_now(Exchange *x, Error *error) {
        int r = exchange_stream(x, error);

        if (r < 0)
                return r;
        channel_push(x->channel);
        return drain(x, error);
}

int exchange_commit(Exchange *x, Error *error) {
        int r = x->spoiled < 0 && x->ended == 0 ? repeat(x->spoiled, &x->spoiled_error, error) : put_request(x, error);

        if (r < 0)
                return r;
        x->n_ahead++;
        channel_push(x->channel);
        return drain(x, error);
}

int exchange_recover(Exchange *x, CallType type, Error *error) {
        int r;

        exchange_begin(x, type);
        r = exchange_call(x, NULL, error);

        /* exchange_durable() has yet to tell of a commit that has failed. */
        if (type == CALL_ROLLBACK || !x->commit_failed) {
                x->commit_failed = false;
                x->spoiled = 0;
                error_done(&x->spoiled_error);
        }
        return r;
}

int exchange_durable(Exchange *x, int wake_fd, uint64_t until_usec, Error *error) {
        while (x->n_durable == 0 && x->n_ahead > 0 && x->spoiled == 0 && x->ended == 0) {
                Cursor message;
                int r = channel_receive_or_wake(x->channel, wake_fd, MAX(until_usec, 1), &message);

                if (r == 0)
                        return 0;
                (void) (r < 0 ? channel_failed(x, r, NULL) : absorb_unasked(x, message, NULL));
        }

        if (x->n_durable > 0) {
                x->n_durable--;
                return 1;
        }
        if (x->ended < 0)
                return repeat(x->ended, &x->ended_error, error);
        return x->spoiled < 0 ? repeat(x->spoiled, &x->spoiled_error, error) : 0;
}

static int await_welcome(Exchange *x, uint64_t until_usec, Error *error) {
        Cursor answer;
        int r;

        r = await_answer(x, until_usec, &answer, error);
        if (r <= 0)
                return r < 0 ? r : lose(x, "it does not answer", NULL, error);

        answer.bad |= cursor_u8(&answer) != ANSWER_WELCOME;
        uint64_t silence_usec = cursor_varint(&answer);
        x->request_bytes_max = cursor_varint(&answer);
        answer.bad |= silence_usec < RECEIVE_SILENCE_USEC_MIN || silence_usec > RECEIVE_SILENCE_USEC_MAX ||
                      x->request_bytes_max > RECEIVE_ROW_BYTES_MAX;
        r = exchange_check_answer(x, &answer, error);
        if (r < 0)
                return r;

        r = channel_establish(x->channel, (ChannelLimits){RECEIVE_ROW_BYTES_MAX, silence_usec});
        x->welcomed = r >= 0;
        return r < 0 ? channel_failed(x, r, error) : 0;
}

int exchange_open(Exchange *x, const SinkSpec *spec, const Address *address, const char *target, Cursor *ret,
                  Error *error) {
        uint64_t patience_usec = spec->patience_usec ?: CONNECT_USEC;
        _cleanup_(SSL_CTX_freep) SSL_CTX *context = NULL;
        const char *reason;
        int r;

        *x = (Exchange){spec, address_format(address), .request_bytes_max = HELLO_BYTES_MAX};

        /* Load the certificates for each connection, so that a renewed one needs no restart. */
        r = tls_context_new(&spec->destination->tls, /* receiver= */ false, &context, error);
        if (r < 0)
                return r;

        r = socket_connect(address, patience_usec, &reason);
        if (r < 0)
                return r == -ECANCELED ? r : lose(x, reason, NULL, error);
        x->channel = channel_new(context, r, address->host, (ChannelLimits){HELLO_BYTES_MAX, patience_usec});

        hello_encode(target, spec, exchange_begin(x, CALL_HELLO));
        r = put_request(x, error);
        if (r >= 0)
                r = await_welcome(x, now_usec() + patience_usec, error);
        return r < 0 ? r : await_result(x, ret, error);
}

void exchange_done(Exchange *x) {
        Cursor answer;

        /* Once the goodbye is answered, the receiver has rolled back its transaction and released its locks. */
        if (x->welcomed && x->ended == 0) {
                exchange_begin(x, CALL_GOODBYE);
                if (put_request(x, NULL) >= 0)
                        (void) await_answer(x, now_usec() + GOODBYE_USEC, &answer, NULL);
        }

        channel_free(x->channel);
        free(x->receiver);
        buffer_done(&x->request);
        error_done(&x->spoiled_error);
        error_done(&x->ended_error);
        *x = (Exchange){};
}
