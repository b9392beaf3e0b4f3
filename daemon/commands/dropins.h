#pragma once

/* The units may write only to the default state and log folders, and get no credentials. Drop-ins widen that to what
 * the configuration needs. */

#include "config/config.h"

/* Creates the folders that are missing, owned by hde, writes the drop-ins and has systemd read them. Does nothing
 * unless this is root, systemd is running, hde's user exists and CONFIG is the installed file. */
int dropins_write(const Config *config, Error *error);
/* Where it puts that of UNIT. */
char *dropins_path(const char *unit);
