#pragma once

/* Turns a configuration as people type and save it into one that libconfig reads rightly. Every setting and list
 * element stays on its line. Each [ ] becomes ( ), and every plain value a string, so that no number is wrapped or
 * rounded. */

#include "base/buffer.h"
#include "base/error.h"

#define CONFIG_NESTING_MAX 16
#define CONFIG_GROUP_SETTINGS_MAX 256
/* Names within `options` may have dots. libconfig allows none, and is given this in their place. */
#define CONFIG_OPTION_DOT '*'

/* On failure *LINE is where the mistake is. The error quotes nothing from DATA, since stray quotes can make a password
 * look like anything. */
int config_scan(const char *data, size_t size, char **ret, unsigned *line, Error *error);
