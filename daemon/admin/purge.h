#pragma once

/* What hdectl purge does for one destination: it has the tables emptied that the rules no longer give to it. */

#include "verify/catch_up.h"

typedef struct Purge {
        uint64_t *ids; /* of the destination's table checkpoints */
        size_t n_ids;
        char **labels; /* the tables' names at the destination */
} Purge;

void purge_done(Purge *purge);

/* Finds those tables. Fails if one of them has rows of other servers that cannot be told apart. */
int purge_find(CatchUp *p, Purge *ret, Error *error);
/* Has the sender empty them, and waits for that. */
int purge_run(CatchUp *p, const Purge *purge, Error *error);
