#pragma once

/* Making and removing what a server has: its files here, and its slot and publications at the source. */

#include "queue/server_status.h"
#include "source/source.h"

/* Keeps other commands from changing the state folder for as long as the returned descriptor is open. */
int setup_lock(const Config *config, Error *error);
/* The same, but fails with -EBUSY if another process still has the lock after this time. */
int setup_lock_within(const Config *config, uint64_t patience_usec, Error *error);

bool setup_exists(const ServerConfig *server);
/* Also if it has lost its status file. */
bool setup_has_remains(const ServerConfig *server);
/* Creates the slot and the files. The publications must exist. After a failure, call setup_remove(). */
int setup_create(const Config *config, Source *source, Error *error);
/* While this mark is set, the server's files do not belong together. */
int setup_mark_reattaching(const ServerConfig *server, bool reattaching, Error *error);
bool setup_is_reattaching(const ServerConfig *server);
/* Fails if a worker of SERVER is running. */
int setup_check_idle(const ServerConfig *server, Error *error);
/* SOURCE may be NULL, which leaves the slot and the publications. */
int setup_remove(const ServerConfig *server, Source *source, Error *error);

/* Makes the ring keep its changes for each configured destination, from now on. */
int setup_add_destinations(const Config *config, const ServerConfig *server, ServerStatus *status, Error *error);
