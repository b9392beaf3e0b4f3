#pragma once

/* Drops an orphaned destination: one that is in the status file, but no longer in the configuration. */

#include "state/server_status.h"

/* Removes the destination's record and requests. The caller holds its lock. After a failure it is still listed as
 * orphaned, so this can be repeated. */
int drop_destination_state(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry,
                           Error *error);
