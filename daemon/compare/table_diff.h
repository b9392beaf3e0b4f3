#pragma once

/* Compares a source table, after its mapping, with the destination's table. Nothing depends on the order of rows,
 * and memory does not grow with their number. */

#include "compare/spill.h"
#include "schema/mapping.h"
#include "source/source.h"

typedef struct TableDiff {
        /* Set by the caller. The source must have a snapshot. */
        Source *source;
        Sink *sink;
        SinkTable *table;
        /* If the destination has generated columns, the comparison replaces this with a mapping that has them as
         * plain ones, after those that are sent. */
        Mapping *mapping;
        const KeyRange *range; /* NULL for all rows */
        uint64_t n_estimated;
        /* If not NULL, called at intervals with the progress, from 0 to n_estimated. An error from it ends the
         * comparison. */
        int (*tick)(void *userdata, uint64_t n_done, Error *error);
        void *userdata;
        bool ignores_derived;

        /* The outcome. */
        uint64_t n_rows;    /* that the destination should have */
        uint64_t n_fetched; /* from both sides, counting each time */
        uint64_t counts[N_DIFFERENCE_KINDS];
        Spill *spill;             /* the differences, as rows of mapping->table; may be NULL if there are none */
        Equivalence *equivalence; /* for each column of mapping->table, if there are differences */
        Mapping *with_derived;    /* that other mapping, or NULL */
} TableDiff;

/* Runs the comparison. Returns -EAGAIN if the snapshot can no longer show the table, as after DDL. After any
 * failure, the source and the sink can only be freed; except after -EOPNOTSUPP, which means that the sink cannot
 * read the range. Several threads may compare at once, each with its own source, sink and mapping. */
int table_diff_run(TableDiff *c, Error *error);
void table_diff_done(TableDiff *c);

/* Adds the outcome for one RANGE to that for the WHOLE table, which may take over its spill. */
int table_diff_add(TableDiff *whole, TableDiff *range, Error *error);

/* The source's table with only the columns that MAPPING sends. The caller frees it. */
Table *table_diff_sent_columns(const Mapping *mapping);
