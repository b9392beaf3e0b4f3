#pragma once

#include "source/source.h"
#include "state/server_status.h"

/* Takes a snapshot at SOURCE, provided that it is the one whose changes the ring has, up to AFTER. */
int source_snapshot_take(Source *source, const ServerStatus *status, Position after, Position *ret, Error *error);
/* For one that rows are written from. The source must also have what the last such snapshot in RECORD has shown, and
 * this one is noted there; see source_identity_check_destinations() and server/history_replay.h. */
int source_snapshot_take_for(DestinationRecord *record, Source *source, const ServerStatus *status, Position after,
                             Position *ret, Error *error);
