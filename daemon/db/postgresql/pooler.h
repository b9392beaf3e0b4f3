#pragma once

/* Makes sure that a connection has a server process to itself, before anything is set on it. */

#include "db/postgresql/connection.h"

/* Fills in c->pid, c->login_time and c->proxied. Fails with MSG_POOLER if a pooler shares the server process with other
 * clients, or has turned a replication connection into an ordinary one. Each answer may take PATIENCE_USEC. */
int pg_identify_session(PgConnection *c, const Endpoint *endpoint, uint64_t patience_usec, Error *error);

/* Fills ERROR for a pooler that does not pass replication connections on. */
int pg_refuse_pooled_replication(const PgConnection *c, const Endpoint *endpoint, Error *error);
