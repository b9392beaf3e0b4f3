#pragma once

/* What hdectl reattach does: a server gets a new slot, a new ring and a new initialisation id, so that no position from
 * before counts any more, wherever it is stored. Each sender then takes over what its destination knows of its tables
 * (send/adopt_checkpoint.c), and mends them. */

#include "config/config.h"

typedef struct Reattachment {
        bool needed;       /* the source does not continue the ring, files are damaged, or the last try was cut off */
        bool other_source; /* it is not known to be the same database, or a standby of that */
        bool superseded;   /* it is a primary that a standby has since taken over from; implies other_source */
        bool insert_only;  /* some tables will only get the rows that they lack */
        char *drop_slot;   /* if hde's slot may remain where the source was before: how to remove it there */
        char **repaired;   /* the destinations that will be repaired, or copied again if they are files of changes */
        char **gapped;     /* those with copy = false, which will only go on */
        char **detached;   /* those that need a resync, and will still */
} Reattachment;

void reattachment_done(Reattachment *plan);

/* Changes nothing, and may be called while workers run. Adds all errors and warnings to PROBLEMS. */
int reattach_examine(const Config *config, const ServerConfig *server, Reattachment *ret, ErrorList *problems);
/* The caller holds provision_lock(). From its first change until it has succeeded, the server's workers do not start.
 */
int reattach(const Config *config, const ServerConfig *server, const Reattachment *plan, Error *error);
