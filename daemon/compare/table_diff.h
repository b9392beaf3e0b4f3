#pragma once

/* Compares what a route makes of a source's table with what a destination has. Nothing depends on the order of rows,
 * and memory does not grow with their number. */

#include "compare/spill.h"
#include "schema/mapping.h"
#include "source/source.h"

typedef struct TableDiff {
        /* The caller's. The source has a snapshot. */
        Source *source;
        Sink *sink;
        SinkTable *table;
        Mapping *mapping;
        uint64_t n_estimated;
        /* Is called now and then with how far it has come, from 0 to n_estimated, and may end it with an error. */
        int (*tick)(void *userdata, uint64_t n_done, Error *error);
        void *userdata;

        /* The outcome. */
        uint64_t n_rows;    /* that the destination should have */
        uint64_t n_fetched; /* from both sides, counting each time */
        uint64_t counts[N_DIFFERENCE_KINDS];
        Spill *spill;             /* has the differences, as rows of route->table; may be NULL if there are none */
        Equivalence *equivalence; /* of each of its columns, if there are differences */
} TableDiff;

/* -EAGAIN if a snapshot can no longer show the table. After any failure, source and sink are only good to be freed. */
int table_diff_run(TableDiff *c, Error *error);
void table_diff_done(TableDiff *c);
