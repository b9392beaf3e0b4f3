#pragma once

/* Finds the drivers for the urls in the configuration, and asks them about those urls. */

#include "sink/sink.h"

/* config_load(), and then each url is checked by its driver. */
int drivers_load_config(const char *path, Config **ret, ErrorList *problems);

/* The folders that workers write to, outside the state and log folders: those of queue files and of destinations that
 * are files. */
char **drivers_outside_folders(const Config *config);

/* The functions below need a configuration that drivers_load_config() has accepted. */
PositionFormat drivers_position_format(const ServerConfig *server);
/* The path of a destination's file, or NULL if the destination is not a file. */
char *drivers_destination_path(const Config *config, const ServerConfig *server, const DestinationConfig *destination);
/* That path in canonical form, for comparing it with another destination's. */
char *drivers_canonical_path(const Config *config, const ServerConfig *server, const DestinationConfig *destination);
/* Opens the sink, after filling in SPEC's format_position from the server's source driver. */
int drivers_open_sink(SinkSpec spec, Sink **ret, Error *error);

/* Whether hde repairs DESTINATION without a command after a full ring has detached it. A change log would get every row
 * again, and with copy = false the operator has asked for changes only. Behind a receiver, any destination is taken to
 * be a database. */
bool drivers_destination_heals(const DestinationConfig *destination);
