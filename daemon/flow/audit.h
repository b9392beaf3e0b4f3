#pragma once

/* What hdectl verify does for one destination: it chooses the tables, compares them, has those that differ repaired,
 * and compares these again. */

#include "flow/verify.h"

typedef struct Audit Audit;

struct Audit {
        /* The caller's, like the first members of the pairing. */
        Pairing pairing;
        char *const *names; /* of tables, as the operator has spelled them; NULL for all */
        bool repair;
        int (*on_table)(const Audit *a, const TableOutcome *outcome, Error *error);
        void (*on_repair)(const Audit *a);                    /* the tables that follow are as a repair has left them */
        void (*on_refusal)(const Audit *a, const char *line); /* the sender's warning of a table not repaired */
        void *userdata;

        /* From audit_open(). */
        char **labels;
        const LeftOut **left_out;
        size_t n_left_out;
        char **known; /* the labels of both, unless tables were named */

        /* From audit_run(). Each table counts as it was last seen. */
        size_t n_found[N_FINDINGS];
        uint64_t n_unjudged;
        char **repairable;
        uint64_t n_unjudged_in_repairable;
        size_t n_repaired;
        bool repaired_unseen;
};

int audit_open(Audit *a, Error *error);
void audit_done(Audit *a);
/* Only if there are labels. After a failure, a->pairing.obstacle says what stood in the way. */
int audit_run(Audit *a, Error *error);

/* Whether the operator's TEXT names the table with LABEL. Without a schema, it names those of that name in any. */
bool audit_name_matches(const char *text, const char *label);
