#pragma once

/* What hdectl reattach does: a server gets a new slot, a new ring and a new initialisation id, which makes every stored
 * position of the old ring invalid. Each sender then adopts its destination's table checkpoints
 * (send/session/adopt_checkpoint.c), and repairs the tables. */

#include "config/config.h"

typedef struct Reattachment {
        bool needed;       /* the source's history has diverged, files are damaged, or a reattach was interrupted */
        bool other_source; /* the source may be neither the same database nor its standby */
        bool superseded;   /* the source is a former primary; implies other_source */
        bool insert_only;  /* some tables will only get the rows that they lack */
        char *drop_slot;   /* if hde's slot may remain where the source was before: how to remove it there */
        char **repaired;   /* the destinations that will be repaired, or copied again if they are files of changes */
        char **healing;    /* those of them that a full ring has detached; they do not hold the new ring either */
        char **gapped;     /* the destinations with copy = false, which go on without a repair */
        char **detached;   /* the destinations that need a resync, before and afterwards */
} Reattachment;

void reattachment_done(Reattachment *plan);

/* Changes nothing, and may be called while workers run. Adds all errors and warnings to PROBLEMS. */
int reattach_examine(const Config *config, const ServerConfig *server, Reattachment *ret, ErrorList *problems);
/* The caller holds provision_lock(). From its first change until it has succeeded, the server's workers do not start.
 */
int reattach(const Config *config, const ServerConfig *server, const Reattachment *plan, Error *error);
