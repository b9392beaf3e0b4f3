#pragma once

/* Takes routed changes to a sink: merged and as sets, or through the sieve so that a failure has a name. */

#include "apply/compact.h"
#include "apply/isolate.h"
#include "apply/parking.h"
#include "schema/mapping.h"

/* A route, and the destination's table at its end. */
typedef struct TableWriter {
        Mapping *mapping;
        CompactTable merge;
        uint64_t n_rollbacks; /* the sieve's, when it was opened */
        Position copied;      /* what table_checkpoint_copied() gives for the table once its changes are committed */
        bool may_park;        /* false if copying the table again would get past a refusal */
} TableWriter;

typedef struct Applier {
        Sink *sink;
        Parking *parking; /* NULL until the destination's position is known */
        Compactor compactor;
        Isolator isolator;
        bool isolating_errors; /* changes go through the sieve */
        bool guessed;          /* a lane was opened ahead of the sink's answer, which may be the cause of a failure */
        bool wary;             /* a batch has failed after that, so each is waited for */

        /* Since the last commit. */
        uint64_t n_changes;
        uint64_t n_conflicts; /* that the conflict setting has resolved */
        bool has_written;     /* what the merger held has outgrown it at least once */
        bool one_by_one;      /* the sieve's windows have proved useless; this outlasts a rollback */

        uint64_t logged_usec; /* when the present minute of conflict messages began */
        unsigned n_logged;
} Applier;

/* Whether it is the rows that have failed, and not the table, the destination or the way there. */
static inline bool error_is_refusal(const Error *error) {
        return error->code == MSG_DESTINATION_REJECTED || error->code == MSG_CONFLICT;
}

/* Closes the sink too. Lanes are freed before, once applier_rollback() has let go of them. */
void applier_done(Applier *a);

int table_writer_open(Applier *a, TableWriter *writer, bool create, Error *error);
/* The same for a table that exists, but without waiting for a far sink, where that has not gone wrong before. */
int table_writer_open_ahead(Applier *a, TableWriter *writer, Error *error);
/* Needs a lane that holds nothing back any more; see applier_settle(). */
void table_writer_done(Applier *a, TableWriter *writer);

/* CHANGE has been through the lane's route. */
int applier_write(Applier *a, TableWriter *writer, const Change *change, Error *error);
/* Returns 1 if CHANGE must not be written, because its row is parked; else 0. applier_write() asks this itself. */
int applier_holds(Applier *a, const TableWriter *writer, const Change *change, Error *error);
/* Past the merger and the sieve, and with the outcome as the sink gives it. */
int applier_write_now(Applier *a, TableWriter *writer, const Change *change, Error *error);
/* Hands the sink all that is held back. */
int applier_settle(Applier *a, Error *error);
/* Without WAIT, by SinkOps.commit_ahead(). */
int applier_commit(Applier *a, const Progress *progress, bool wait, Error *error);
/* Every open lane is void after this. */
void applier_rollback(Applier *a);

/* The two ways to write that the sieve has. The second waits for the outcome, resolves conflicts and names the row. */
int applier_write_merged(Applier *a, TableWriter *writer, const Change *change, Error *error);
int applier_write_singly(Applier *a, TableWriter *writer, const Change *change, Error *error);
