#pragma once

/* A sender delivers one server's ring to one destination, exactly once: a first copy, then batches of changes. */

#include "server/backoff.h"
#include "state/server_status.h"

typedef struct Sender Sender;

typedef struct SenderOptions {
        bool drain; /* an unreachable source or destination is an error, and sendintvl is ignored */
        /* One turn of a pooled sender: connect only if the ring has changes for the destination. */
        bool pooled;
        size_t index;          /* where its record was last seen, or 0; this saves a search through thousands */
        Recurrence recurrence; /* the failures that earlier turns have counted */
} SenderOptions;

typedef enum SenderResult {
        SENDER_BUSY,   /* there may be more to do at once */
        SENDER_IDLE,   /* all that the ring had is delivered, or is left for later by sendintvl */
        SENDER_OUTAGE, /* the source or the destination is unreachable, which has been logged */
} SenderResult;

/* Takes the destination's lock. Borrows the configuration. */
int sender_open(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                SenderOptions options, Sender **ret, Error *error);
/* Releases the lock, and leaves the status as it is. */
Sender *sender_free(Sender *sender);
DEFINE_CLEANUP(Sender *, sender_free)

/* Switches to a reloaded configuration. The old one may be freed afterwards. */
void sender_reconfigure(Sender *sender, const Config *config, const ServerConfig *server,
                        const DestinationConfig *destination);

/* Applies one batch, or copies tables. Returns a SenderResult soon after UNTIL_USEC, but never inside a transaction,
 * a small table or a range. After an error, the caller must call sender_finish() and take no further step. */
int sender_step(Sender *sender, uint64_t until_usec, Error *error);
/* Called after SENDER_IDLE or SENDER_OUTAGE. Waits until another step may have something to do. */
int sender_wait(Sender *sender, Error *error);

const DestinationRecord *sender_record(const Sender *sender);
const Backoff *sender_outage(const Sender *sender);
/* Whether no table is left to copy. */
bool sender_snapshot_is_done(const Sender *sender);
/* Whether the sender is recovering from a failed batch, or holds a snapshot. That work would be lost if it ended
 * now. */
bool sender_is_replaying(const Sender *sender);
/* The position up to which the ring was complete when the sender last checked. */
Position sender_ring_position(const Sender *sender);

/* Writes STATE to the status file. If ERROR is not NULL, writes the state and message for that error instead. */
void sender_finish(Sender *sender, WorkerState state, const Error *error);
