#pragma once

/* The sending of one server's ring to one destination: first copy, then batches, exactly once. */

#include "flow/outage.h"
#include "queue/server_status.h"

typedef struct Delivery Delivery;

typedef struct DeliveryOptions {
        bool drain;            /* a peer that is away is an error, and sendintvl does not count */
        bool pooled;           /* one turn among many: contact the destination only if there is something for it */
        size_t index;          /* where its record was last seen, or 0; this saves a search through thousands */
        Recurrence recurrence; /* as the last turn has left it */
} DeliveryOptions;

typedef enum DeliveryResult {
        DELIVERY_BUSY,   /* there may be more to do at once */
        DELIVERY_IDLE,   /* all that the ring had is delivered, or is left for later by sendintvl */
        DELIVERY_OUTAGE, /* a peer is away; that has been logged */
} DeliveryResult;

/* Takes the destination's lock. Borrows the configuration. */
int delivery_open(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                  DeliveryOptions options, Delivery **ret, Error *error);
/* Lets go of the lock, and leaves the status as it is. */
Delivery *delivery_free(Delivery *d);
DEFINE_CLEANUP(Delivery *, delivery_free)

/* Goes on with a configuration that was loaded again; the old one may be freed after this. */
void delivery_reconfigure(Delivery *d, const Config *config, const ServerConfig *server,
                          const DestinationConfig *destination);

/* Does one batch, or copies tables. It ends soon after UNTIL_USEC, but never inside a transaction or a table. Returns
 * a DeliveryResult. After an error, only delivery_finish() is left. */
int delivery_step(Delivery *d, uint64_t until_usec, Error *error);
/* After DELIVERY_IDLE or DELIVERY_OUTAGE: until another step is worth it. */
int delivery_wait(Delivery *d, Error *error);

const DestinationRecord *delivery_record(const Delivery *d);
const Outage *delivery_outage(const Delivery *d);
/* Whether no table is left to copy. */
bool delivery_is_planned(const Delivery *d);
/* Whether it has learnt how to get past a failure, or holds a snapshot, either of which would be lost if it ended now.
 */
bool delivery_is_replaying(const Delivery *d);
/* The position up to which the ring was complete at the last look. */
Position delivery_ring_position(const Delivery *d);

/* Leaves STATE in the status file, or, if ERROR is not NULL, the state and message that go with that. */
void delivery_finish(Delivery *d, WorkerState state, const Error *error);
