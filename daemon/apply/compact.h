#pragma once

/* Merges the changes of a batch by key, and gives them to the sink as sets. */

#include "sink/sink.h"

typedef struct CompactEntry CompactEntry;

/* The changes that are buffered for one table. */
typedef struct CompactTable {
        SinkTable *sink_table;
        CompactEntry *entries;
        size_t n_entries;
        uint32_t *index; /* entry numbers from 1, by the hash of their key */
        size_t n_index;
        size_t added_bytes;
        bool mixed; /* more than inserts have come since the last compactor_write() */
        bool listed;
} CompactTable;

typedef struct Compactor {
        Buffer rows; /* encoded */
        size_t n_entries;
        CompactTable **tables; /* those that have held something since the last compactor_write() */
        size_t n_tables;
        const CompactTable *streaming; /* see compactor_has_a_set() */
        Value *values;
        size_t n_values;
} Compactor;

/* Discards all buffered changes. */
void compactor_done(Compactor *m);

/* Buffers CHANGE. Returns false if it cannot be buffered. The caller must then call compactor_write_table(), and
 * write the change to the sink by itself. */
bool compactor_add(Compactor *m, CompactTable *t, const Change *change);
/* Whether the memory limit is reached, so that compactor_write() must be called. */
bool compactor_is_full(const Compactor *m);
/* Whether compactor_write_table() should be called now. Rows that are only inserted gain nothing from waiting, and
 * small sets of them are written while the next are read. Switching tables may cost the sink round trips, so between
 * two calls of compactor_write() this is true for one table only. */
bool compactor_has_a_set(Compactor *m, const CompactTable *t);

int compactor_write_table(Compactor *m, CompactTable *t, Sink *sink, Error *error);
int compactor_write(Compactor *m, Sink *sink, Error *error);
