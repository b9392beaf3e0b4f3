#pragma once

/* How one shape of a table reaches one destination: `columns`, `as`, `where` and `origin`. The first copy and the
 * stream both go through here. */

#include "config/prep.h"
#include "sink/sink.h"

typedef struct Mapping {
        const Table *source;
        Table *table; /* as the destination is to have it */
        SinkTableSpec spec;
        size_t *from; /* for each of its columns but the origin, the source's */
        size_t n_from;
        Filter *filter;
        Value origin;
        Value *whole, *before, *after;
} Mapping;

/* Borrows SOURCE and SERVER. */
int mapping_new(const Table *source, const TableRule *rule, const SendRule *send, const ServerConfig *server,
                const DestinationConfig *destination, Mapping **ret, Error *error);
/* That of a table as it is prepared, which DESTINATION must get. */
int mapping_of_prepared(const PrepTable *t, const ServerConfig *server, const DestinationConfig *destination,
                        Mapping **ret, Error *error);
Mapping *mapping_free(Mapping *mapping);
DEFINE_CLEANUP(Mapping *, mapping_free)

/* Returns 0 if the destination gets nothing of CHANGE, else 1. RET is valid until the next call. An update that
 * crosses the filter comes out as an insert or a delete. */
int mapping_apply(Mapping *mapping, const Change *change, Change *ret, Error *error);

/* Refuses a new row, in the columns of the route's table, that has bytes which are no characters. mapping_apply() does
 * this itself. */
int mapping_check_text(const Mapping *mapping, const Change *change, Error *error);

/* Changes when the destination would have to hold other rows or columns of the table. */
uint64_t mapping_hash(const Table *source, const TableRule *rule, const SendRule *send,
                      const DestinationConfig *destination);

/* Puts the key of CHANGE's row into the detail of ERROR, and its table into the fields. */
void error_name_row(Error *error, const Change *change);
