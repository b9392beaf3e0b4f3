#pragma once

/* What hde may do to a destination's table, given who else feeds it. */

#include "flow/route.h"
#include "settings/prep.h"
#include "source/source.h"

/* Refuses, with MSG_DESTINATION_SHARED, if emptying ROUTE's table would remove another server's rows. */
int plan_may_empty(const Config *config, const Prep *prep, const ServerConfig *server,
                   const DestinationConfig *destination, const Route *route, Error *error);

/* Before a first copy: adds the table's label to NOT_EMPTY if it holds rows that a copy would be mixed with. */
int plan_inspect(const Prep *prep, Sink *sink, sd_id128_t init_id, const Route *route, char ***not_empty, Error *error);
/* The one error for all of those. */
int plan_not_empty(const Sink *sink, char *const *not_empty, Error *error);

/* Refuses two tables of SERVER that `as` sends to one. */
int plan_check_names(const PrepServer *server, const DestinationConfig *destination, Error *error);
/* Refuses to write into the very tables that SERVER is read from. Without SOURCE, it connects if it has to. */
int plan_check_apart(const PrepServer *server, Sink *sink, Source *source, Error *error);
