#pragma once

/* Opens the driver for an admitted sender, and carries requests and answers between the two. */

#include "log/trace.h"
#include "receive/peer.h"

/* The state that all relays share. */
typedef struct Commons {
        MemoryBudget budget;
        /* Counters that the trace's thread reads and resets. */
        _Atomic uint64_t n_changes, bytes;
} Commons;

typedef struct Relay {
        const ReceivePeer *caller;
        const Config *config;
        const DestinationConfig *target;
        Commons *commons;
        /* Called before a claim, to end the sender's earlier sessions. With JOINS it ends none, and only notes that the
         * next claim must end this one. */
        int (*take_over)(void *userdata, bool joins, Error *error);
        void *userdata;

        _Atomic Stage stage; /* STAGE_SOURCE while it waits for the rest of a transaction */
} Relay;

/* Returns 0 once the sender has said goodbye. The driver is closed on return. ERROR is filled only if that could not be
 * opened. */
int relay_run(Relay *s, Error *error);
