#pragma once

/* An admitted sender, served by a thread of its own, since drivers block. Only the main thread starts and frees a
 * session. */

#include <pthread.h>

#include "receive/relay.h"

typedef struct Session Session;

typedef struct DestinationList {
        pthread_mutex_t lock;
        Session **sessions;
        size_t n_sessions;
        uint64_t n_started;
        Commons commons;
        int ended_fd; /* an eventfd that a session writes to when it is over */
} DestinationList;

int roster_init(DestinationList *roster);
/* It has no session left. */
void roster_done(DestinationList *roster);

/* On success it has taken all of CALLER. CONFIG must outlive the session. */
int session_start(DestinationList *roster, ReceivePeer *caller, const Config *config, const DestinationConfig *target);
/* Has it roll back, tell the sender WHY, and end. Does not wait. */
void session_dismiss(Session *s, int r, const Error *why);
bool session_is_over(const Session *s);
/* Waits for its end, and takes it off the roster. RET_TROUBLE is filled if that was not in good order. */
void session_free(Session *s, Error *ret_trouble);

const Relay *session_relay(const Session *s);

/* What senders are told when the receiver stops. */
int refuse_for_stop(Error *error);
