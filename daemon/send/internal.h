#pragma once

/* What the files that make up a delivery share. Everyone else uses send/sender.h. */

#include "apply/applier.h"
#include "apply/table_checkpoints.h"
#include "config/prep.h"
#include "ring/reader.h"
#include "schema/rule_change.h"
#include "send/async_commit.h"
#include "send/sender.h"
#include "server/backoff.h"
#include "source/source.h"

#define LOG_DOES_NOT_TELL "the log does not tell all that has happened to the rows of"

/* A shape in the ring, and what becomes of its changes. */
typedef struct Binding {
        const Table *shape;
        const PrepTable *prepared; /* NULL if the destination does not get the table */
        TableWriter writer;
} Binding;

typedef struct Skipper Skipper;

typedef enum SnapshotWaitState {
        SNAPSHOT_WAIT_NONE,
        SNAPSHOT_WAIT_STREAMING, /* batches go on, up to the snapshot */
        SNAPSHOT_WAIT_REACHED,
        SNAPSHOT_WAIT_CUT_SHORT, /* the stream cannot be brought that far */
} SnapshotWaitState;

/* The snapshot of a copy that waits for the stream; see snapshot_wait.c. */
typedef struct SnapshotWait {
        SnapshotWaitState state;
        Source *source;
        Position snapshot;
        uint64_t hopeful_usec; /* when more changes were last known to be on their way */
} SnapshotWait;

struct Sender {
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination; /* once the prep file is loaded, the one in `prepared` */
        SenderOptions options;
        const DestinationConfig *configured; /* the one in `config` */
        PreparedDestination prepared;

        ServerStatus *status;
        size_t index;
        DestinationRecord record;
        uint64_t synced_usec;
        Prep *prep;
        const PrepServer *tables;
        Backoff outage;

        RingReader *reader;
        bool reader_positioned; /* the reader stands at record.position */
        ExtractorRecord ring;   /* as last seen */
        Map bindings;           /* by the shape's address */

        Map open_bindings; /* by the table's id: the one that changes last went through */

        Applier applier;
        PendingCommits pending_commits;
        bool sink_is_spent;  /* it was left in the middle of a read, and must be opened again */
        uint64_t heard_usec; /* when the destination last answered */
        char *database;
        TableCheckpoints checkpoints;
        char *stored_checkpoints;
        bool snapshot_done; /* the ledger has been held against the prep file, and nothing is left to copy */

        uint64_t given_up;   /* if not 0, the table whose mend has just been refused */
        unsigned n_gave_way; /* how often in a row the copy has begun anew */
        bool copy_isolates;  /* the last copy has failed on a row, so the next goes through the sieve */
        bool prep_is_late;   /* the last copy has waited in vain for the prep file to follow a schema change */
        SnapshotWait copy_wait;

        Position schema_sync_at; /* from here on, schema_sync_catch_up() may have something to do */
        ErrorList notices;       /* to be logged once what they tell of is committed */

        bool replaying;         /* the last batch has failed, and is tried in another way */
        Position isolate_until; /* transactions up to here are applied row by row */
        Position alone_until;   /* and up to here each is committed by itself */
        Position stop_at;       /* if not 0, the batch ends here, since the next transaction fails */
        Position limit;         /* apply_limit_read(), as seen after the ring's end was */
        uint64_t due_usec;      /* sendintvl */
        Skipper *skipper;       /* NULL unless it has stopped on rows and is not past them yet */
};

/* For a table that has missed no change. One that is insertonly must get the inserts from before the snapshot too,
 * since the source may have deleted their rows, and without a key those can only come first. */
static inline TableState table_state_for_repair(const PrepTable *t, const TableCheckpoint *entry) {
        return t->rule.insert_only && entry->table->n_keys == 0 ? TABLE_TO_FILL : TABLE_TO_CHECK;
}

int sender_publish(Sender *d, Durability durability, Error *error);
/* Commits at the destination, with the ledger if that has changed. */
int sender_commit(Sender *d, Position position, Error *error);
/* Back to what is stored at the destination. */
void sender_rollback(Sender *d);
/* connect_destination(), and then takes up the parked rows. */
int sender_connect(Sender *d, bool afresh, Error *error);
void sender_disconnect(Sender *d);
/* Takes the last error out of the status. While rows are parked, their warning takes its place. */
void sender_clear_error(Sender *d);
/* Fills ERROR with MSG_NEEDS_RESYNC. WHY is as in "Destination D of S needs a resync: WHY." LABELS may be NULL. */
int sender_needs_resync(const Sender *d, char *const *labels, const char *why, Error *error);

/* connect.c */
/* Opens and claims the sink, and takes up its position and ledger. AFRESH says that those are to be replaced anyway. */
int connect_destination(Sender *d, bool afresh, Error *error);
/* Asks an idle destination for its position now and then, and disconnects if that has gone back. */
int connect_probe(Sender *d, Error *error);

/* resync_request.c */
/* Carries out a request to detach, resync or repair. Fails with MSG_NEEDS_RESYNC while the destination is detached. */
int resync_request_take_requests(Sender *d, Error *error);

/* batch.c */
void bindings_clear(Sender *d);
/* Brings d->limit up to date. Comes after each look at the ring's end, so that nothing newer than a pause slips by. */
void batch_read_limit(Sender *d);
/* Applies the next transactions as one. Returns 1 if the ring may have more, and 0 if it was read to its end. */
int batch_apply(Sender *d, uint64_t until_usec, Error *error);
/* Without the destination, passes over transactions that have nothing for it. Returns 1 at one that has, 0 at the end.
 */
int batch_skim(Sender *d, Error *error);

/* snapshot.c: brings the ledger in line with the prep file. Returns 1 once no table is left to copy, else 0. */
int snapshot_copy(Sender *d, uint64_t until_usec, Error *error);

/* snapshot_wait.c */
/* Takes SOURCE over. */
void snapshot_wait_begin(Sender *d, Source *source, Position snapshot);
/* After each batch while it is streaming. May wait a moment for the extractor. */
int snapshot_wait_advance(Sender *d, bool ring_has_more);
/* A batch has failed with ERROR. Returns true, having logged that, if the copy is to go ahead instead. */
bool snapshot_wait_pass_failure(Sender *d, Error *error);
void snapshot_wait_done(SnapshotWait *w);

/* schema_sync.c. No table of the sink may be open while one is altered. */
int schema_sync_alter(Sender *d, TableCheckpoint *entry, const Mapping *mapping, bool whole, Error *error);
void schema_sync_report(Sender *d, const Table *table, Buffer *report);
/* Whether the destination cannot rename tables, and has a later copy of another one under the name of TABLE. */
bool schema_sync_name_is_taken(const Sender *d, const TableCheckpoint *entry, const Table *table);
/* Whether hde may empty the table unasked. With copy = false or insertonly, it has rows that the source does not. */
bool schema_sync_may_replace_rows(const Sender *d, const PrepTable *t);
/* Fails with MSG_NEEDS_RESYNC if it may not. A table that the source has dropped lapses instead. */
int schema_sync_copy_again(Sender *d, TableCheckpoint *entry, Error *error);
/* Between batches: follows the definitions whose positions have been passed, and commits that. */
int schema_sync_catch_up(Sender *d, Error *error);
/* Gives the destination the types that TABLE needs. If that changes anything, the ledger asks for a commit. */
int schema_sync_types(Sender *d, const Table *table, Error *error);
/* After a rollback. The log says nothing when an enum gains a label. Returns 1 if the destination lacked any, and has
 * them now. */
int schema_sync_fetch_labels(Sender *d, Error *error);
/* Whether a failure with CODE may be due to a state that the source's table has left behind. */
bool schema_sync_may_be_past(const Sender *d, const TableCheckpoint *entry, const Table *shape, MessageCode code);
/* After a rollback: a change in SHAPE, which may be NULL, has failed with CODE. Returns 1 if that came of a schema
 * change and is mended now. */
int schema_sync_recover(Sender *d, const Table *shape, MessageCode code, Error *error);

/* skip.c */
int skip_take_request(Sender *d, Error *error);
/* Once what the destination holds is known: finishes or takes back a skip that was cut short. */
int skip_recover(Sender *d, Error *error);
/* mapping_apply(), but gives 0 for a change that is to be skipped, and lets a careful applier note a failure. */
int skip_map_change(Sender *d, TableWriter *writer, const Change *change, Change *ret, Error *error);
/* Whether anything was skipped since the last commit. The next must then come at the transaction's or table's end. */
bool skip_is_open(const Sender *d);
int skip_before_commit(Sender *d, Error *error);
int skip_after_commit(Sender *d, Error *error);
/* In its place, if the commit is sure to have failed. */
int skip_withdraw(Sender *d, Error *error);
void skip_rollback(Sender *d);
/* Lets a refusal lapse, with whatever was agreed to. */
int skip_forget(Sender *d, Error *error);
/* The sender is about to stop with ERROR. If hdectl skip can help, leaves it the rows, and names it in the hint. */
void skip_offer(Sender *d, IsolationResult *finding, Error *error);
/* The same for a repair of TABLE, whose rows can be skipped only in a copy. */
void skip_offer_resync(const Sender *d, const Table *table, Error *error);
void skip_done(Sender *d);
