#pragma once

/* What hdectl purge does for one destination: its sender empties the tables that are no longer replicated to it. */

#include "verify/catch_up.h"

typedef struct Purge {
        uint64_t *ids; /* of the destination's table checkpoints */
        size_t n_ids;
        char **labels; /* the tables' names at the destination */
} Purge;

void purge_done(Purge *purge);

/* Finds the tables that are no longer replicated to the destination. Fails if one of them has rows of other servers
 * that cannot be told apart. */
int purge_find(CatchUp *p, Purge *ret, Error *error);
/* Has the sender empty the tables of PURGE, and waits for that. */
int purge_run(CatchUp *p, const Purge *purge, Error *error);
