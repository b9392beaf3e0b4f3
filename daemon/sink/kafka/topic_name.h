#pragma once

/* From the setting `topic` to the name of a table's topic. */

#include "change/table.h"
#include "config/config.h"

/* The destination's own, or the default. */
const char *topic_pattern(const DestinationConfig *destination);
int topic_pattern_check(const DestinationConfig *destination, Error *error);

/* Always a name that Kafka allows, for a pattern that has passed the check. */
char *topic_name(const char *pattern, const char *server, const Table *table);
