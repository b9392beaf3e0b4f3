#pragma once

#include "source/source.h"
#include "state/server_status.h"

/* Takes a snapshot at SOURCE. Fails unless SOURCE is the database that the ring was read from, and has its history
 * up to AFTER. */
int source_snapshot_take(Source *source, ServerStatus *status, Position after, Position *ret, Error *error);
/* Takes a snapshot from which a destination's rows will be written. The source must also have the history up to
 * RECORD's previous snapshot. The new snapshot is noted in RECORD; see source_identity_check_destinations() and
 * server/history_replay.h. */
int source_snapshot_take_for(DestinationRecord *record, Source *source, ServerStatus *status, Position after,
                             Position *ret, Error *error);
