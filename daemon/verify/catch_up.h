#pragma once

/* For commands that need one destination to catch up, or its sender to carry out a request. Waits for the workers, says
 * why they make no progress, and can run the sender itself if none is running. */

#include "apply/parked_rows.h"
#include "send/sender.h"
#include "wait/waiter.h"

typedef enum Obstacle {
        OBSTACLE_NONE,
        OBSTACLE_BEHIND, /* the workers only need more time */
        OBSTACLE_EXTRACTOR,
        OBSTACLE_NO_SENDER,
        OBSTACLE_UNREACHABLE,
        OBSTACLE_COPYING,
        OBSTACLE_FAILED,    /* the sender has stopped on an error, or has not noticed a restore */
        OBSTACLE_NO_TABLES, /* the destination is a log of changes, and cannot be read back */
        OBSTACLE_DETACHED,  /* the ring no longer keeps changes for the destination */
} Obstacle;

typedef struct CatchUp {
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination;
        bool supervised;     /* a node master may start the sender */
        bool may_send;       /* if no sender runs, this process does its work */
        const char *request; /* the verb for what the command asks of the sender: "repair" */

        char *name; /* SERVER:DEST */
        Waiter waiter;
        Obstacle obstacle; /* as of the last poll */
        Sender *own;       /* the sender that runs in this process */
        bool has_sent;     /* such a sender has run */
} CatchUp;

/* Returns a CatchUp that is not yet opened. Without a REQUEST, it only watches the sender. */
CatchUp catch_up_of(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                    const char *request);
int catch_up_open(CatchUp *p, Error *error);
void catch_up_done(CatchUp *p);

/* Waits until the destination has all its tables, and all transactions up to GOAL. Fails, with p->obstacle set, if the
 * workers are stopped or blocked for more than a few seconds. Loads the prep file again if it has changed. */
int catch_up_await(CatchUp *p, Position goal, Error *error);
/* Under "follow", waits until the extractor has taken up the source's present schema. Gives up in silence if it cannot,
 * since the next step then says why. Fails only if it is cancelled. */
int catch_up_await_schema(CatchUp *p);
/* Has the sender repair the tables with these LABELS, and waits for that. Without labels, it repairs all tables and
 * goes on from the end of the ring. */
int catch_up_repair(CatchUp *p, char *const *labels, Error *error);
/* These come before and after any other request of send/resync_request.h. The second waits until it has been carried
 * out. */
int catch_up_begin_request(CatchUp *p, Error *error);
int catch_up_await_request(CatchUp *p, Error *error);
/* Reads what the destination has stored, and ignores it if it belongs to another initialisation. With ONLY_TABLES,
 * gives -EOPNOTSUPP and no message for a log of changes. */
int catch_up_read_checkpoints(const CatchUp *p, bool only_tables, TableCheckpoints *ret, Position *ret_stored,
                              Error *error);
/* Stops doing the sender's work in this process, so that a real sender can start. */
void catch_up_stop_sending(CatchUp *p);
