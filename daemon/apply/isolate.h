#pragma once

/* How a careful applier finds out which changes fail, without a round trip for each of those that do not. Changes wait
 * in a window, which is written as a whole after a savepoint. If that fails, it is taken back and written in parts, and
 * so on down to single changes. After one that is refused, the rest of its transaction is tried too, so that the
 * operator sees them all at once, unless that would publish it; nothing is committed then. A change that
 * can be parked is no failure: see parking.h. */

#include "apply/rejected_rows.h"

typedef struct Applier Applier;
typedef struct TableWriter TableWriter;
typedef struct IsolatorItem IsolatorItem;

/* What the sieve knows of the error that an applier has returned. */
typedef struct IsolationResult {
        bool known;           /* else it came from elsewhere, and the rest says nothing */
        const Table *shape;   /* the source's, of the first change that has failed; NULL if it is the commit */
        bool copied;          /* that change is a row of a first copy */
        Position before;      /* if not 0, the transactions up to here are sound, and a later one has failed */
        bool ambiguous;       /* the commit of several transactions has failed */
        bool skippable;       /* else the failure is not one of rows */
        RejectedRows refusal; /* its position, rows, n_changes and partial */
} IsolationResult;

static inline void isolation_result_done(IsolationResult *f) {
        rejected_rows_done(&f->refusal);
}

typedef struct Isolator {
        IsolatorItem *items;
        size_t n_items;
        Buffer rows; /* encoded */
        Value *values;
        size_t n_values;

        /* Since the last commit. */
        Position latest, before_latest; /* the last two transactions that it was given changes of */
        IsolationResult finding;
        Error first_error;
        int first_result;
        uint64_t n_rollbacks; /* of a sink without savepoints; what it was sent can no longer be committed */
} Isolator;

void isolator_done(Isolator *s);

/* These may return 0 although changes were refused; isolator_conclude() then fails. -ERESTART asks for a rollback and
 * another try. */
int isolator_add(Applier *a, TableWriter *writer, const Change *change, Error *error);
/* CHANGE has failed outside the sieve, with R and ERROR. CAN_GO_ON if the sink has not seen it. */
int isolator_add_failure(Applier *a, TableWriter *writer, const Change *change, int r, bool can_go_on, Error *error);
/* Writes the window. */
int isolator_settle(Applier *a, Error *error);
/* The same, at the end of a transaction or of a table's copy. Fails as the first refused change did. */
int isolator_conclude(Applier *a, Error *error);
/* Every change was taken, and then the commit has failed with ERROR. */
void isolator_note_commit_failure(Isolator *s, const Error *error);
