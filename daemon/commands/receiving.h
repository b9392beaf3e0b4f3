#pragma once

#include "settings/config.h"

/* Writes the drop-ins, and has a receiver that systemd is running take up the configuration. Does nothing with one that
 * lacks `receive`. */
int receiving_reload(const Config *config, Error *error);
