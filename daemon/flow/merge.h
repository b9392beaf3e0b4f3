#pragma once

/* Merges the changes of a batch by key, and gives them to the sink as sets. */

#include "sink/sink.h"

typedef struct MergeEntry MergeEntry;

/* What is held back for one table. */
typedef struct MergeTable {
        SinkTable *sink_table;
        MergeEntry *entries;
        size_t n_entries;
        uint32_t *index; /* entry numbers from 1, by the hash of their key */
        size_t n_index;
        bool listed;
} MergeTable;

typedef struct Merger {
        Buffer rows; /* encoded */
        size_t n_entries;
        MergeTable **tables; /* those that have held something since the last merger_write() */
        size_t n_tables;
        Value *values;
        size_t n_values;
} Merger;

/* Forgets all that is held back. */
void merger_done(Merger *m);

/* Returns false, having taken nothing, if the change must go to the sink by itself, after merger_write_table(). */
bool merger_add(Merger *m, MergeTable *t, const Change *change);
/* The bound on memory: it is time for merger_write(). */
bool merger_is_full(const Merger *m);
/* Copied rows gain nothing from waiting, and in small sets they are written while the next are read. */
bool merger_has_a_set(const Merger *m);

int merger_write_table(Merger *m, MergeTable *t, Sink *sink, Error *error);
int merger_write(Merger *m, Sink *sink, Error *error);
