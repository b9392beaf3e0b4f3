#pragma once

/* Handles edits of the rules that say which destination gets what: the setting `tables`, and a destination's `group`
 * and `vars`. Senders use the rules in the prep file, which may be older than the configuration file. */

#include "base/map.h"
#include "config/prep.h"

/* Whether CONFIG still allows exactly what the prepared rules send of TABLE to DESTINATION. CONFIG's entry for the
 * destination is found by name. */
bool rules_allow_table(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                       const PrepTable *table);

/* What the prepared rules send of one table to one destination. It can be kept for longer than the prep file. */
typedef struct RuleGrant {
        char *schema, *name; /* of the entry in `tables`; either may be NULL */
        uint64_t mapping;
        bool insert_only;
} RuleGrant;

RuleGrant rule_grant_of(const PrepTable *table, const DestinationConfig *destination);
void rule_grant_done(RuleGrant *grant);
/* Like rules_allow_table(), for a table that is sent and has the prepared DEFINITION. */
bool rules_allow_grant(const Config *config, const ServerConfig *server, const char *destination,
                       const Table *definition, const RuleGrant *grant);

/* A destination's settings, as they go with the prepared rules. If hdeprep has read a newer configuration than this
 * process has, `group` and `vars` come from the newer one, since they were written together with the rules. */
typedef struct PreparedDestination {
        DestinationConfig destination; /* borrows from the process's configuration and from `file` */
        Config *file;
        bool rules_are_outdated; /* the configuration has been edited since the rules were prepared */
} PreparedDestination;

void prepared_destination_done(PreparedDestination *d);

/* Fails with MSG_RULES_OUTDATED if the prep file would give DESTINATION a table that the configuration keeps from it,
 * or other rows or columns of one. A table that the configuration adds is no reason to fail. */
int rules_check_prepared(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                         const PrepServer *prepared, PreparedDestination *ret, Error *error);
/* Checks a table that DESTINATION has been getting. Fails with MSG_RULES_OUTDATED if outdated prepared rules would
 * stop sending it although CONFIG still sends it, as happens after a group was renamed. */
int rules_check_still_sent(const Config *config, const ServerConfig *server, const DestinationConfig *destination,
                           const PrepTable *table, Error *error);

/* The rules that were prepared before a command ran, and the destinations that have been sent rows under them. */
typedef struct EarlierRules {
        Prep *prep; /* NULL if there is none, or this user may not read it */
        Map served; /* a set of pairs of a server and a destination */
} EarlierRules;

void earlier_rules_done(EarlierRules *earlier);
void earlier_rules_load(const Config *config, EarlierRules *ret);
/* Logs a warning for each table of which a destination has rows that the prep file no longer gives to it. */
void earlier_rules_warn_of_leftovers(const EarlierRules *earlier, const Config *config);
