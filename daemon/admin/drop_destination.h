#pragma once

/* A destination that the ring knows and the configuration no longer has. */

#include "state/server_status.h"

/* Leaves no trace of it. The caller holds its lock. After a failure it is still an orphan, so this can be repeated. */
int drop_destination_state(const ServerConfig *server, ServerStatus *status, const DestinationEntry *entry,
                           Error *error);
