#pragma once

/* Connects to a destination, and reads from its stored position where the sender must resume. */

#include "send/session/session.h"

/* Opens and claims the sink, and loads its position, its checkpoints and its parked rows. AFRESH says that a resync
 * is about to replace those, so that they need not be valid. */
int session_connect(Session *s, bool afresh, Error *error);
/* Asks an idle destination for its position at intervals, and disconnects if the position has gone back. */
int session_probe(Session *s, Error *error);
