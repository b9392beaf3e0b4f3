#pragma once

/* Checks that keep hde from overwriting rows that are not its own at a destination. */

#include "config/prep.h"
#include "schema/mapping.h"
#include "source/source.h"

/* Fails with MSG_DESTINATION_SHARED if emptying MAPPING's table would remove another server's rows. */
int safety_check_may_empty(const Config *config, const Prep *prep, const ServerConfig *server,
                           const DestinationConfig *destination, const Mapping *mapping, Error *error);

/* Returns 1 if the destination is a source too, to hde or to another reader of its log, and 0 if not. */
int safety_check_has_readers(Sink *sink, Error *error);

/* Before a first copy: adds the table's label to NOT_EMPTY if it holds rows that a copy would be mixed with. */
int safety_check_inspect(const Prep *prep, Sink *sink, sd_id128_t init_id, const Mapping *mapping, char ***not_empty,
                         Error *error);
/* Fills ERROR with one message for all the tables in NOT_EMPTY. */
int safety_check_not_empty(const Sink *sink, char *const *not_empty, Error *error);

/* Fails if `as` sends two tables of SERVER to the same destination table. */
int safety_check_names(const PrepServer *server, const DestinationConfig *destination, Error *error);
/* Fails if the destination is SERVER's own database, and hde would write to tables that it replicates. If SOURCE is
 * NULL, connects to the source when needed. */
int safety_check_not_source(const PrepServer *server, Sink *sink, Source *source, Error *error);
