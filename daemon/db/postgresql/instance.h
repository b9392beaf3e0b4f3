#pragma once

#include "base/text.h"
#include "db/postgresql/connection.h"

/* The prefix of the logical messages in which a sink leaves the origin of its changes for a source. */
#define PG_ORIGIN_PREFIX "hde.origin"

/* Gives a text that two connections share only if they are to the same database of the same running server. A clone of
 * the server's disk has a different one. Returns 1 if a logical slot reads that database, else 0. */
int pg_instance(PgConnection *c, ShortText *ret, Error *error);
