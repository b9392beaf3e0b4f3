#pragma once

/* Where the configuration meets the drivers. */

#include "settings/config.h"

/* config_load(), and then each url is checked by its driver. */
int drivers_load_config(const char *path, Config **ret, ErrorList *problems);

/* The folders that workers write to, outside the state and log folders: those of queue files and of destinations that
 * are files. */
char **drivers_outside_folders(const Config *config);
