#pragma once

/* Where the configuration meets the drivers. */

#include "sink/sink.h"

/* config_load(), and then each url is checked by its driver. */
int drivers_load_config(const char *path, Config **ret, ErrorList *problems);

/* The folders that workers write to, outside the state and log folders: those of queue files and of destinations that
 * are files. */
char **drivers_outside_folders(const Config *config);

/* These are for a configuration that drivers_load_config() has passed. */
PositionFormat drivers_position_format(const ServerConfig *server);
/* NULL for a destination that is no file. */
char *drivers_destination_path(const Config *config, const ServerConfig *server, const DestinationConfig *destination);
/* The same, for comparing it with another's. */
char *drivers_canonical_path(const Config *config, const ServerConfig *server, const DestinationConfig *destination);
/* Fills in the way in which SPEC's server spells positions. */
int drivers_open_sink(SinkSpec spec, Sink **ret, Error *error);
