#pragma once

/* Gives a server's ring the queue files that the configuration names, and keeps all changes that are not yet sent. The
 * caller must keep other commands from running meanwhile. */

#include "config/config.h"

/* Returns 1 if the ring needs resizing. Refuses a resize that is bound to fail. May be called while workers run. */
int resize_examine(const ServerConfig *server, Error *error);

/* Fails if a worker is running. After a failure or a kill, either the old or the new ring is complete, and another call
 * goes on from there. SHOW, which may be NULL, is called with the bytes copied so far and the total. */
int resize(const ServerConfig *server, void (*show)(uint64_t done, uint64_t total), uint64_t *ret_unsent_bytes,
           Error *error);
