#pragma once

#include "base/text.h"
#include "db/postgresql/connection.h"

/* The prefix of the logical messages in which a sink leaves the origin of its changes for a source. */
#define PG_ORIGIN_PREFIX "hde.origin"

/* An SQL expression for the name that the operator has given to a physical clone, or NULL; see origin_clone_id(). A
 * comment on hde's schema can be set by hde's own user, and read by any user. */
#define PG_CLONE_NAME                                                                   \
        "(SELECT substring(obj_description(n.oid, 'pg_namespace') FROM '^clone: (.+)')" \
        " FROM pg_namespace n WHERE nspname = 'hde')"

/* Gives a text that two connections share only if they are to the same database of the same running server. A clone of
 * the server's disk has a different one. Returns 1 if a logical slot reads that database, else 0. */
int pg_instance(PgConnection *c, ShortText *ret, Error *error);
