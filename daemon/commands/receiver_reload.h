#pragma once

#include "config/config.h"

/* Writes the drop-ins, and has a receiver that systemd is running take up the configuration. Does nothing with one that
 * lacks `receive`. */
int receiver_reload_units(const Config *config, Error *error);
