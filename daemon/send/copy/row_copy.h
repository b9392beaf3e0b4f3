#pragma once

/* The copy of one table, or of one range of it, from a snapshot. The sender and its jobs both use this, and
 * reconcile.h where the destination has rows. The caller commits. */

#include "compare/table_diff.h"
#include "send/session/session.h"

/* Which differences are written. */
typedef struct RepairScope {
        bool only_missing;
        bool only_parked;
        bool only_filtered; /* surplus rows that the filter excludes are kept */
        bool keeps_surplus; /* all surplus rows are kept, as in an archive */
} RepairScope;

typedef struct RowCopy {
        Session *session; /* NULL in a job, where no row can be skipped or parked */
        Applier *applier;
        Source *source;
        TableWriter *writer;   /* it is open */
        const KeyRange *range; /* NULL for the whole table */
        const Transaction *snapshot;
        uint64_t *seq; /* the number of the snapshot's next row */
        RepairScope scope;
        uint64_t n_estimated;
        /* Called at intervals with the number of rows so far. An error from it ends the copy. */
        int (*tick)(void *userdata, uint64_t n_rows, Error *error);
        void *userdata;

        /* The outcome. */
        bool has_compared;
        bool cannot_delete; /* it has failed on a surplus row that only emptying the table would remove */
        uint64_t n_rows;    /* that were read at the source */
        uint64_t n_differences[N_DIFFERENCE_KINDS];
} RowCopy;

/* Writes all rows, to a destination that has none of them. */
int row_copy_load(RowCopy *c, Error *error);
