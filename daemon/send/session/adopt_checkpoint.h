#pragma once

/* After hdectl reattach, a destination's ledger is that of an earlier initialisation. Its positions mean nothing any
 * more, and its ids may not either, but it still tells which tables hde has filled, and what shapes they have. */

#include "send/session/session.h"

/* With OTHER_SOURCE, tables and columns are told by their names alone. */
int adopt_checkpoint_request(const ServerConfig *server, const char *destination, bool other_source, Error *error);

/* Upon connecting. If that was asked for, makes the ledger in FOREIGN, which is NULL if the destination has nothing
 * from another initialisation, this one's, and commits it. Its tables get no changes until they are mended or copied,
 * except with copy = false. */
int adopt_checkpoint(Session *s, const char *foreign, Error *error);
