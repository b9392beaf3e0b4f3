#pragma once

/* A server and one of its destinations, as a command sees them that needs the workers to get somewhere. */

#include "apply/parked_rows.h"
#include "config/prep.h"
#include "send/sender.h"

typedef enum Obstacle {
        OBSTACLE_NONE,
        OBSTACLE_BEHIND, /* nothing that the workers will not get past by themselves */
        OBSTACLE_EXTRACTOR,
        OBSTACLE_NO_SENDER,
        OBSTACLE_AWAY,
        OBSTACLE_COPYING,
        OBSTACLE_FAILED, /* the sender has stopped on an error, or the destination has gone back without its knowing */
        OBSTACLE_NO_TABLES, /* the destination is a log of changes, and cannot be read back */
        OBSTACLE_DETACHED,  /* the ring has gone on without it */
} Obstacle;

typedef struct CatchUp {
        /* The caller's. */
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination;
        bool (*pool_runs)(const ServerConfig *server); /* under sendmst: whether destinations get turns */
        bool supervised;                               /* a node master may start the sender */
        bool may_send;                                 /* if no sender runs, this process does its work */
        const char *request;                           /* the verb for what it asks of the sender: "repair" */

        char *name; /* SERVER:DEST */
        ServerStatus *status;
        Prep *prep;
        const PrepServer *tables;
        Sender *own;
        bool has_sent;
        uint64_t turn_before_usec; /* the sender's last before a repair was asked for; the clock may go back */

        /* From the last look. */
        ExtractorRecord ring;
        DestinationEntry entry;
        Obstacle obstacle;
} CatchUp;

int catch_up_open(CatchUp *p, Error *error);
void catch_up_done(CatchUp *p);

/* Until the destination has all its tables, and all transactions up to GOAL. Fails, with p->obstacle set, if something
 * has stood in the way for more than a moment. Takes up a new prep file. */
int catch_up_await(CatchUp *p, Position goal, Error *error);
/* Has the tables with these LABELS mended, or all afresh if there are none, and waits for that. */
int catch_up_repair(CatchUp *p, char *const *labels, Error *error);
/* These come before and after any other request of send/resync_request.h. The second waits until it has been carried
 * out. */
int catch_up_begin_request(CatchUp *p, Error *error);
int catch_up_await_request(CatchUp *p, Error *error);
/* Reads what the destination has stored, which is nothing if that is of another initialisation. With ONLY_TABLES, gives
 * -EOPNOTSUPP and no message for a log of changes. */
int catch_up_read_checkpoints(const CatchUp *p, bool only_tables, TableCheckpoints *ret, Position *ret_stored,
                              Error *error);
/* Leaves the destination to a sender again. */
void catch_up_stop_sending(CatchUp *p);
