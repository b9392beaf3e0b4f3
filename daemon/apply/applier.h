#pragma once

/* Writes mapped changes to a sink: normally merged into sets, and after a failure through the isolator, which finds
 * the failing row. */

#include "apply/compact.h"
#include "apply/isolate.h"
#include "apply/loop_guard.h"
#include "apply/parking.h"
#include "schema/mapping.h"

/* A mapping, and the open destination table that its changes are written to. */
typedef struct TableWriter {
        Mapping *mapping;
        CompactTable merge;
        uint64_t n_rollbacks; /* the isolator's count when the table was opened */
        Position copied;      /* what table_checkpoint_copied() gives for the table once its changes are committed */
        bool may_park;        /* false if copying the table again would get past a refusal */
} TableWriter;

typedef struct Applier {
        Sink *sink;
        Parking *parking;    /* NULL until the destination's position is known */
        char **own_refusals; /* at a mirror: the messages of refusals that no mirrored object has caused */
        Compactor compactor;
        Isolator isolator;
        LoopGuard loop_guard;
        bool isolating_errors; /* changes go through the isolator */
        bool guessed;          /* a table was opened without waiting for the sink's answer, which may cause a failure */
        bool wary;             /* a batch has failed after such a guess, so every later open waits for the answer */

        /* Since the last commit. */
        uint64_t n_changes;
        uint64_t n_conflicts; /* that the conflict setting has resolved */
        bool has_written;     /* the compactor has been full at least once */
        bool one_by_one;      /* the isolator writes each change singly, without windows; this outlasts a rollback */

        uint64_t logged_usec; /* when the present minute of conflict messages began */
        unsigned n_logged;
} Applier;

/* Whether rows have caused the failure, and not the table, the destination or the connection. */
static inline bool error_is_refusal(const Error *error) {
        return error->code == MSG_DESTINATION_REJECTED || error->code == MSG_CONFLICT;
}

/* Closes the sink too. Table writers must be freed first, after applier_rollback() has discarded their changes. */
void applier_done(Applier *a);

int table_writer_open(Applier *a, TableWriter *writer, bool create, Error *error);
/* Opens a table that exists. Does not wait for a remote sink's answer, unless that has caused a failure before. */
int table_writer_open_ahead(Applier *a, TableWriter *writer, Error *error);
/* WRITER must have no buffered changes; see applier_settle(). */
void table_writer_done(Applier *a, TableWriter *writer);

/* Writes or buffers CHANGE, which has been through WRITER's mapping. */
int applier_write(Applier *a, TableWriter *writer, const Change *change, Error *error);
/* Returns 1 if CHANGE must not be written, because its row is parked; else 0. applier_write() asks this itself. */
int applier_holds(Applier *a, const TableWriter *writer, const Change *change, Error *error);
/* Writes CHANGE at once, bypassing the compactor and the isolator, and returns the sink's result unchanged. */
int applier_write_now(Applier *a, TableWriter *writer, const Change *change, Error *error);
/* Writes all buffered changes to the sink. */
int applier_settle(Applier *a, Error *error);
/* Commits. Without WAIT, the commit may still be pending on return; see SinkOps.durable(). */
int applier_commit(Applier *a, const Progress *progress, bool wait, Error *error);
/* Rolls back. Every open table writer is invalid afterwards. */
void applier_rollback(Applier *a);

/* The isolator's two ways to write. The second waits for the outcome, resolves conflicts and names a failing row. */
int applier_write_merged(Applier *a, TableWriter *writer, const Change *change, Error *error);
int applier_write_singly(Applier *a, TableWriter *writer, const Change *change, Error *error);
