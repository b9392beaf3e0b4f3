#pragma once

/* What hdectl verify does for one destination: it chooses the tables, compares them, has those that differ repaired,
 * and compares these again. */

#include "verify/tables.h"

typedef struct VerifyRun VerifyRun;

struct VerifyRun {
        /* The caller fills these in, and the first members of catch_up. */
        CatchUp catch_up;
        char *const *names; /* of tables, as the operator has spelled them; NULL for all */
        bool repair;
        int (*on_table)(const VerifyRun *a, const TableOutcome *outcome, Error *error);
        void (*on_repair)(const VerifyRun *a); /* the tables that follow are as a repair has left them */
        void (*on_refusal)(const VerifyRun *a, const char *line); /* the sender's warning of a table not repaired */
        void *userdata;

        /* From verify_run_open(). */
        char **labels;
        const LeftOut **left_out;
        size_t n_left_out;
        char **known; /* the labels of the chosen and the left-out tables; NULL if tables were named */

        /* From verify_run_execute(). Each table is counted with the result of its last comparison. */
        size_t n_found[N_TABLE_VERDICTS];
        uint64_t n_inconclusive;
        char **repairable;
        uint64_t n_inconclusive_in_repairable;
        size_t n_repaired;
        bool repaired_without_comparing;
};

int verify_run_open(VerifyRun *a, Error *error);
void verify_run_done(VerifyRun *a);
/* Call it only if there are labels. After a failure, a->catch_up.obstacle gives the cause. */
int verify_run_execute(VerifyRun *a, Error *error);

/* Whether the operator's TEXT names the table with LABEL. Without a schema, it names those of that name in any. */
bool verify_run_name_matches(const char *text, const char *label);
