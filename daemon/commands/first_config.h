#pragma once

/* The configuration that hdectl init --from --to writes: one server, one destination, and the tables of "public". */

#include "config/config.h"

/* Writes the configuration to PATH, which is absolute. A password in a URL goes into a separate file that only root and
 * the group hde can read. An existing file is replaced only if it has no settings, or if an earlier call wrote them and
 * they were never initialised. Its comments are kept. */
int first_config_write(const char *path, const char *from, const char *to, Error *error);
/* Gives the server and the tables that first_config_write() would write, with a stand-in for the destination. */
int first_config_preview(const char *path, const char *from, Config **ret, Error *error);
