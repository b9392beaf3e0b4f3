#pragma once

/* Runs short queries with a deadline, which change nothing at the server. They are used before a session is set up, and
 * on a second connection that examines the first. */

#include "db/postgresql/connection.h"

DEFINE_CLEANUP(PGconn *, PQfinish)

/* Opens an ordinary connection to the same address as C. Returns 1 if it is logged in, 0 if the login was refused, and
 * -ETIME if there was no answer. *ret is set on 0 too, for PQerrorMessage(). */
int pg_probe_connect(const PgConnection *c, uint64_t until_usec, PGconn **ret);

/* Waits for the result of the one statement that was sent. Returns 1 if that has rows, and 0 if the statement or the
 * connection has failed. After -ETIME it can be called again. *RESULT must be NULL at first, and is the caller's to
 * clear in every case. */
int pg_probe_result(PGconn *conn, uint64_t until_usec, PGresult **result);
