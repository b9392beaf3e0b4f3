#pragma once

/* Compares a destination's tables with the source's while both are live, and judges what is found. */

#include "compare/table_diff.h"
#include "verify/catch_up.h"

typedef enum TableVerdict {
        FINDING_EQUAL,
        FINDING_EXPLAINED, /* not equal, but only in rows that cannot be judged */
        FINDING_DIFFERS,
        FINDING_UNVERIFIED,
        N_FINDINGS,
} TableVerdict;

typedef struct TableOutcome {
        const char *label; /* at the source */
        TableVerdict finding;
        const TableDiff *comparison; /* NULL if none was made */
        bool explained[N_DIFFERENCE_KINDS];
        uint64_t n_unjudged; /* the rows of those kinds: they differ, and nothing tells whether they should */
        uint64_t n_parked;
        bool repairable;
        char *note; /* a sentence or more, or NULL */
} TableOutcome;

typedef struct Verification {
        /* The tables are meant to be whole even with copy = false. */
        bool whole;
        /* If not NULL, the labels of all tables that the caller names in its report. Any other table that the
         * destination is meant to get is passed to take() as not verified. */
        char *const *known;
        int (*take)(void *userdata, const TableOutcome *outcome, Error *error);
        void *userdata;
} Verification;

/* Calls v->take() once for each of the tables with these LABELS, unless it fails first. */
int verify_tables(CatchUp *p, char *const *labels, const Verification *v, Error *error);

/* Whether that table may be repaired without comparing it first, because a repair can do no harm whatever it holds.
 * AFRESH says that the ring has no changes for the destination any more. */
bool verify_may_repair_unseen(const CatchUp *p, const char *label, bool whole, bool afresh);
