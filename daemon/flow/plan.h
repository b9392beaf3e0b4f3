#pragma once

/* What hde may do to a destination's table, given who else feeds it. */

#include "flow/route.h"
#include "settings/prep.h"

/* Refuses, with MSG_DESTINATION_SHARED, if emptying ROUTE's table would remove another server's rows. */
int plan_may_empty(const Config *config, const Prep *prep, const ServerConfig *server,
                   const DestinationConfig *destination, const Route *route, Error *error);

/* Before a first copy: adds the table's label to NOT_EMPTY if it holds rows that a copy would be mixed with. */
int plan_inspect(const Prep *prep, Sink *sink, sd_id128_t init_id, const Route *route, char ***not_empty, Error *error);
/* The one error for all of those. */
int plan_not_empty(const Sink *sink, char *const *not_empty, Error *error);

/* Refuses two tables of SERVER that `as` sends to one. */
int plan_check_names(const PrepServer *server, const DestinationConfig *destination, Error *error);
