#pragma once

/* A mapping turns one definition of a source table into one destination's table, by `columns`, `as`, `where` and
 * `origin`. The first copy and the stream both use it. */

#include "config/prep.h"
#include "sink/sink.h"

/* In Mapping.from: the source's definition lacks the column, so every row has the column's fill. */
#define MAPPING_FILL SIZE_MAX

typedef struct Mapping {
        const Table *source;
        Table *table; /* as the destination is to have it */
        SinkTableSpec spec;
        size_t *from; /* for each column of `table` except the origin, the index of the source's column */
        size_t n_from;
        Filter *filter;
        Value origin;
        Value *whole, *before, *after;
        Table *own_source; /* `source`, if the mapping owns it */
} Mapping;

/* Borrows SOURCE and SERVER. */
int mapping_new(const Table *source, const TableRule *rule, const SendRule *send, const ServerConfig *server,
                const DestinationConfig *destination, Mapping **ret, Error *error);
/* The mapping of T's prepared definition. The rules must send T to DESTINATION. */
int mapping_of_prepared(const PrepTable *t, const ServerConfig *server, const DestinationConfig *destination,
                        Mapping **ret, Error *error);
/* Makes the mapping give rows of LATER, a definition that the destination's table has already although the source's
 * table got it only afterwards. Does nothing if the keys differ. */
void mapping_advance(Mapping *mapping, const Table *later);
/* A mapping without a filter that also has the generated columns of PLAIN, as plain ones before the origin. */
Mapping *mapping_with_derived(const Mapping *plain);
Mapping *mapping_free(Mapping *mapping);
DEFINE_CLEANUP(Mapping *, mapping_free)

/* Returns 0 if the destination gets nothing of CHANGE, else 1. RET is valid until the next call. An update that
 * crosses the filter comes out as an insert or a delete. */
int mapping_apply(Mapping *mapping, const Change *change, Change *ret, Error *error);

/* Whether the filter is known to exclude ROW, which has the columns of mapping->table. */
bool mapping_excludes(const Mapping *mapping, const Value *row);

/* Refuses a new row, in the columns of mapping->table, that is not valid UTF-8. mapping_apply() does this itself. */
int mapping_check_text(const Mapping *mapping, const Change *change, Error *error);

/* A hash of the rules, which changes when the destination would have to hold other rows or columns of the table. */
uint64_t mapping_hash(const Table *source, const TableRule *rule, const SendRule *send,
                      const DestinationConfig *destination);

/* Puts the key of CHANGE's row into the detail of ERROR, and its table into the fields. */
void error_name_row(Error *error, const Change *change);
