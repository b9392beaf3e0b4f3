#pragma once

/* Gives a server's ring the queue files that the configuration names, with all changes that are not yet sent. The
 * caller keeps other commands away. */

#include "config/config.h"

/* Returns 1 if there is something to do. Refuses what is bound to fail, and may be called while workers run. */
int resize_examine(const ServerConfig *server, Error *error);

/* Fails if a worker is running. After a failure or a kill, either ring is whole, and another call goes on from there.
 * SHOW, which may be NULL, is told how many bytes of how many are copied. */
int resize(const ServerConfig *server, void (*show)(uint64_t done, uint64_t total), uint64_t *ret_unsent_bytes,
           Error *error);
