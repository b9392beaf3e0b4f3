#pragma once

/* Takes each change that is read from the ring to the writer of its table, and alters the table first if the change has
 * a new definition. */

#include "send/session/session.h"

/* Writes CHANGE to the destination. Ignores it if the destination does not get the table, or if the table's copy
 * already includes the change. */
int stream_write_change(Session *s, const Change *change, Error *error);
/* Whether the rules may send any part of EVENT to the destination. This needs no connection. */
bool stream_wants_event(Session *s, const Event *event);
