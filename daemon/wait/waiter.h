#pragma once

/* Finds out whether destinations have caught up, or else why not, and polls for that. Every command that waits for a
 * sender does so with waiter_run(). The commands differ only in when they give up, which their WaitPolicy decides. */

#include "wait/schema_lag.h"

/* What a destination lacks. If several apply, the first is reported. */
typedef enum LagCause {
        LAG_NONE,
        LAG_REQUEST,   /* the sender has yet to take up a resync, a repair, a retry or a purge, or to heal it */
        LAG_DETACHED,  /* the ring no longer keeps the destination's changes, which needs the operator */
        LAG_COPY,      /* a table has yet to be copied */
        LAG_SENDER,    /* the ring has changes that the destination lacks */
        LAG_EXTRACTOR, /* the destination has all of the ring, but the ring lacks changes or a schema change */
        LAG_RESTORED,  /* the destination has less than its sender believes */
} LagCause;

typedef enum WorkerHealth {
        HEALTH_WORKING,
        HEALTH_HELD_UP, /* it is running, but is connecting, retrying, or blocked by a full ring */
        HEALTH_ABSENT,  /* it is not running, and might go on if it were started */
        HEALTH_FAILED,  /* it has stopped on an error that needs the operator */
} WorkerHealth;

typedef struct Lag {
        LagCause cause;
        /* The destination that this is about. Of several that lag, it is the first whose sender has failed, or else the
         * first. Its index is 0 if there is none, or if the status file has no record of it yet. */
        DestinationEntry entry;
        WorkerHealth extractor, sender;
        bool needs_extractor; /* the ring has not reached the goal, or lacks a schema change */
} Lag;

typedef struct Waiter {
        /* The caller fills these in. */
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination; /* NULL for all that the server sends to */
        Position goal;                        /* 0 to wait only for requests and copies */
        SchemaLag schema;
        bool with_schema_events; /* also wait for the events of the present prep file, even if they follow the goal */
        /* Do not rely on the status file alone, but ask each destination for its position. */
        bool detect_restore;

        /* waiter_open() sets these, and each poll loads the prep file again if it has changed. */
        Prep *prep;
        const PrepServer *tables;
        ServerStatus *status; /* NULL if the server has never had a table; there is then nothing to poll */

        /* As of the last poll. */
        ExtractorRecord ring;
        Lag lag;
        char *asking; /* the destination whose answer the poll was waiting for when it was interrupted */

        /* The stamps that the source's objects have had since the goal. A mirror may have any of them, since it would
         * never have the latest while DDL goes on. */
        uint64_t *stamps;
        size_t n_stamps;
        Position stamps_goal;

        char **restored; /* the destinations that were found restored */
        bool knows_first_turn;
        uint64_t
                first_turn_usec; /* the sender's turn_usec at the first poll; only compared, as the clock may go back */
} Waiter;

/* With detect_restore, this opens the status file for writing. */
int waiter_open(Waiter *w, Error *error);
void waiter_done(Waiter *w);

/* Updates w->lag. */
int waiter_poll(Waiter *w, Error *error);
/* Like waiter_poll(). Call it before making a request, so that a failure of the sender from before the request is not
 * taken for its result. */
int waiter_poll_before_request(Waiter *w, Error *error);
/* Whether W waits for the destination of ENTRY. */
bool waiter_covers(const Waiter *w, const DestinationEntry *entry);

enum {
        WAIT_OVER,
        WAIT_PAUSE,     /* poll again after a short pause */
        WAIT_POLL_AGAIN /* poll again at once */
};

/* Is called after each poll. Returns one of the values above, or an error to give up. */
typedef int (*WaitPolicy)(Waiter *w, void *userdata, Error *error);

/* Polls until POLICY ends the wait. No pause goes past WAKE_USEC, so that POLICY can enforce that as a deadline. */
int waiter_run(Waiter *w, WaitPolicy policy, void *userdata, uint64_t wake_usec, Error *error);
