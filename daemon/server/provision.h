#pragma once

/* Making and removing what a server has: its files here, and its slot and publications at the source. */

#include "source/source.h"
#include "state/server_status.h"

/* Keeps other commands from changing the state folder for as long as the returned descriptor is open. */
int provision_lock(const Config *config, Error *error);
/* Like provision_lock(), but fails with -EBUSY if another process still has the lock after PATIENCE_USEC. */
int setup_lock_within(const Config *config, uint64_t patience_usec, Error *error);

bool provision_exists(const ServerConfig *server);
/* Like provision_exists(), but also true for a server that has lost its status file. */
bool provision_has_remains(const ServerConfig *server);
/* Creates the slot and the files. The publications must exist. After a failure, call provision_remove(). */
int provision_create(const Config *config, Source *source, Error *error);
/* Sets or clears the mark of an unfinished reattach. While it is set, the server's files may be inconsistent. */
int provision_mark_reattaching(const ServerConfig *server, bool reattaching, Error *error);
bool provision_is_reattaching(const ServerConfig *server);
/* Fails if a worker of SERVER is running. */
int provision_check_idle(const ServerConfig *server, Error *error);
/* SOURCE may be NULL, which leaves the slot and the publications. */
int provision_remove(const ServerConfig *server, Source *source, Error *error);

/* Makes the ring keep its changes for each configured destination, from now on. */
int provision_add_destinations(const Config *config, const ServerConfig *server, ServerStatus *status, Error *error);
