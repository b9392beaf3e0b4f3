#pragma once

/* A table that inherits from another holds some of that table's rows. So it is replicated with it, and by the same
 * rule, unless it is excluded or has an entry of its own. */

#include "source/source.h"

typedef struct RuleChoice {
        const TableRule *rule; /* NULL if none applies */
        bool is_inherited;
        bool is_disputed; /* its parents' rules send different things, and `rule` is one of them */
} RuleChoice;

/* KNOWN is the prep file whose tables keep their rules when they are renamed, or NULL. A table of EARLIER, which may
 * be NULL too, keeps its rule only if that is an entry which still exists, and a pattern would otherwise decide. */
RuleChoice rule_choose(const Config *config, const ServerConfig *server, const PrepServer *known,
                       const PrepServer *earlier, const Catalogue *catalogue, const Table *table);
/* Copies the rule as it applies to the table. A child goes to its parent's schema, but cannot take its name. */
void rule_choice_copy(const RuleChoice *choice, TableRule *ret);
/* Whether both rules send the same rows and columns to the same places. */
bool rules_send_alike(const TableRule *a, const TableRule *b);
