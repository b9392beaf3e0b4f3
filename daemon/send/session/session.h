#pragma once

/* A sender's session with one destination: its record in the status file, its place in the ring, and its connection.
 * The copy and the stream both work through a session, and it knows of neither. */

#include "apply/applier.h"
#include "apply/table_checkpoints.h"
#include "config/prep.h"
#include "ring/reader.h"
#include "schema/rule_change.h"
#include "server/backoff.h"
#include "source/source.h"

/* How many commits may be waiting for the answer of a remote destination. */
#define PENDING_COMMITS_MAX 4

/* One definition of a table in the ring, and the writer that its changes go to. */
typedef struct Binding {
        const Table *shape;
        const PrepTable *prepared; /* NULL if the destination does not get the table */
        TableWriter writer;
} Binding;

/* How far the stream has been read, and how many changes that has delivered. */
typedef struct StreamProgress {
        Position position;
        uint64_t address, n_changes;
} StreamProgress;

/* A commit that the destination has not yet reported durable. Until then it is not entered in the status file, so it
 * frees no part of the ring and does not show as delivered. */
typedef struct PendingCommit {
        Position stored; /* the position that it stores at the destination */
        uint64_t n_written, n_conflicts;
        StreamProgress progress; /* what the record advances to; all zero for a commit that is not a batch's */
        uint64_t sent_usec;
} PendingCommit;

typedef struct Skipper Skipper;

typedef struct Session {
        const Config *config;
        const ServerConfig *server;
        const DestinationConfig *destination; /* once the prep file is loaded, the one in `prepared` */
        bool drain, pooled;                   /* see SenderOptions */
        const DestinationConfig *configured;  /* the one in `config` */
        PreparedDestination prepared;

        ServerStatus *status;
        size_t index; /* of the destination's record in the status file */
        DestinationRecord record;
        uint64_t synced_usec;
        Prep *prep;
        const PrepServer *tables;
        Backoff outage;
        uint64_t epoch; /* incremented by each disconnection and new prep file, which invalidate a planned copy */

        RingReader *reader;
        bool reader_positioned; /* the reader stands at record.position */
        ExtractorRecord ring;   /* as last seen */
        Map bindings;           /* by the address of their table definition */
        Map open_bindings;      /* by the table's id: the binding that its changes last went through */

        Applier applier;
        PendingCommit pending[PENDING_COMMITS_MAX]; /* the oldest first */
        size_t n_pending;
        uint64_t round_trip_usec; /* how long the last commit was pending */
        bool sink_is_spent;       /* the sink was left in the middle of a read, and must be opened again */
        uint64_t heard_usec;      /* when the destination last answered */
        uint64_t n_connections;
        char *database;
        TableCheckpoints checkpoints;
        StoredCheckpoints stored_checkpoints; /* as the destination has them */
        bool snapshot_done; /* the checkpoints have been compared with the prep file, and the stream may go on */

        /* For tables that are copied in ranges; see send/background.c. */
        bool uses_jobs;
        bool jobs_are_running;       /* some range has, or is about to get, a snapshot that it has not landed with */
        bool jobs_must_stop;         /* the stream cannot go on until they have */
        bool is_landing;             /* the changes that are being written are only for the ranges that are landing */
        Position last_ranged_change; /* the latest transaction that has had anything for such a table */
        uint64_t colliding_table;    /* the batch has written to this table, whose ranges may collide; or 0 */

        uint64_t refused_revision; /* definitions up to this revision are left out if a later one follows */
        ErrorList notices;         /* to be logged once the work that they report is committed */
        Skipper *skipper;          /* NULL unless the sender has stopped on rows and is not past them yet */
} Session;

/* The state in which to repair a table that has missed no change. An insertonly table must also get the inserts from
 * before the snapshot, since the source may have deleted those rows. If it has no key, those inserts must be applied
 * before the repair. */
static inline TableState table_state_for_repair(const PrepTable *t, const TableCheckpoint *entry) {
        return t->rule.insert_only && entry->table->n_keys == 0 ? TABLE_TO_FILL : TABLE_TO_CHECK;
}

/* Whether ENTRY is an insertonly table that is copied in ranges. Starting it over would skip inserts that only the ring
 * still has, so the stream alters it like any other table, and its ranges wait for that. */
static inline bool ranged_table_is_archive(const Session *s, const TableCheckpoint *entry) {
        return entry->state == TABLE_COPYING && entry->ranges->gets_all_changes &&
               sink_has(s->applier.sink, SINK_TABLES);
}

/* Whether the stream has passed all schema events of the prep file. */
static inline bool session_has_passed_prep(const Session *s) {
        return s->ring.schema_revision >= s->tables->revision && s->record.position >= s->ring.schema_position;
}

/* Takes the destination's lock and publishes that it is connecting. The caller has filled in the members up to
 * `pooled`. INDEX is where the record was last seen, or 0. */
int session_open(Session *s, size_t index, Error *error);
/* Frees a disconnected session. Releases the lock, and leaves the status as it is. */
void session_done(Session *s);

/* Writes the record to the status file. The file is also synced at intervals, whatever DURABILITY says. */
int session_publish(Session *s, Durability durability, Error *error);
/* Takes the last error out of the status. While rows are parked, their warning takes its place. */
void session_clear_error(Session *s);
/* Updates the record's count of parked rows, and their warning in the status. With ALWAYS_SHOW the warning is
 * written even if the count is unchanged. */
void session_count_parked(Session *s, bool always_show);
/* Ends any outage. Called after an operation has succeeded. */
void session_end_outage(Session *s);
/* Fills ERROR with MSG_NEEDS_RESYNC. WHY is as in "Destination D of S needs a resync: WHY." LABELS may be NULL. */
int session_needs_resync(const Session *s, char *const *labels, const char *why, Error *error);

/* Finds the ring's present end, and loads the prep file if it has changed. */
int session_refresh(Session *s, Error *error);
/* Puts the reader at the record's position, unless it is there. The ring may have been rewound meanwhile, so the caller
 * checks reader_positioned afterwards. */
int session_position_reader(Session *s, Error *error);
/* Closes all the table writers that the stream has opened, and drops what they have not written. */
void session_clear_bindings(Session *s);
/* Writes what those writers hold, and closes them. */
int session_close_writers(Session *s, Error *error);
