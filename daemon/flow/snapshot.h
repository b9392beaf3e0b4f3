#pragma once

#include "queue/server_status.h"
#include "source/source.h"

/* Takes a snapshot at SOURCE, provided that it is the one whose changes the ring has, up to AFTER. */
int snapshot_take(Source *source, const ServerStatus *status, Position after, Position *ret, Error *error);
/* For one that rows are written from. The source must also have what the last such snapshot in RECORD has shown, and
 * this one is noted there; see history_check_destinations() and flow/replay.h. */
int snapshot_take_for(DestinationRecord *record, Source *source, const ServerStatus *status, Position after,
                      Position *ret, Error *error);
