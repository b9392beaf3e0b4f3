#pragma once

/* What follows from an edit of the rules that say who gets what: the setting `tables`, and a destination's `group` and
 * `vars`. Senders go by the rules in the prep file, which may be older than the configuration file. */

#include "settings/prep.h"

/* Whether CONFIG lets the destination of DESTINATION's name have just what DESTINATION gets of the prepared table. */
bool rules_allow_table(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                       const PrepTable *table);

/* Fails with MSG_RULES_OUTDATED if the prep file would give DESTINATION a table that the configuration keeps from it,
 * or other rows or columns of one. A table that the configuration adds is no reason to fail. */
int rules_check_prepared(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                         const PrepServer *prepared, Error *error);

/* Logs a warning for each table of which a destination has rows by the rules in BEFORE, but not by those in AFTER. */
void rules_warn_of_leftover_rows(const Config *config, const ServerConfig *server, const PrepServer *before,
                                 const PrepServer *after);
