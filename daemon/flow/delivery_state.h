#pragma once

/* What the files that make up a delivery share. Everyone else uses flow/delivery.h. */

#include "flow/applier.h"
#include "flow/delivery.h"
#include "flow/flights.h"
#include "flow/ledger.h"
#include "flow/outage.h"
#include "flow/rule_change.h"
#include "queue/ring_reader.h"
#include "settings/prep.h"
#include "source/source.h"

#define LOG_DOES_NOT_TELL "the log does not tell all that has happened to the rows of"

/* A shape in the ring, and what becomes of its changes. */
typedef struct Binding {
        const Table *shape;
        const PrepTable *prepared; /* NULL if the destination does not get the table */
        Lane lane;
} Binding;

typedef struct Skipper Skipper;

typedef enum CopyWaitState {
        COPY_WAIT_NONE,
        COPY_WAIT_STREAMING, /* batches go on, up to the snapshot */
        COPY_WAIT_REACHED,
        COPY_WAIT_CUT_SHORT, /* the stream cannot be brought that far */
} CopyWaitState;

/* The snapshot of a copy that waits for the stream; see copy_wait.c. */
typedef struct CopyWait {
        CopyWaitState state;
        Source *source;
        Position snapshot;
        uint64_t hopeful_usec; /* when more changes were last known to be on their way */
} CopyWait;

struct Delivery {
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination; /* once the prep file is loaded, the one in `prepared` */
        DeliveryOptions options;
        const DestinationConfig *configured; /* the one in `config` */
        PreparedDestination prepared;

        ServerStatus *status;
        size_t index;
        DestinationRecord record;
        uint64_t synced_usec;
        Prep *prep;
        const PrepServer *tables;
        Outage outage;

        RingReader *reader;
        bool placed;          /* the reader stands at record.position */
        ExtractorRecord ring; /* as last seen */
        Map bindings;         /* by the shape's address */

        Map open_bindings; /* by the table's id: the one that changes last went through */

        Applier applier;
        Flights flights;
        bool sink_is_spent;  /* it was left in the middle of a read, and must be opened again */
        uint64_t heard_usec; /* when the destination last answered */
        char *database;
        Ledger ledger;
        char *stored_ledger;
        bool planned; /* the ledger has been held against the prep file, and nothing is left to copy */

        uint64_t given_up;   /* if not 0, the table whose mend has just been refused */
        unsigned n_gave_way; /* how often in a row the copy has begun anew */
        bool copy_isolates;  /* the last copy has failed on a row, so the next goes through the sieve */
        bool prep_is_late;   /* the last copy has waited in vain for the prep file to follow a schema change */
        CopyWait copy_wait;

        Position reshape_at; /* from here on, reshape_catch_up() may have something to do */
        ErrorList notices;   /* to be logged once what they tell of is committed */

        bool replaying;         /* the last batch has failed, and is tried in another way */
        Position careful_until; /* transactions up to here are applied row by row */
        Position alone_until;   /* and up to here each is committed by itself */
        Position stop_at;       /* if not 0, the batch ends here, since the next transaction fails */
        Position limit;         /* gate_limit(), as seen after the ring's end was */
        uint64_t due_usec;      /* sendintvl */
        Skipper *skipper;       /* NULL unless it has stopped on rows and is not past them yet */
};

/* For a table that has missed no change. One that is insertonly must get the inserts from before the snapshot too,
 * since the source may have deleted their rows, and without a key those can only come first. */
static inline Standing standing_for_repair(const PrepTable *t, const LedgerEntry *entry) {
        return t->rule.insert_only && entry->table->n_keys == 0 ? STANDING_TO_FILL : STANDING_SUSPECT;
}

int delivery_publish(Delivery *d, Durability durability, Error *error);
/* Commits at the destination, with the ledger if that has changed. */
int delivery_commit(Delivery *d, Position position, Error *error);
/* Back to what is stored at the destination. */
void delivery_rollback(Delivery *d);
/* resume_connect(), and then takes up the parked rows. */
int delivery_connect(Delivery *d, bool afresh, Error *error);
void delivery_disconnect(Delivery *d);
/* Takes the last error out of the status. While rows are parked, their warning takes its place. */
void delivery_clear_error(Delivery *d);
/* Fills ERROR with MSG_NEEDS_RESYNC. WHY is as in "Destination D of S needs a resync: WHY." LABELS may be NULL. */
int delivery_needs_resync(const Delivery *d, char *const *labels, const char *why, Error *error);

/* resume.c */
/* Opens and claims the sink, and takes up its position and ledger. AFRESH says that those are to be replaced anyway. */
int resume_connect(Delivery *d, bool afresh, Error *error);
/* Asks an idle destination for its position now and then, and disconnects if that has gone back. */
int resume_probe(Delivery *d, Error *error);

/* renewal.c */
/* Carries out a request to detach, resync or repair. Fails with MSG_NEEDS_RESYNC while the destination is detached. */
int renewal_take_requests(Delivery *d, Error *error);

/* batch.c */
void bindings_clear(Delivery *d);
/* Brings d->limit up to date. Comes after each look at the ring's end, so that nothing newer than a pause slips by. */
void batch_look_at_gate(Delivery *d);
/* Applies the next transactions as one. Returns 1 if the ring may have more, and 0 if it was read to its end. */
int batch_apply(Delivery *d, uint64_t until_usec, Error *error);
/* Without the destination, passes over transactions that have nothing for it. Returns 1 at one that has, 0 at the end.
 */
int batch_skim(Delivery *d, Error *error);

/* first_copy.c: brings the ledger in line with the prep file. Returns 1 once no table is left to copy, else 0. */
int first_copy(Delivery *d, uint64_t until_usec, Error *error);

/* copy_wait.c */
/* Takes SOURCE over. */
void copy_wait_begin(Delivery *d, Source *source, Position snapshot);
/* After each batch while it is streaming. May wait a moment for the extractor. */
int copy_wait_advance(Delivery *d, bool ring_has_more);
/* A batch has failed with ERROR. Returns true, having logged that, if the copy is to go ahead instead. */
bool copy_wait_pass_failure(Delivery *d, Error *error);
void copy_wait_done(CopyWait *w);

/* reshape.c. No table of the sink may be open while one is altered. */
int reshape(Delivery *d, LedgerEntry *entry, const Route *route, bool whole, Error *error);
void reshape_report(Delivery *d, const Table *table, Buffer *report);
/* Whether the destination cannot rename tables, and has a later copy of another one under the name of TABLE. */
bool reshape_name_is_taken(const Delivery *d, const LedgerEntry *entry, const Table *table);
/* Whether hde may empty the table unasked. With copy = false or insertonly, it has rows that the source does not. */
bool reshape_may_replace_rows(const Delivery *d, const PrepTable *t);
/* Fails with MSG_NEEDS_RESYNC if it may not. A table that the source has dropped lapses instead. */
int reshape_copy_again(Delivery *d, LedgerEntry *entry, Error *error);
/* Between batches: follows the definitions whose positions have been passed, and commits that. */
int reshape_catch_up(Delivery *d, Error *error);
/* Gives the destination the types that TABLE needs. If that changes anything, the ledger asks for a commit. */
int reshape_types(Delivery *d, const Table *table, Error *error);
/* After a rollback. The log says nothing when an enum gains a label. Returns 1 if the destination lacked any, and has
 * them now. */
int reshape_fetch_labels(Delivery *d, Error *error);
/* Whether a failure with CODE may be due to a state that the source's table has left behind. */
bool reshape_may_be_past(const Delivery *d, const LedgerEntry *entry, const Table *shape, MessageCode code);
/* After a rollback: a change in SHAPE, which may be NULL, has failed with CODE. Returns 1 if that came of a schema
 * change and is mended now. */
int reshape_recover(Delivery *d, const Table *shape, MessageCode code, Error *error);

/* skip.c */
int skip_take_request(Delivery *d, Error *error);
/* Once what the destination holds is known: finishes or takes back a skip that was cut short. */
int skip_recover(Delivery *d, Error *error);
/* route_change(), but gives 0 for a change that is to be skipped, and lets a careful applier note a failure. */
int skip_route(Delivery *d, Lane *lane, const Change *change, Change *ret, Error *error);
/* Whether anything was skipped since the last commit. The next must then come at the transaction's or table's end. */
bool skip_is_open(const Delivery *d);
int skip_before_commit(Delivery *d, Error *error);
int skip_after_commit(Delivery *d, Error *error);
/* In its place, if the commit is sure to have failed. */
int skip_withdraw(Delivery *d, Error *error);
void skip_rollback(Delivery *d);
/* Lets a refusal lapse, with whatever was agreed to. */
int skip_forget(Delivery *d, Error *error);
/* The sender is about to stop with ERROR. If hdectl skip can help, leaves it the rows, and names it in the hint. */
void skip_offer(Delivery *d, Finding *finding, Error *error);
/* The same for a repair of TABLE, whose rows can be skipped only in a copy. */
void skip_offer_resync(const Delivery *d, const Table *table, Error *error);
void skip_done(Delivery *d);
