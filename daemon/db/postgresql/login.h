#pragma once

/* Logs in at one of the hosts that a url lists, and at one of that host's addresses. libpq would try them in turn by
 * itself, but in non-blocking mode it waits for ever for one that does not answer. */

#include "db/postgresql/connection.h"

#define PG_FITTING_HOST SIZE_MAX

/* Sets c->conn. HOST is an index, or PG_FITTING_HOST: of several, a source's primary or a destination's writable one,
 * unless the url has target_session_attrs. Each address gets PATIENCE_USEC. */
int pg_login(PgConnection *c, const Endpoint *endpoint, size_t host, uint64_t patience_usec, Error *error);
