#pragma once

/* By default, the units may write only to the default state and log folders, and get no credentials. The drop-ins add
 * the paths and credentials that the configuration needs. */

#include "config/config.h"

/* Creates missing folders, owned by the user hde, writes the drop-ins, and has systemd reload them. Does nothing unless
 * the process is root, systemd is running, the user hde exists and CONFIG is the installed file. */
int dropins_write(const Config *config, Error *error);
/* Returns the path of the drop-in for UNIT. */
char *dropins_path(const char *unit);
