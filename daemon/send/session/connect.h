#pragma once

/* Connects to a destination, and finds out from what it has stored where the sender goes on from. */

#include "send/session/session.h"

/* Opens and claims the sink, and takes up its position, its checkpoints and its parked rows. AFRESH says that those are
 * about to be replaced anyway. */
int session_connect(Session *s, bool afresh, Error *error);
/* Asks an idle destination for its position now and then, and disconnects if that has gone back. */
int session_probe(Session *s, Error *error);
