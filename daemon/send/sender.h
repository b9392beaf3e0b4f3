#pragma once

/* The sending of one server's ring to one destination: first copy, then batches, exactly once. */

#include "server/backoff.h"
#include "state/server_status.h"

typedef struct Sender Sender;

typedef struct SenderOptions {
        bool drain;            /* a peer that is away is an error, and sendintvl does not count */
        bool pooled;           /* one turn among many: contact the destination only if there is something for it */
        size_t index;          /* where its record was last seen, or 0; this saves a search through thousands */
        Recurrence recurrence; /* as the last turn has left it */
} SenderOptions;

typedef enum SenderResult {
        SENDER_BUSY,   /* there may be more to do at once */
        SENDER_IDLE,   /* all that the ring had is delivered, or is left for later by sendintvl */
        SENDER_OUTAGE, /* a peer is away; that has been logged */
} SenderResult;

/* Takes the destination's lock. Borrows the configuration. */
int sender_open(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                SenderOptions options, Sender **ret, Error *error);
/* Lets go of the lock, and leaves the status as it is. */
Sender *sender_free(Sender *sender);
DEFINE_CLEANUP(Sender *, sender_free)

/* Goes on with a configuration that was loaded again; the old one may be freed after this. */
void sender_reconfigure(Sender *sender, const Config *config, const ServerConfig *server,
                        const DestinationConfig *destination);

/* Does one batch, or copies tables. It ends soon after UNTIL_USEC, but never inside a transaction or a table. Returns
 * a SenderResult. After an error, only sender_finish() is left. */
int sender_step(Sender *sender, uint64_t until_usec, Error *error);
/* After SENDER_IDLE or SENDER_OUTAGE: until another step is worth it. */
int sender_wait(Sender *sender, Error *error);

const DestinationRecord *sender_record(const Sender *sender);
const Backoff *sender_outage(const Sender *sender);
/* Whether no table is left to copy. */
bool sender_snapshot_is_done(const Sender *sender);
/* Whether it has learnt how to get past a failure, or holds a snapshot, either of which would be lost if it ended now.
 */
bool sender_is_replaying(const Sender *sender);
/* The position up to which the ring was complete at the last look. */
Position sender_ring_position(const Sender *sender);

/* Leaves STATE in the status file, or, if ERROR is not NULL, the state and message that go with that. */
void sender_finish(Sender *sender, WorkerState state, const Error *error);
