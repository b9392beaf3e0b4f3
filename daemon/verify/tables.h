#pragma once

/* Compares a destination's tables with the source's while both are live, and classifies the differences. */

#include "compare/table_diff.h"
#include "verify/catch_up.h"

typedef enum TableVerdict {
        VERIFY_EQUAL,
        VERIFY_EXPLAINED, /* not equal, but only in inconclusive rows */
        VERIFY_DIFFERS,
        VERIFY_UNVERIFIED,
        N_TABLE_VERDICTS,
} TableVerdict;

typedef struct TableOutcome {
        const char *label; /* at the source */
        TableVerdict verdict;
        const TableDiff *comparison; /* NULL if none was made */
        bool explained[N_DIFFERENCE_KINDS];
        uint64_t n_inconclusive; /* rows that differ in a way that the table's settings may explain */
        uint64_t n_parked;
        bool repairable;
        char *note; /* a sentence or more, or NULL */
} TableOutcome;

typedef struct Verification {
        /* The tables must have all the source's rows, even with copy = false. */
        bool whole;
        /* If not NULL, the labels of all tables that the caller names in its report. Any other table that the
         * destination is meant to get is passed to report() as not verified. */
        char *const *known;
        int (*report)(void *userdata, const TableOutcome *outcome, Error *error);
        void *userdata;
} Verification;

/* Calls v->report() once for each of the tables with these LABELS, unless it fails first. */
int verify_tables(CatchUp *p, char *const *labels, const Verification *v, Error *error);

/* Whether that table may be repaired without comparing it first, because a repair can do no harm whatever it holds.
 * DETACHED says that the ring has no changes for the destination any more. */
bool verify_may_repair_without_comparing(const CatchUp *p, const char *label, bool whole, bool detached);
