#pragma once

/* A destination that the ring knows and the configuration no longer has. */

#include "state/server_status.h"

/* Removes the destination's record and requests. The caller holds its lock. After a failure it is still listed as
 * orphaned, so this can be repeated. */
int drop_destination_state(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry,
                           Error *error);
