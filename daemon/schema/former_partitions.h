#pragma once

/* A partition that is detached becomes a table of its own, which a pattern may match. If the entry of its table holds
 * back rows or columns, or excludes the table, that pattern must not send them after all. */

#include "source/source.h"

/* Fills in ret->withheld. EARLIER is what was last prepared, or NULL. FOLLOWING is as for rule_choose(). */
void former_partitions_collect(const Config *config, const ServerConfig *server, const PrepServer *following,
                               const PrepServer *earlier, const Catalogue *catalogue, PrepServer *ret);
/* Returns NULL unless PREP forbids the pattern RULE to send the table ID. */
const WithheldPartition *former_partitions_find_withheld(const PrepServer *prep, uint64_t id, const TableRule *rule);
/* Whether an excluded table has a partition in FRESH that PREP does not know of. */
bool former_partitions_have_news(const PrepServer *prep, const PrepServer *fresh);
