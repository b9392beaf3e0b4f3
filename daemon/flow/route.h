#pragma once

/* How one shape of a table reaches one destination: `columns`, `as`, `where` and `origin`. The first copy and the
 * stream both go through here. */

#include "settings/prep.h"
#include "sink/sink.h"

typedef struct Route {
        const Table *source;
        Table *table; /* as the destination is to have it */
        SinkTableSpec spec;
        size_t *from; /* for each of its columns but the origin, the source's */
        size_t n_from;
        Filter *filter;
        Value origin;
        Value *whole, *before, *after;
} Route;

/* Borrows SOURCE and SERVER. */
int route_new(const Table *source, const TableRule *rule, const SendRule *send, const ServerConfig *server,
              const DestinationConfig *destination, Route **ret, Error *error);
/* That of a table as it is prepared, which DESTINATION must get. */
int route_of_prepared(const PrepTable *t, const ServerConfig *server, const DestinationConfig *destination, Route **ret,
                      Error *error);
Route *route_free(Route *route);
DEFINE_CLEANUP(Route *, route_free)

/* Returns 0 if the destination gets nothing of CHANGE, else 1. RET is valid until the next call. An update that
 * crosses the filter comes out as an insert or a delete. */
int route_change(Route *route, const Change *change, Change *ret, Error *error);

/* Refuses a new row, in the columns of the route's table, that has bytes which are no characters. route_change() does
 * this itself. */
int route_check_text(const Route *route, const Change *change, Error *error);

/* Changes when the destination would have to hold other rows or columns of the table. */
uint64_t route_hash(const Table *source, const TableRule *rule, const SendRule *send,
                    const DestinationConfig *destination);

/* Puts the key of CHANGE's row into the detail of ERROR, and its table into the fields. */
void error_name_row(Error *error, const Change *change);
