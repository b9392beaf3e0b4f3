#pragma once

/* Builds a new ring, called the draft, beside a server's ring, and puts it in that ring's place.
 *
 * The draft has its own folder with a status file, a layout and overflow files. Its queue files are created next to
 * their final paths, under other names. Renaming the folder commits the draft: before the rename the old ring is the
 * valid one, and after it the new one. */

#include "ring/layout.h"

/* Describes the draft for the queue files that SERVER names, in the form of a server's configuration. Refuses a path at
 * which there is a file that does not belong to BUILT. */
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
