#pragma once

/* A session serves one admitted sender. It has a thread of its own, because drivers block. Only the main thread starts
 * and frees a session. */

#include <pthread.h>

#include "receive/relay.h"

typedef struct Session Session;

typedef struct SessionList {
        pthread_mutex_t lock;
        Session **sessions;
        size_t n_sessions;
        uint64_t n_started;
        Commons commons;
        int ended_fd; /* an eventfd that a session writes to when it is over */
} SessionList;

int session_list_init(SessionList *list);
/* The list must have no session left. */
void session_list_done(SessionList *list);

/* On success, the session owns all that CALLER held. CONFIG must outlive the session. */
int session_start(SessionList *list, ReceivePeer *caller, const Config *config, const DestinationConfig *target);
/* Tells the session to roll back, send WHY to the sender, and end. Does not wait. */
void session_dismiss(Session *s, int r, const Error *why);
bool session_is_over(const Session *s);
/* Waits for the session to end, and takes it off the list. Fills RET_TROUBLE if it ended with an error. */
void session_free(Session *s, Error *ret_trouble);

const Relay *session_relay(const Session *s);

/* Fills ERROR with what senders are told when the receiver stops. */
int refuse_for_stop(Error *error);
