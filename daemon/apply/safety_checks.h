#pragma once

/* What hde may do to a destination's table, given who else feeds it. */

#include "config/prep.h"
#include "schema/mapping.h"
#include "source/source.h"

/* Refuses, with MSG_DESTINATION_SHARED, if emptying ROUTE's table would remove another server's rows. */
int safety_check_may_empty(const Config *config, const Prep *prep, const ServerConfig *server,
                           const DestinationConfig *destination, const Mapping *mapping, Error *error);

/* Before a first copy: adds the table's label to NOT_EMPTY if it holds rows that a copy would be mixed with. */
int safety_check_inspect(const Prep *prep, Sink *sink, sd_id128_t init_id, const Mapping *mapping, char ***not_empty,
                         Error *error);
/* The one error for all of those. */
int safety_check_not_empty(const Sink *sink, char *const *not_empty, Error *error);

/* Refuses two tables of SERVER that `as` sends to one. */
int safety_check_names(const PrepServer *server, const DestinationConfig *destination, Error *error);
/* Refuses to write into the very tables that SERVER is read from. Without SOURCE, it connects if it has to. */
int safety_check_not_source(const PrepServer *server, Sink *sink, Source *source, Error *error);
