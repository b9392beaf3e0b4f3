#pragma once

/* After hdectl reattach, a destination's table checkpoints are those of an earlier initialisation. Their positions
 * are meaningless now, and their ids may be too. But they still tell which tables hde has filled, and with what
 * definitions. */

#include "send/session/session.h"

/* Asks the sender to adopt those checkpoints. With OTHER_SOURCE, tables and columns are matched by name alone. */
int adopt_checkpoint_request(const ServerConfig *server, const char *destination, bool other_source, Error *error);

/* Called on connecting. If adoption was requested, converts the checkpoints in FOREIGN to this initialisation and
 * commits them. FOREIGN is NULL if the destination has none from another initialisation. The tables get no changes
 * until they are repaired or copied, except with copy = false. */
int adopt_checkpoint(Session *s, const StoredCheckpoints *foreign, Error *error);
