#pragma once

/* Distinguishes a slow statement from a connection that has died silently. TCP keepalives reach only the next proxy or
 * pooler, which may go on answering them after its own connection to the server has died. */

#include "db/postgresql/connection.h"

/* Called once C is logged in. */
void pg_liveness_setup(PgConnection *c);

/* Cuts C in the middle of a statement, and ends its server process, so that its locks are released at once. OTHER is an
 * idle connection to the same server, or NULL. */
void pg_abort(PgConnection *c, PGconn *other);

/* Waits on the socket like wait_fd(), for as long as the server shows signs of life. Otherwise fails with -ENOTCONN. */
int pg_wait(PgConnection *c, short events, uint64_t until_usec, Error *error);

/* Returns whether to ask the walsender for a reply, since an idle stream sends nothing by itself. */
static inline bool pg_wants_sign_of_life(const PgConnection *c) {
        return c->silence.waited_usec >= c->silence.interval_usec / 4;
}
