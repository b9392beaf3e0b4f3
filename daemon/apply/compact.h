#pragma once

/* Merges the changes of a batch by key, and gives them to the sink as sets. */

#include "sink/sink.h"

typedef struct CompactEntry CompactEntry;

/* What is held back for one table. */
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

/* Forgets all that is held back. */
void compactor_done(Compactor *m);

/* Returns false, having taken nothing, if the change must go to the sink by itself, after compactor_write_table(). */
bool compactor_add(Compactor *m, CompactTable *t, const Change *change);
/* The bound on memory: it is time for compactor_write(). */
bool compactor_is_full(const Compactor *m);
/* Whether it is time for compactor_write_table(). Rows that are only inserted gain nothing from waiting, and in small
 * sets they are written while the next are read. A change of tables may cost the sink round trips, so until the next
 * compactor_write() this is true of one table only. */
bool compactor_has_a_set(Compactor *m, const CompactTable *t);

int compactor_write_table(Compactor *m, CompactTable *t, Sink *sink, Error *error);
int compactor_write(Compactor *m, Sink *sink, Error *error);
