#pragma once

#include "config/config.h"

/* Writes the drop-ins, and has systemd reload a running receiver. Does nothing if CONFIG has no `receive`. */
int receiver_reload_units(const Config *config, Error *error);
