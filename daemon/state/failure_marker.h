#pragma once

/* Under sendcontrol = "sendmst", a destination has no process of its own that could stay stopped after an error. Its
 * status record serves that purpose: a destination with a permanent failure is not scheduled until the failure is
 * cleared. */

#include "state/server_status.h"

/* Whether the failure is permanent, so that retrying is useless until the operator has acted. */
bool failure_lasts(const DestinationRecord *record);

/* Clears the failure of DESTINATION, or of all destinations if that is empty, so that they are scheduled again. Skips
 * destinations that the operator has stopped or that need a resync. */
int failure_markers_clear(const ServerConfig *server, const char *destination, Error *error);
