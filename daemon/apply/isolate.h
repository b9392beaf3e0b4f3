#pragma once

/* The isolator finds out which changes of a batch fail, without a round trip for each of those that succeed.
 *
 * Changes collect in a window, which is written as a whole after a savepoint. If that fails, it is rolled back and
 * written in parts, and so on down to single changes. After a change is refused, the rest of its transaction is
 * tried too, so that the operator sees all failing rows at once, and nothing is committed. A sink that cannot roll
 * back is not sent that rest. A change that can be parked does not count as a failure: see parking.h. */

#include "apply/rejected_rows.h"

typedef struct Applier Applier;
typedef struct TableWriter TableWriter;
typedef struct IsolatorItem IsolatorItem;

/* What the isolator has found out about the error that an applier has returned. */
typedef struct IsolationResult {
        bool known;           /* false if the error came from elsewhere; the other members are then unset */
        const Table *shape;   /* the source's table of the first failing change; NULL if the commit has failed */
        bool copied;          /* that change is a row of a first copy */
        Position before;      /* if not 0, the transactions up to here are sound, and a later one has failed */
        bool ambiguous;       /* the commit of several transactions has failed */
        bool skippable;       /* the failure is caused by rows, so hdectl skip can help */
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
        IsolationResult result;
        Error first_error;
        int first_result;
        uint64_t n_rollbacks; /* of a sink without savepoints; what it was sent can no longer be committed */
} Isolator;

void isolator_done(Isolator *s);

/* These functions may return 0 although changes were refused. isolator_conclude() then fails. -ERESTART asks the
 * caller to roll back and try again. */
int isolator_add(Applier *a, TableWriter *writer, const Change *change, Error *error);
/* Records that CHANGE has failed outside the isolator, with R and ERROR. CAN_GO_ON is true if the sink has not seen
 * the change, so that its transaction is still usable. */
int isolator_add_failure(Applier *a, TableWriter *writer, const Change *change, int r, bool can_go_on, Error *error);
/* Writes the window. */
int isolator_settle(Applier *a, Error *error);
/* Writes the window at the end of a transaction or of a table's copy. Fails with the error of the first refused
 * change, if there was one. */
int isolator_conclude(Applier *a, Error *error);
/* Records that the sink accepted every change, and that the commit has then failed with ERROR. */
void isolator_note_commit_failure(Isolator *s, const Error *error);
