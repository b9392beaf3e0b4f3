#pragma once

/* The sender's end of a connection to a receiver: requests go out, and answers are matched with them. */

#include "sink/remote/protocol.h"
#include "wire/channel.h"

typedef struct Exchange {
        const SinkSpec *spec;
        char *receiver; /* HOST:PORT */
        Channel *channel;
        bool welcomed;
        uint64_t request_bytes_max;
        Buffer request;

        size_t n_ahead;   /* commits that were sent and are not yet answered */
        size_t n_durable; /* of the answered ones, those that the caller has not yet been told of */

        /* A request that was not waited for has failed. */
        int spoiled;
        Error spoiled_error;
        bool commit_failed; /* and so has one of those commits, which only a rollback gets past */
        /* The connection is of no more use, and every call fails like this. */
        int ended;
        Error ended_error;
} Exchange;

/* Connects, and is then as exchange_call() for CALL_HELLO. */
int exchange_open(Exchange *x, const SinkSpec *spec, const Address *address, const char *target, Cursor *ret,
                  Error *error);
void exchange_done(Exchange *x);

/* Begins a request, for its fields to be added. One of the next four sends it. */
Buffer *exchange_begin(Exchange *x, CallType type);
/* Waits for its answer, and returns the call's result. What else that holds is left in RET, which may be NULL. */
int exchange_call(Exchange *x, Cursor *ret, Error *error);
/* For one that gets no answer. Fails if an earlier one is known to have failed. */
int exchange_stream(Exchange *x, Error *error);
/* The same, but it leaves at once. */
int exchange_stream_now(Exchange *x, Error *error);
int exchange_commit(Exchange *x, Error *error);
/* A whole call of a flush or a rollback of either kind, after which the receiver may take writes again. If it does not,
 * the next answer says so. */
int exchange_recover(Exchange *x, CallType type, Error *error);
/* As SinkOps.durable(). */
int exchange_durable(Exchange *x, int wake_fd, uint64_t until_usec, Error *error);

/* Ends the connection unless all of an answer was taken, and was good. */
int exchange_check_answer(Exchange *x, const Cursor *answer, Error *error);
