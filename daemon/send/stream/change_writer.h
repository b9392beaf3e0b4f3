#pragma once

/* Takes each change that is read from the ring to the writer of its table, and alters the table first if the change has
 * a new definition. */

#include "send/session/session.h"

/* Drops a change that the destination does not get, or has from a copy already. */
int stream_write_change(Session *s, const Change *change, Error *error);
/* Without the destination: whether it may get anything of CHANGE. */
bool stream_wants_change(Session *s, const Change *change);
