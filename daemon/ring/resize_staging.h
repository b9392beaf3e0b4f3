#pragma once

/* A ring that is being built beside a server's own, and how it takes that one's place.
 *
 * It has a folder of its own with a status file, a layout and overflow files, and its queue files lie beside their
 * places under other names. Renaming the folder decides: before that the old ring counts, and after it the new one. */

#include "ring/layout.h"

/* Gives the draft for the queue files that SERVER names, as if it were a server. Refuses paths that are taken by
 * other files than those of BUILT. */
int resize_staging_plan(const ServerConfig *server, const ServerConfig *built, Layout *ret, Error *error);
/* Removes a draft that was not committed, if there is one. */
int resize_staging_discard(const ServerConfig *server, Error *error);
int resize_staging_commit(const ServerConfig *server, Error *error);
bool resize_staging_is_committed(const ServerConfig *server);
/* Puts a committed draft in the ring's place. May be repeated after a failure at any step. No worker may be running.
 */
int resize_staging_install(const ServerConfig *server, Error *error);
/* For a ring that is being removed: removes the draft, committed or not, and the files that it has installed. */
int resize_staging_abandon(const ServerConfig *server, Error *error);
