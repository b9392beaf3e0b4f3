#pragma once

/* The setting group_access: a Unix group that may read a destination's file, and nothing else of hde's. */

#include "sink/sink.h"

/* Changes nothing. Fails if the group does not exist, or cannot enter a folder above PATH that hde does not manage. */
int group_access_check(const SinkSpec *spec, const char *path, Error *error);

/* Lets the group read the file PATH and those that have one of the NULL-terminated SUFFIXES after that name, and lets
 * it through hde's folders on the way there. A group that an earlier setting named may read them no longer. */
int group_access_apply(const SinkSpec *spec, const char *path, const char *const *suffixes, Error *error);
