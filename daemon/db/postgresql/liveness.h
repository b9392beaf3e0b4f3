#pragma once

/* Tells a statement that takes long from a connection that has died in silence. TCP's keepalives do so only as far as
 * the next proxy or pooler, which may go on answering them for a connection that leads nowhere. */

#include "db/postgresql/connection.h"

/* Once C is logged in. */
void pg_liveness_setup(PgConnection *c);

/* Cuts C in the middle of a statement, and ends its server process, so that its locks are released at once. OTHER is an
 * idle connection to the same server, or NULL. */
void pg_abort(PgConnection *c, PGconn *other);

/* wait_fd() on the socket, for as long as the other end shows signs of life; else -ENOTCONN. */
int pg_wait(PgConnection *c, short events, uint64_t until_usec, Error *error);

/* Whether a stream, which says nothing while it has nothing to say, should be asked for an answer. */
static inline bool pg_wants_sign_of_life(const PgConnection *c) {
        return c->silence.waited_usec >= c->silence.interval_usec / 4;
}
