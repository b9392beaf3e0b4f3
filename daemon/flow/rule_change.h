#pragma once

/* What follows from an edit of the rules that say who gets what: the setting `tables`, and a destination's `group` and
 * `vars`. Senders go by the rules in the prep file, which may be older than the configuration file. */

#include "base/map.h"
#include "settings/prep.h"

/* Whether CONFIG lets the destination of DESTINATION's name have just what DESTINATION gets of the prepared table. */
bool rules_allow_table(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                       const PrepTable *table);

/* Fails with MSG_RULES_OUTDATED if the prep file would give DESTINATION a table that the configuration keeps from it,
 * or other rows or columns of one. A table that the configuration adds is no reason to fail. */
int rules_check_prepared(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                         const PrepServer *prepared, Error *error);

/* The rules that were prepared before a command, and who has been served under them. */
typedef struct EarlierRules {
        Prep *prep; /* NULL if there is none, or this user may not read it */
        Map served; /* a set of pairs of a server and a destination */
} EarlierRules;

void earlier_rules_done(EarlierRules *earlier);
void earlier_rules_load(const Config *config, EarlierRules *ret);
/* Logs a warning for each table of which a destination has rows that the prep file no longer gives to it. */
void earlier_rules_warn_of_leftovers(const EarlierRules *earlier, const Config *config);
