#pragma once

/* Normalises a configuration file, as people type and save it, into text that libconfig parses correctly. Every setting
 * and list element stays on its line. Each [ ] becomes ( ), and every plain value becomes a string, so that libconfig
 * cannot overflow or round a number. */

#include "base/buffer.h"
#include "base/error.h"

#define CONFIG_NESTING_MAX 16
#define CONFIG_GROUP_SETTINGS_MAX 256
/* Names within `options` may contain dots. libconfig does not allow them, so each is replaced by this character. */
#define CONFIG_OPTION_DOT '*'

/* On failure, *LINE is the line of the mistake. The error quotes nothing from DATA, because after a stray quote any
 * part of the file could be a password. */
int config_scan(const char *data, size_t size, char **ret, unsigned *line, Error *error);
